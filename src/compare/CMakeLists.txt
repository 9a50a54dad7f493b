add_library(repro_compare STATIC block_scan.cpp describe.cpp difference.cpp element_type.cpp judgement.cpp locate.cpp
                                 numbers.cpp slice.cpp)
set_source_files_properties(block_scan.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd) # needs no run-time library
target_link_libraries(repro_compare PUBLIC repro PRIVATE repro_fmt)
