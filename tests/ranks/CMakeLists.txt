# Programs of their own, since repro-tests must run where MPI and NCCL are missing.
add_library(repro_collectives_tests OBJECT EXCLUDE_FROM_ALL collectives_test.cpp)
target_link_libraries(repro_collectives_tests PUBLIC repro_cases repro_models GTest::gtest)
target_compile_options(repro_collectives_tests PUBLIC -O0)

function(repro_add_rank_tests transport counts)
  if(TARGET repro::${transport})
    add_executable(repro-${transport}-tests ${transport}_test.cpp)
    target_link_libraries(repro-${transport}-tests PRIVATE repro::${transport} repro_collectives_tests)
  endif()
  foreach(ranks IN LISTS counts)
    set(name Ranks.${transport}.${ranks})
    if(TARGET repro::${transport})
      list(TRANSFORM ARGN REPLACE "^RANKS$" ${ranks} OUTPUT_VARIABLE command)
      add_test(NAME ${name} COMMAND ${command})
    else()
      add_test(NAME ${name} COMMAND sh -c "echo skipped: built without repro::${transport}; exit 77")
    endif()
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# Open MPI may run as root and on few cores, and stays on this machine.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
                PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none
                OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm
                OMPI_MCA_oob_tcp_if_include=lo)
set(REPRO_MPI_ENVIRONMENT ${environment} PARENT_SCOPE)
repro_add_rank_tests(mpi "1;2;3;4;8" ${MPIEXEC_EXECUTABLE} -n RANKS $<TARGET_FILE:repro-mpi-tests>)
repro_add_rank_tests(nccl "2;4" repro-nccl-tests RANKS)

if(TARGET repro::nccl)
  add_executable(repro-nccl-group-tests nccl_group_test.cpp)
  target_link_libraries(repro-nccl-group-tests PRIVATE repro::libnccl CUDA::cudart_static GTest::gtest_main)
  add_test(NAME Ranks.nccl.groups COMMAND repro-nccl-group-tests)
endif()

if(TARGET repro::mpi)
  include(../manual.cmake)
  set(guide ${PROJECT_SOURCE_DIR}/docs/guide/ranks.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guide})
  set(guides_code ${CMAKE_CURRENT_BINARY_DIR}/ranks_guide.cpp)
  repro_extract_code(${guide} cpp ${guides_code})
  set_source_files_properties(${guides_code} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(repro-mpi-tests PRIVATE ${guides_code})
endif()
