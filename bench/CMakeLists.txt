find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(repro-bench main.cpp cpu_bench.cpp report.cpp shapes.cpp)
target_link_libraries(repro-bench PRIVATE repro_support CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(repro-bench PRIVATE REPRO_VERSION="${PROJECT_VERSION}")
if(REPRO_CUDA)
  target_sources(repro-bench PRIVATE contest.cpp cublas_peers.cpp gpu_bench.cpp gpu_timing.cpp plan_sweep.cpp workload.cpp)
  # cuBLAS is loaded at run time: from the library path, or else from the toolkit of this build.
  set_target_properties(repro-bench PROPERTIES BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR} INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
else()
  target_sources(repro-bench PRIVATE gpu_bench_no_cuda.cpp)
endif()
install(TARGETS repro-bench)
