# Compiles the C++ that the library's pages show. The other pages' examples are run by the tests of their parts.
set(source "#include \"tests/manual/given.hpp\"\n")
foreach(page IN ITEMS README docs/gemm docs/library docs/reductions docs/rows)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page}.md)
  file(READ ${PROJECT_SOURCE_DIR}/${page}.md text)
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    set(text "${CMAKE_MATCH_2}")
    string(MD5 name "${CMAKE_MATCH_1}")
    string(APPEND source "struct In_${name} : Given {\nvoid show() {  // ${page}.md\n${CMAKE_MATCH_1}}\n};\n")
  endwhile()
endforeach()
file(CONFIGURE OUTPUT fragments.cpp CONTENT "${source}" @ONLY)
add_library(repro-manual OBJECT ${CMAKE_CURRENT_BINARY_DIR}/fragments.cpp)
target_compile_options(repro-manual PRIVATE -Wno-shadow -Wno-unused)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/fragments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(REPRO_CUDA)
  # Thrust is slow to compile, so these join a file that has it already.
  include(../manual.cmake)
  repro_extract_code(${PROJECT_SOURCE_DIR}/docs/reductions.md cuda ${CMAKE_CURRENT_BINARY_DIR}/kernels.cuh)
  set_property(SOURCE ../reduce/user_kernels.cu TARGET_DIRECTORY repro-tests APPEND
               PROPERTY COMPILE_OPTIONS --pre-include=${CMAKE_CURRENT_BINARY_DIR}/kernels.cuh)
endif()
