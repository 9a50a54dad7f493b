find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_ARCHIVE libminizip.a REQUIRED)
find_library(ZLIB_ARCHIVE libz.a REQUIRED)

add_library(repro_dumps STATIC binary_dump.cpp byte_source.cpp dump.cpp named_tensors.cpp npy.cpp pickle.cpp quoting.cpp
                               safetensors.cpp safetensors_writer.cpp strided.cpp text.cpp text_layout.cpp
                               text_number.cpp text_records.cpp text_survey.cpp torch.cpp zip_archive.cpp)
# repro::testing borrows these objects.
set_source_files_properties(quoting.cpp safetensors_writer.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(repro_dumps PUBLIC repro_compare repro_support PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(repro_dumps SYSTEM PRIVATE ${MINIZIP_INCLUDE_DIR})
target_link_libraries(repro_dumps PRIVATE ${MINIZIP_ARCHIVE} ${ZLIB_ARCHIVE})
