# Compiles the C++ that the library's pages show. The other pages' examples are run by the tests of their parts.
set(pages README docs/guide/contexts docs/guide/first-product docs/reference/attention docs/reference/errors
          docs/reference/products docs/reference/reductions docs/reference/rows docs/reference/selection
          docs/reference/views docs/reference/weights docs/reference/elementwise)
set(source "#include \"tests/manual/given.hpp\"\n")
foreach(page IN LISTS pages)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page}.md)
  file(READ ${PROJECT_SOURCE_DIR}/${page}.md text)
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    set(code "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
    if(code MATCHES "int main")
      string(PREPEND source "${code}")
    else()
      string(MD5 name "${code}")
      string(APPEND source "struct In_${name} : Given {\nvoid show() {  // ${page}.md\n${code}}\n};\n")
    endif()
  endwhile()
endforeach()
file(CONFIGURE OUTPUT fragments.cpp CONTENT "${source}" @ONLY)
add_executable(repro-manual ${CMAKE_CURRENT_BINARY_DIR}/fragments.cpp)
target_link_libraries(repro-manual PRIVATE repro)
target_compile_options(repro-manual PRIVATE -Wno-shadow -Wno-unused -Wno-unknown-pragmas)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/fragments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_test(NAME Manual.FirstProgram COMMAND repro-manual)
set_tests_properties(Manual.FirstProgram PROPERTIES PASS_REGULAR_EXPRESSION "row 0 has the same bits")
add_test(NAME Manual.Links COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/links_test.py)
add_test(NAME Manual.Tables COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/tables_test.py)

if(REPRO_CUDA)
  # Thrust is slow to compile, so these join a file that has it already.
  include(../manual.cmake)
  repro_extract_code(${PROJECT_SOURCE_DIR}/docs/reference/reductions.md cuda ${CMAKE_CURRENT_BINARY_DIR}/kernels.cuh)
  set_property(SOURCE ../reduce/user_kernels.cu TARGET_DIRECTORY repro-tests APPEND
               PROPERTY COMPILE_OPTIONS --pre-include=${CMAKE_CURRENT_BINARY_DIR}/kernels.cuh)
endif()
