set(REPRO_PYTHON "" CACHE FILEPATH "A Python that has tests/python/requirements.txt; without one, its tests are skipped")

# Each test is one run of pytest, on the package in the build folder.
function(repro_add_python_test name)
  if(NOT REPRO_PYTHON)
    add_test(NAME Python.${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: REPRO_PYTHON is not set")
    set_tests_properties(Python.${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
    return()
  endif()
  add_test(NAME Python.${name} COMMAND ${REPRO_PYTHON} -m pytest -q ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/site PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  # PyTorch's idle threads would spin on the cores that ours, and the next test, need.
  list(APPEND environment OMP_WAIT_POLICY=set:passive)
  # COST starts these long tests first. A run in which every test was skipped shows as skipped.
  set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}" COST 100
                                                 SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped[, ]")
endfunction()

set(operators test_products.py test_contractions.py test_scaled.py test_reductions.py test_rows.py test_attention.py
              test_routing.py test_ops.py test_ops_attention.py test_selection.py test_elementwise.py)
repro_add_python_test(Operators -m "not gpu" ${operators} test_subclasses.py test_abi.py test_support.py)
repro_add_python_test(Canonical test_canonical.py)
repro_add_python_test(Compile -m "not gpu" test_compile.py)
repro_add_python_test(Model -m "not gpu and not slow" test_model.py test_transformers.py)
set(whole test_functions.py test_layers.py test_check.py test_whole_models.py)
repro_add_python_test(WholeModels -m "not gpu and not slow" ${whole})
repro_add_python_test(Weights -m "not gpu" weights)
repro_add_python_test(Distributed test_distributed.py)
repro_add_python_test(OnTheGpu -m "gpu and not slow" ${operators} ${whole} test_compile.py test_cuda.py test_model.py
                      test_transformers.py weights)
