add_test(NAME Check.Manual COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py)
set_tests_properties(Check.Manual PROPERTIES ENVIRONMENT_MODIFICATION
                                             PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
