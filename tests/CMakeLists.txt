find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

add_library(repro_test_support STATIC rows/rows_testing.cpp support/device_testing.cpp support/files.cpp
                                      support/gemm_testing.cpp support/reduction_cases.cpp)
target_link_libraries(repro_test_support PUBLIC repro_models repro_support GTest::gmock)
# The tests' own code takes longer to optimise than to run.
target_compile_options(repro_test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)

add_executable(
  repro-tests
  arith/digits_test.cpp
  arith/formats_test.cpp
  arith/residues_test.cpp
  bench/power_test.cpp
  bench/record_test.cpp
  capi/c_abi_test.cpp
  core/exact_plan_test.cpp
  core/footprint_test.cpp
  core/ordered_plan_test.cpp
  core/plan_test.cpp
  gemm/cpu_exact_test.cpp
  gemm/cpu_tuning_test.cpp
  gemm/errors_test.cpp
  gemm/exact_bound_test.cpp
  gemm/exact_test.cpp
  gemm/forms_test.cpp
  gemm/gpu_plans_test.cpp
  gemm/long_test.cpp
  gemm/packing_test.cpp
  gemm/results_test.cpp
  gemm/traps_test.cpp
  gemm/types_test.cpp
  ranks/partials_test.cpp
  reduce/accumulator_test.cpp
  reduce/errors_test.cpp
  reduce/estimates_test.cpp
  reduce/gemv_test.cpp
  reduce/gpu_plans_test.cpp
  reduce/invariance_test.cpp
  reduce/known_results_test.cpp
  reduce/paths_test.cpp
  reduce/results_test.cpp
  reference/model_test.cpp
  reference/reductions_test.cpp
  rows/accuracy_test.cpp
  rows/errors_test.cpp
  rows/invariance_test.cpp
  rows/plan_test.cpp
  rows/results_test.cpp)
if(REPRO_CUDA)
  target_sources(repro-tests PRIVATE gemm/exact_gpu_test.cpp gemm/gpu_runtime_test.cpp gemm/gpu_scratch_test.cpp
                                     reduce/device_headers_test.cpp reduce/gpu_runtime_test.cpp reduce/user_kernels.cu
                                     rows/gpu_test.cpp)
  set_source_files_properties(reduce/user_kernels.cu PROPERTIES COMPILE_OPTIONS --use_fast_math)
  set_target_properties(repro-tests PROPERTIES CUDA_ARCHITECTURES 80 LINKER_LANGUAGE CXX)
endif()
foreach(header IN ITEMS algorithm filesystem fstream random fmt/format.h gmock/gmock.h)
  target_precompile_headers(repro-tests PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
endforeach()
target_link_libraries(repro-tests PRIVATE repro_dumps repro_power repro_testing repro_test_support GTest::gmock_main
                                          nlohmann_json::nlohmann_json)
add_library(fake-nvml MODULE bench/fake_nvml.cpp)
set_target_properties(fake-nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_dependencies(repro-tests repro-check repro-bench fake-nvml)
file(COPY bench/traces/ DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/counter-traces)
gtest_discover_tests(repro-tests NO_PRETTY_VALUES)

add_subdirectory(manual)
add_subdirectory(check)
add_subdirectory(testing)
add_subdirectory(ranks)
add_subdirectory(stress)

add_test(NAME Package.InstallsAndIsFound
         COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DSOURCE=${PROJECT_SOURCE_DIR}
                 -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${CMAKE_CXX_FLAGS}"
                 -DCUDA_ROOT=${CUDAToolkit_BIN_DIR}/.. -DHAS_MPI=$<TARGET_EXISTS:repro::mpi>
                 -DHAS_NCCL=$<TARGET_EXISTS:repro::nccl> -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check_install.cmake)
set_tests_properties(Package.InstallsAndIsFound PROPERTIES ENVIRONMENT "${REPRO_MPI_ENVIRONMENT}")
add_test(NAME Package.LinksFromC
         COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DSOURCE=${PROJECT_SOURCE_DIR}
                 -DLIBDIR=${CMAKE_INSTALL_LIBDIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check_c.cmake)
add_subdirectory(python)
if(REPRO_DROPINS)
  add_subdirectory(dropin)
endif()
