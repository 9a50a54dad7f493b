# A project that tests its own layer with repro's helpers. Copy it anywhere, and then:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.22)
project(example LANGUAGES CXX)

find_package(repro 0.2 REQUIRED COMPONENTS testing reference OPTIONAL_COMPONENTS mpi)
find_package(GTest REQUIRED)
enable_testing()

add_library(layer SHARED layer.cpp)
target_link_libraries(layer PUBLIC repro::repro)

add_executable(layer_test layer_test.cpp)
target_link_libraries(layer_test PRIVATE layer repro::testing repro::reference GTest::gmock_main)
add_test(NAME layer COMMAND layer_test)

add_executable(model model.cpp)
target_link_libraries(model PRIVATE layer repro::testing)

# Every run gives the same bits.
repro_add_test(model_repeats run -n 3 --output rerun -- model rerun 8)

add_test(NAME dump_alone COMMAND model alone 1)
add_test(NAME dump_batched COMMAND model batched 8)
set_tests_properties(dump_alone dump_batched PROPERTIES FIXTURES_SETUP dumps)

# A row gives the same bits alone and in a batch.
repro_add_test(model_ignores_batch diff alone batched --slice 0)
# It gives the bits that were committed, by `repro-check record`.
repro_add_test(model_is_unchanged verify ${CMAKE_CURRENT_SOURCE_DIR}/manifest.json batched)
set_tests_properties(model_ignores_batch model_is_unchanged PROPERTIES FIXTURES_REQUIRED dumps)

if(repro_mpi_FOUND)
  add_executable(tensor_parallel tensor_parallel.cpp)
  target_link_libraries(tensor_parallel PRIVATE repro::mpi)
  add_test(NAME tensor_parallel COMMAND ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:tensor_parallel>)
endif()
