add_library(repro_dumps STATIC safetensors.cpp)
target_link_libraries(repro_dumps PUBLIC repro_compare repro_support PRIVATE nlohmann_json::nlohmann_json)
