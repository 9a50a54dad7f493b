set(REPRO_LLAMA_CPP "" CACHE PATH "Where llama.cpp is installed; without it, the plug-in's tests are skipped")

add_library(fake-gpu-ggml MODULE fake_gpu.cpp)
target_link_libraries(fake-gpu-ggml PRIVATE repro_ggml_objects repro)
add_library(other-ggml-version MODULE other_version.cpp)
set_target_properties(fake-gpu-ggml other-ggml-version PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(REPRO_LLAMA_CPP AND EXISTS ${REPRO_LLAMA_CPP}/include/llama.h)
  set(has_llama_cpp ON)
  add_executable(llama-logits logits.cpp)
  target_include_directories(llama-logits SYSTEM PRIVATE ${REPRO_LLAMA_CPP}/include)
  foreach(library IN ITEMS llama ggml ggml-base)
    target_link_libraries(llama-logits PRIVATE ${REPRO_LLAMA_CPP}/lib/lib${library}.so)
  endforeach()
  # conda's libraries need a newer C++ runtime than the compiler's, and bring it along.
  target_link_options(llama-logits PRIVATE LINKER:--allow-shlib-undefined)
endif()

# Each test is one run of pytest.
function(repro_add_llama_test name)
  if(NOT REPRO_PYTHON OR NOT has_llama_cpp)
    add_test(NAME LlamaCpp.${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: it needs REPRO_PYTHON and REPRO_LLAMA_CPP")
    set_tests_properties(LlamaCpp.${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
    return()
  endif()
  add_test(NAME LlamaCpp.${name} COMMAND ${REPRO_PYTHON} -m pytest -q ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment PATH=path_list_prepend:${REPRO_LLAMA_CPP}/bin PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                  REPRO_LIBRARIES=set:${PROJECT_BINARY_DIR}/lib OMP_WAIT_POLICY=set:passive)
  set_tests_properties(LlamaCpp.${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}" COST 50
                                                   SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped[, ]")
endfunction()

repro_add_llama_test(GeneratedModels -m "not gpu" test_generated.py test_notices.py)
repro_add_llama_test(PretrainedModel test_pretrained.py)
repro_add_llama_test(OnTheGpu -m gpu test_generated.py)
