# It needs a GPU and many cores, so it is built with the tests but is not one of them.
add_executable(repro-exhaustive main.cpp screen.cu)
target_link_libraries(repro-exhaustive PRIVATE repro_models repro_support)
set_target_properties(repro-exhaustive PROPERTIES CUDA_ARCHITECTURES 80 LINKER_LANGUAGE CXX)
