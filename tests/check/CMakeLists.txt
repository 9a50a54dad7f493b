# The tests of repro-check, of the readers and comparisons under it, and of repro::testing.
add_executable(
  repro-check-tests
  audit_test.cpp
  compute_attention_test.cpp
  compute_test.cpp
  diff_test.cpp
  run_and_record_test.cpp
  tensor_cores_test.cpp
  ../compare/difference_test.cpp
  ../dumps/binary_test.cpp
  ../dumps/safetensors_test.cpp
  ../dumps/text_test.cpp)
target_precompile_headers(repro-check-tests PRIVATE <algorithm> <filesystem> <fstream> <random> <fmt/format.h>
                          <gmock/gmock.h>)
target_link_libraries(repro-check-tests PRIVATE repro_dumps repro_testing repro_test_support GTest::gmock_main
                                                nlohmann_json::nlohmann_json)
add_dependencies(repro-check-tests repro-check)
file(COPY ../dumps/samples/ DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/dump-samples)
gtest_discover_tests(repro-check-tests NO_PRETTY_VALUES)

foreach(subject IN ITEMS Content Limits Manual Tables)
  string(TOLOWER ${subject} stem)
  add_test(NAME Check.${subject} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${stem}_test.py)
  set_tests_properties(Check.${subject} PROPERTIES ENVIRONMENT_MODIFICATION
                                                   PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
