include(../manual.cmake)

# The page's examples are tests.
set(page ${PROJECT_SOURCE_DIR}/docs/guide/testing.md)
set(examples ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
repro_extract_code(${page} cpp ${examples})
target_sources(repro-check-tests PRIVATE invariance_test.cpp tensors_test.cpp ${examples})
set_source_files_properties(${examples} TARGET_DIRECTORY repro-check-tests PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
