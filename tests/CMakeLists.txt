find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(
  repro-tests
  gemm/cpu_tuning_test.cpp
  gemm/gpu_plans_test.cpp
  gemm/results_test.cpp
  reference/model_test.cpp
  support/gemm_testing.cpp)
target_link_libraries(repro-tests PRIVATE repro_dumps repro_reference GTest::gmock_main)
gtest_discover_tests(repro-tests NO_PRETTY_VALUES)
