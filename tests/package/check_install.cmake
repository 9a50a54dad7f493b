# Installs BUILD into a new prefix, and uses it as a user would.
set(prefix ${WORK}/prefix)
file(REMOVE_RECURSE ${WORK})
macro(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endmacro()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${prefix})
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${WORK}/build -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${prefix}
    -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS}" -DCUDAToolkit_ROOT=${CUDA_ROOT})
run(${CMAKE_COMMAND} --build ${WORK}/build)
run(${WORK}/build/consumer)
run(${prefix}/bin/repro-check selftest --device cpu)
run(${prefix}/bin/repro-bench --version)

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${prefix}/bin/repro-check ${prefix}/bin/repro-bench RESOLVED_DEPENDENCIES_VAR
     needed PRE_EXCLUDE_REGEXES "^(libc|libm|libdl|librt|libpthread|libresolv|lib[a-z]*san)\\.so" "^ld-linux")
if(needed)
  message(FATAL_ERROR "The programs need more than the C library: ${needed}")
endif()
