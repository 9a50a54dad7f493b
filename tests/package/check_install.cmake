# Packs BUILD into an archive, unpacks it, and uses it as a user would.
# The work is outside the source tree, and is kept if a step fails.
execute_process(COMMAND mktemp -d -t repro-package-XXXXXX OUTPUT_VARIABLE WORK OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
set(prefix ${WORK}/prefix)
macro(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endmacro()

function(expect_failure pattern)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(REGEX REPLACE "[ \n]+" " " words "${output}")
  if(status EQUAL 0 OR NOT words MATCHES "${pattern}")
    message(FATAL_ERROR "Expected a failure with \"${pattern}\", but the status is ${status} after:\n${output}")
  endif()
endfunction()

run(${CMAKE_CPACK_COMMAND} --config ${BUILD}/CPackConfig.cmake -B ${WORK} -D CPACK_PACKAGE_FILE_NAME=prefix)
file(ARCHIVE_EXTRACT INPUT ${prefix}.tar.gz DESTINATION ${WORK})
set(configure ${CMAKE_COMMAND} -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${COMPILER}
              "-DCMAKE_CXX_FLAGS=${FLAGS}" -DCUDAToolkit_ROOT=${CUDA_ROOT} --no-warn-unused-cli)

file(COPY ${SOURCE}/docs/example DESTINATION ${WORK})
run(${configure} -S ${WORK}/example -B ${WORK}/build)
run(${CMAKE_COMMAND} --build ${WORK}/build --parallel 2)
run(${CMAKE_CTEST_COMMAND} --test-dir ${WORK}/build --output-on-failure --no-tests=error)

set(probe ${configure} -S ${CMAKE_CURRENT_LIST_DIR}/probe -B ${WORK}/probe -DDUMPS=${WORK}/build)
set(test_probe ${CMAKE_CTEST_COMMAND} --test-dir ${WORK}/probe --output-on-failure --no-tests=error -R)
run(${probe} -DCOMPONENT=testing -DREPRO_MPFR_LIBRARY=OFF)
run(${test_probe} verbatim)
expect_failure("layer\\.1" ${test_probe} different)
expect_failure("\"reference\" is missing: MPFR or GMP was not found" ${probe} -DCOMPONENT=reference)
if(HAS_MPI AND NOT EXISTS ${WORK}/build/tensor_parallel)
  message(FATAL_ERROR "The example did not find the component \"mpi\"")
endif()
if(HAS_NCCL)
  run(${probe} -DCOMPONENT=nccl)
endif()
expect_failure("\"nccl\" is missing" ${probe} -DCOMPONENT=nccl -DREPRO_NCCL_LIBRARY=OFF)
expect_failure("the components are testing, reference, mpi and nccl" ${probe} -DCOMPONENT=tests)
expect_failure("needs repro-check" ${probe} -DSOURCE=${SOURCE} -DREPRO_CUDA=OFF -DCMAKE_CUDA_COMPILER=OFF)
run(${probe} -DREPRO_PROGRAMS=ON)

run(${prefix}/bin/repro-check selftest --device cpu)
run(${prefix}/bin/repro-bench --version)

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${prefix}/bin/repro-check ${prefix}/bin/repro-bench RESOLVED_DEPENDENCIES_VAR
     needed PRE_EXCLUDE_REGEXES "^(libc|libm|libdl|librt|libpthread|libresolv|lib[a-z]*san)\\.so" "^ld-linux")
if(needed)
  message(FATAL_ERROR "The programs need more than the C library: ${needed}")
endif()
file(REMOVE_RECURSE ${WORK})
