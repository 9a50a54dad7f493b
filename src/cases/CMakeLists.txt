add_library(repro_cases STATIC attention.cpp attention_golden.cpp attention_sample.cpp cache.cpp catalog.cpp
                               elementwise.cpp embeddings.cpp experts.cpp gemm.cpp q8_0.cpp reduce.cpp rows.cpp
                               selection.cpp weights/checkpoint.cpp weights/golden.cpp weights/ways.cpp
                               weights/weights.cpp)
target_link_libraries(repro_cases PUBLIC repro_support)
