find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(repro_workloads STATIC gemm/call.cpp gemm/shapes.cpp gemm/workload.cpp harness/fill.cpp harness/report.cpp
                                   peers/openblas.cpp reduce/suites.cpp reduce/workload.cpp
                                   weights/packed_copies.cpp)
target_link_libraries(repro_workloads PUBLIC repro_cases CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(repro_workloads PRIVATE REPRO_VERSION="${PROJECT_VERSION}")

add_subdirectory(power)

add_executable(repro-bench commands.cpp main.cpp gemm/cpu_bench.cpp peers/cpu_contest.cpp ranks/mpi_bench.cpp
                           reduce/cpu_bench.cpp weights/contest.cpp weights/cpu_bench.cpp weights/suites.cpp)
target_link_libraries(repro-bench PRIVATE repro_power)
target_compile_definitions(repro-bench PRIVATE REPRO_VERSION="${PROJECT_VERSION}" REPRO_HAS_CUDA=$<BOOL:${REPRO_CUDA}>)
install(TARGETS repro-bench)

if(TARGET repro::mpi)
  add_executable(repro-bench-mpi ranks/mpi_main.cpp)
  target_link_libraries(repro-bench-mpi PRIVATE repro::mpi)
  set_target_properties(repro-bench-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS repro-bench-mpi)
endif()

if(REPRO_LLAMA_CPP AND EXISTS ${REPRO_LLAMA_CPP}/include/ggml.h)
  add_executable(repro-bench-ggml weights/ggml_main.cpp)
  target_include_directories(repro-bench-ggml SYSTEM PRIVATE ${REPRO_LLAMA_CPP}/include)
  target_link_libraries(repro-bench-ggml PRIVATE repro ${REPRO_LLAMA_CPP}/lib/libggml.so ${REPRO_LLAMA_CPP}/lib/libggml-base.so)
  target_compile_definitions(repro-bench-ggml PRIVATE FMT_HEADER_ONLY)
  # conda's libraries need a newer C++ runtime than the compiler's, and bring it along.
  target_link_options(repro-bench-ggml PRIVATE LINKER:--allow-shlib-undefined)
endif()

if(NOT REPRO_CUDA)
  return()
endif()
target_sources(repro_workloads PRIVATE gemm/contest.cpp harness/gpu_timing.cpp peers/cublas_peers.cpp)
target_sources(
  repro-bench
  PRIVATE gemm/experts_bench.cpp gemm/gpu_bench.cpp peers/copy_peer.cpp peers/cub_peer.cu peers/cudnn_attention.cpp
          peers/reduce_peers.cpp power/devices/gpu_rig.cpp power/devices/yardsticks.cu ranks/gpu_bench.cpp
          reduce/gpu_bench.cpp weights/gpu_bench.cpp)
set_target_properties(repro-bench PROPERTIES CUDA_ARCHITECTURES 90 LINKER_LANGUAGE CXX)
if(REPRO_GPUS MATCHES "(^|;)8")
  set_property(TARGET repro-bench APPEND PROPERTY CUDA_ARCHITECTURES 80-real)
endif()
# cuBLAS and cuDNN are loaded at run time: from LD_LIBRARY_PATH, this build's toolkit, or the system's folders.
set_target_properties(repro-bench PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR} INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})

if(REPRO_TESTS)
  add_executable(repro-tune tune/main.cpp tune/fit.cpp tune/sweep.cpp tune/timings.cpp)
  target_link_libraries(repro-tune PRIVATE repro_workloads)
endif()
