include(../manual.cmake)

# The rest of the line is variables for the environment, and then a command.
function(repro_add_preloaded_test name preload)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E env LD_PRELOAD=${preload} REPRO_STRICT=1 ${ARGN})
endfunction()

function(repro_add_preloaded_script name preload mode script)
  if(REPRO_PYTHON)
    repro_add_preloaded_test(${name} ${preload} REPRO_MODE=${mode} ${REPRO_PYTHON}
                             ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: REPRO_PYTHON is not set")
  endif()
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped: ;\nOK \\(skipped")
endfunction()

set(blas $<TARGET_FILE:repro_blas>)
foreach(mode IN ITEMS ordered exact)
  add_test(NAME Blas.ReferencePrograms/${mode} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/reference_blas_test.sh ${blas}
                                                       /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas ${mode})
  set_tests_properties(Blas.ReferencePrograms/${mode} PROPERTIES SKIP_RETURN_CODE 77)
  repro_add_preloaded_script(Blas.NumPy/${mode} ${blas} ${mode} blas_test.py)
endforeach()
repro_add_preloaded_script(Blas.UpstreamTests ${blas} ordered upstream_test.py)
repro_add_preloaded_script(Blas.PyTorch ${blas} ordered pytorch_test.py OnCpu)

if(NOT TARGET repro_cublas)
  return()
endif()
repro_add_preloaded_script(Cublas.PyTorch $<TARGET_FILE:repro_cublas> ordered pytorch_test.py OnGpu)

add_compile_options(-O0)
set(guide ${PROJECT_SOURCE_DIR}/docs/guide/engines.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guide})
set(guides_code ${CMAKE_CURRENT_BINARY_DIR}/engine_guide.cpp)
repro_extract_code(${guide} cpp ${guides_code})
set_source_files_properties(${guides_code} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_executable(cublas-tests cublas_gpu_test.cpp cublas_lt_test.cpp cublas_test.cpp engine_guide_test.cpp ${guides_code})
target_link_libraries(cublas-tests PRIVATE repro_support GTest::gtest_main ${CMAKE_DL_LIBS})
# NVIDIA's wheels have only the names with a version.
foreach(name IN ITEMS cublas cublasLt)
  find_library(REPRO_${name}_LIBRARY NAMES ${name} lib${name}.so.${CUDAToolkit_VERSION_MAJOR}
               HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
  target_link_libraries(cublas-tests PRIVATE ${REPRO_${name}_LIBRARY})
endforeach()

add_library(repro_cublas_on_cpu MODULE cpu_lane.cpp)
target_link_libraries(repro_cublas_on_cpu PRIVATE repro_cublas_calls repro_dropin repro ${CMAKE_DL_LIBS})
target_link_options(repro_cublas_on_cpu PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/dropin/cublas/exports.map)
add_library(fake_cublas MODULE fake_cublas.cpp)
target_include_directories(fake_cublas SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

set(preload_on_cpu $<TARGET_FILE:repro_cublas_on_cpu>:$<TARGET_FILE:fake_cublas>)
set(preload_on_cuda $<TARGET_FILE:repro_cublas>)
foreach(device IN ITEMS cpu cuda)
  set(tests REPRO_TEST_DEVICE=${device} $<TARGET_FILE:cublas-tests>)
  repro_add_preloaded_test(Cublas.Ordered/${device} ${preload_on_${device}} REPRO_MODE=ordered ${tests})
  repro_add_preloaded_test(Cublas.Exact/${device} ${preload_on_${device}} REPRO_MODE=exact ${tests})
  repro_add_preloaded_test(Cublas.NotStrict/${device} ${preload_on_${device}} REPRO_STRICT=0 ${tests}
                           --gtest_filter=*CannotTake*)
endforeach()
# One of them watches the GPU's free memory.
set_tests_properties(Cublas.Ordered/cuda Cublas.Exact/cuda Cublas.NotStrict/cuda PROPERTIES RUN_SERIAL ON
                     SKIP_REGULAR_EXPRESSION "there is no GPU")
