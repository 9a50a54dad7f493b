# Each operation has a folder.
add_library(
  repro STATIC
  context.cpp cpu_backend.cpp footprint.cpp gpu.cpp halves.cpp names.cpp view_checks.cpp
  attention/arguments.cpp attention/attention.cpp attention/cache_call.cpp attention/call.cpp attention/cpu.cpp
  attention/plan.cpp
  elementwise/cpu.cpp elementwise/elementwise.cpp elementwise/gather.cpp elementwise/rope.cpp
  elementwise/tensor_checks.cpp
  experts/cpu.cpp experts/experts.cpp
  gemm/call.cpp gemm/cpu.cpp gemm/gemm.cpp gemm/gemv.cpp gemm/types.cpp
  gemm/plan/exact_plan.cpp gemm/plan/ordered_plan.cpp gemm/plan/packing.cpp gemm/plan/plan.cpp
  gemm/plan/portable_kernel.cpp gemm/plan/hopper_cost.cpp gemm/plan/hopper_kernel.cpp gemm/plan/windows.cpp
  partials/combine_call.cpp partials/cpu.cpp partials/partial_call.cpp
  probe/probe.cpp
  q8_0/cpu.cpp q8_0/q8_0.cpp
  ranks/agreement.cpp ranks/collectives.cpp ranks/communicator.cpp
  reduce/accumulator.cpp reduce/accumulator_format.cpp reduce/call.cpp reduce/cpu.cpp reduce/plan.cpp reduce/reduce.cpp
  rows/call.cpp rows/cpu.cpp rows/plan.cpp rows/rows.cpp rows/statistics.cpp
  scatter/cpu.cpp scatter/scatter.cpp
  selection/cpu.cpp selection/selection.cpp
  weights/cpu.cpp weights/decode.cpp weights/layout.cpp weights/pack.cpp weights/plan.cpp weights/product.cpp
  ${REPRO_KERNEL_OBJECTS})
add_library(repro::repro ALIAS repro)
target_include_directories(repro PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(repro PUBLIC cxx_std_20)
target_link_libraries(repro PRIVATE Threads::Threads)
if(REPRO_CUDA)
  # In objects of their own, which a program that makes no CUDA context can leave out.
  add_library(repro_core_cuda OBJECT cuda_backend.cpp graph_memory.cpp scratch_source.cpp attention/gpu.cpp
                                     elementwise/gpu.cpp experts/gpu.cpp gemm/gpu.cpp gemm/gpu_exact.cpp
                                     partials/gpu.cpp reduce/gpu.cpp rows/gpu.cpp scatter/gpu.cpp selection/gpu.cpp
                                     probe/gpu.cpp q8_0/gpu.cpp weights/gpu.cpp)
  target_link_libraries(repro_core_cuda PRIVATE CUDA::cudart_static)
  target_sources(repro PRIVATE $<TARGET_OBJECTS:repro_core_cuda>)
  target_link_libraries(repro PUBLIC CUDA::cudart_static)
  # The kernels are compiled already, so users need not enable CUDA as a language.
  set_target_properties(repro PROPERTIES LINKER_LANGUAGE CXX)
else()
  target_sources(repro PRIVATE no_cuda.cpp probe/no_cuda.cpp)
  set_source_files_properties(no_cuda.cpp probe/no_cuda.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

include(CMakePackageConfigHelpers)
include(reproAddTest.cmake)
configure_file(reproConfig.cmake.in reproConfig.cmake @ONLY)
write_basic_package_version_file(reproConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS repro EXPORT reproTargets)
install(EXPORT reproTargets NAMESPACE repro:: DESTINATION ${REPRO_PACKAGE_DIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/reproConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/reproConfigVersion.cmake
              reproAddTest.cmake DESTINATION ${REPRO_PACKAGE_DIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/repro TYPE INCLUDE)
