add_library(repro_dumps STATIC binary_dump.cpp byte_source.cpp dump.cpp npy.cpp quoting.cpp safetensors.cpp
                               safetensors_writer.cpp strided.cpp)
target_link_libraries(repro_dumps PUBLIC repro_compare repro_support PRIVATE nlohmann_json::nlohmann_json)
target_sources(repro_dumps PRIVATE text.cpp text_layout.cpp text_number.cpp text_records.cpp text_survey.cpp)
