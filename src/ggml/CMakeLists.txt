# It needs none of ggml's files to build: the program that loads it supplies ggml's functions.
add_library(
  repro_ggml_objects OBJECT attention.cpp buffers.cpp copies.cpp cpu.cpp devices.cpp elementwise.cpp fusion.cpp graph.cpp
  notices.cpp products.cpp registry.cpp rope.cpp rows.cpp watch.cpp weights.cpp worker.cpp)
repro_add_shared_library(repro_ggml exports.map $<IF:$<BOOL:${REPRO_CUDA}>,cuda,no_cuda>.cpp)
target_link_libraries(repro_ggml PRIVATE repro_ggml_objects)
# ggml keeps pointers into it, and its threads outlive any call, so it is never unloaded.
target_link_options(repro_ggml PRIVATE LINKER:-z,nodelete)
set_target_properties(repro_ggml PROPERTIES OUTPUT_NAME ggml-repro EXPORT_NAME ggml)
