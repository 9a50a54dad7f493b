set(REPRO_VLLM_PACKAGES "" CACHE PATH "A folder with tests/vllm/requirements.txt; without one, its tests are skipped")

if(NOT REPRO_PYTHON OR NOT EXISTS "${REPRO_VLLM_PACKAGES}/vllm")
  add_test(NAME Python.Vllm COMMAND ${CMAKE_COMMAND} -E echo "Skipped: it needs REPRO_PYTHON and REPRO_VLLM_PACKAGES")
  set_tests_properties(Python.Vllm PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

# One run, since importing vLLM costs more than a test.
add_test(NAME Python.Vllm COMMAND ${REPRO_PYTHON} -m pytest -q -m "not slow" WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set(environment PYTHONPATH=path_list_prepend:${REPRO_VLLM_PACKAGES} PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/site)
set_tests_properties(Python.Vllm PROPERTIES ENVIRONMENT_MODIFICATION "${environment}" COST 100)
