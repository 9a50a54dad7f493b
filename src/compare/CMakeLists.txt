add_library(repro_compare STATIC element_type.cpp)
target_link_libraries(repro_compare PUBLIC repro PRIVATE fmt::fmt-header-only)
