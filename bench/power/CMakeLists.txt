# All of `repro-bench power` that needs no CUDA.
add_library(
  repro_power STATIC
  energy.cpp inputs.cpp kernel.cpp kernel_table.cpp limits.cpp measure.cpp patterns.cpp plan.cpp study.cpp turn.cpp
  user_tensor.cpp checks/bits.cpp devices/cpu_rig.cpp devices/nvml.cpp devices/rapl.cpp report/record.cpp
  report/tables.cpp)
target_link_libraries(repro_power PUBLIC repro_workloads repro_dumps Threads::Threads)

set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
add_custom_target(repro_commit BYPRODUCTS ${commit_source} VERBATIM
                  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source}
                          -P ${CMAKE_CURRENT_SOURCE_DIR}/report/write_commit.cmake)
add_dependencies(repro_power repro_commit)
target_sources(repro_power PRIVATE ${commit_source})
set_source_files_properties(${commit_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Archives alone, so that repro-bench starts where MPFR is missing. repro::reference may link shared libraries.
find_library(REPRO_MPFR_ARCHIVE libmpfr.a)
find_library(REPRO_GMP_ARCHIVE libgmp.a)
if(TARGET repro_reference AND REPRO_MPFR_ARCHIVE AND REPRO_GMP_ARCHIVE)
  target_sources(repro_power PRIVATE checks/accuracy.cpp)
  target_compile_definitions(repro_power PRIVATE REPRO_HAS_MPFR=true)
  add_dependencies(repro_power repro_reference)
  target_link_libraries(repro_power PRIVATE $<TARGET_FILE:repro_reference> ${REPRO_MPFR_ARCHIVE} ${REPRO_GMP_ARCHIVE})
else()
  target_compile_definitions(repro_power PRIVATE REPRO_HAS_MPFR=false)
endif()
