add_library(
  repro STATIC
  accumulator.cpp accumulator_format.cpp agreement.cpp candidates.cpp collectives.cpp combine_call.cpp communicator.cpp
  context.cpp cost_model.cpp cpu_backend.cpp exact_plan.cpp experts.cpp footprint.cpp gemm.cpp gemm_call.cpp
  gemm_types.cpp gemv.cpp names.cpp ordered_plan.cpp packing.cpp partial_call.cpp plan.cpp reduce.cpp reduce_call.cpp
  reduce_planner.cpp rows.cpp rows_call.cpp rows_planner.cpp view_checks.cpp windows.cpp
  $<TARGET_OBJECTS:repro_cpu>)
add_library(repro::repro ALIAS repro)
target_include_directories(repro PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(repro PUBLIC cxx_std_20)
target_link_libraries(repro PRIVATE Threads::Threads)
if(REPRO_CUDA)
  target_sources(repro PRIVATE cuda_backend.cpp cuda_exact_gemm.cpp graph_memory.cpp scratch_source.cpp
                               $<TARGET_OBJECTS:repro_cuda>)
  target_link_libraries(repro PUBLIC CUDA::cudart_static)
  # The kernels are compiled already, so users need not enable CUDA as a language.
  set_target_properties(repro PROPERTIES LINKER_LANGUAGE CXX)
else()
  target_sources(repro PRIVATE no_cuda.cpp)
endif()
# Without these, the group is the same with and without CUDA, so a compiler's cache serves both.
set_source_files_properties(cuda_backend.cpp cuda_exact_gemm.cpp graph_memory.cpp scratch_source.cpp no_cuda.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(CMakePackageConfigHelpers)
include(reproAddTest.cmake)
configure_file(reproConfig.cmake.in reproConfig.cmake @ONLY)
write_basic_package_version_file(reproConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS repro EXPORT reproTargets)
install(EXPORT reproTargets NAMESPACE repro:: DESTINATION ${REPRO_PACKAGE_DIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/reproConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/reproConfigVersion.cmake
              reproAddTest.cmake DESTINATION ${REPRO_PACKAGE_DIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/repro TYPE INCLUDE)
