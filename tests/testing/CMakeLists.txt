include(../manual.cmake)

# The page's examples are tests.
set(page ${PROJECT_SOURCE_DIR}/docs/testing.md)
set(examples ${CMAKE_CURRENT_BINARY_DIR}/examples.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
repro_extract_code(${page} cpp ${examples})
target_sources(repro-tests PRIVATE ${examples})
set_source_files_properties(${examples} TARGET_DIRECTORY repro-tests PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
