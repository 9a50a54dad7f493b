find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_ARCHIVE libminizip.a REQUIRED)
find_library(ZLIB_ARCHIVE libz.a REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

add_library(
  repro_dumps STATIC
  checkpoint_index.cpp dump.cpp gguf.cpp named_tensors.cpp npy.cpp onnx.cpp safetensors.cpp
  storage/binary_dump.cpp storage/byte_source.cpp storage/strided.cpp storage/zip_archive.cpp
  text/header.cpp text/layout.cpp text/number.cpp text/records.cpp text/remarks.cpp text/survey.cpp text/text.cpp
  torch/pickle.cpp torch/saved_value.cpp torch/torch.cpp
  values/json.cpp values/value_tree.cpp)
target_link_libraries(repro_dumps PUBLIC repro_support repro_compare PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(repro_dumps SYSTEM PRIVATE ${MINIZIP_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(repro_dumps PRIVATE ${MINIZIP_ARCHIVE} ${ZLIB_ARCHIVE})
