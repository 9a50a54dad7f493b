find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(repro_workloads STATIC call.cpp fill.cpp openblas.cpp reduce_cases.cpp reduce_workload.cpp shapes.cpp)
target_link_libraries(repro_workloads PUBLIC repro_support CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_subdirectory(power)

add_executable(repro-bench commands.cpp cpu_bench.cpp cpu_contest.cpp cpu_reduce_bench.cpp main.cpp ranks_bench.cpp
                           report.cpp)
repro_skip_optimising(commands.cpp main.cpp reduce_cases.cpp report.cpp shapes.cpp tune/main.cpp tune/timings.cpp)
target_link_libraries(repro-bench PRIVATE repro_power)
target_compile_definitions(repro-bench PRIVATE REPRO_VERSION="${PROJECT_VERSION}")
install(TARGETS repro-bench)

if(TARGET repro::mpi)
  add_executable(repro-bench-mpi mpi_ranks.cpp)
  target_link_libraries(repro-bench-mpi PRIVATE repro::mpi)
  set_target_properties(repro-bench-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS repro-bench-mpi)
endif()

if(NOT REPRO_CUDA)
  target_sources(repro-bench PRIVATE gpu_bench_no_cuda.cpp)
  return()
endif()
target_sources(repro_workloads PRIVATE contest.cpp cublas_peers.cpp gpu_timing.cpp workload.cpp)
target_sources(repro-bench PRIVATE copy_peer.cpp cub_peer.cu gpu_bench.cpp gpu_experts_bench.cpp gpu_ranks_bench.cpp
                                   gpu_reduce_bench.cpp reduce_peers.cpp power/gpu_loop.cpp power/gpu_rig.cpp
                                   power/yardsticks.cu)
set_target_properties(repro-bench PROPERTIES CUDA_ARCHITECTURES 90 LINKER_LANGUAGE CXX)
if(REPRO_GPUS MATCHES "(^|;)8")
  set_property(TARGET repro-bench APPEND PROPERTY CUDA_ARCHITECTURES 80-real)
endif()
# cuBLAS is loaded at run time: from LD_LIBRARY_PATH, this build's toolkit, or the system's folders.
set_target_properties(repro-bench PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR} INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})

if(REPRO_TESTS)
  add_executable(repro-tune tune/main.cpp tune/fit.cpp tune/sweep.cpp tune/timings.cpp)
  target_link_libraries(repro-tune PRIVATE repro_workloads)
endif()
