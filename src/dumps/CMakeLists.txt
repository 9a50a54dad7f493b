add_library(repro_dumps STATIC safetensors.cpp)
target_link_libraries(repro_dumps PUBLIC repro_compare repro_support PRIVATE nlohmann_json::nlohmann_json)
target_sources(repro_dumps PRIVATE text.cpp text_layout.cpp text_number.cpp text_records.cpp text_survey.cpp)
