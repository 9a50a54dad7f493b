find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

add_library(
  repro_test_support STATIC attention/attention_specs.cpp attention/attention_testing.cpp
  elementwise/elementwise_testing.cpp rows/rows_testing.cpp
  support/device_testing.cpp support/files.cpp support/gemm_testing.cpp support/hard_sums.cpp
  support/reduction_cases.cpp weights/weights_testing.cpp)
target_link_libraries(repro_test_support PUBLIC repro_cases repro_models GTest::gmock)
# The tests' own code takes longer to optimise than to run.
target_compile_options(repro_test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)

# A test file whose name starts with cuda_ needs the toolkit.
add_executable(repro-tests)
set_target_properties(repro-tests PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder IN ITEMS arith attention bench capi cases core elementwise gemm partials probe reduce reference rows
                         selection weights)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT REPRO_CUDA)
    list(FILTER sources EXCLUDE REGEX "/cuda_[^/]*$")
  endif()
  target_sources(repro-tests PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()
if(REPRO_CUDA)
  target_sources(repro-tests PRIVATE reduce/user_kernels.cu)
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
file(COPY data/ DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/test-data)
file(COPY bench/traces/ DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/counter-traces)
gtest_discover_tests(repro-tests NO_PRETTY_VALUES)

add_subdirectory(manual)
add_subdirectory(check)
add_subdirectory(testing)
add_subdirectory(ranks)
add_subdirectory(stress)
if(REPRO_CUDA)
  add_subdirectory(elementwise/exhaustive)
endif()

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
add_subdirectory(vllm)
if(REPRO_DROPINS)
  add_subdirectory(dropin)
  add_subdirectory(ggml)
endif()
