add_library(repro_capi OBJECT accumulator.cpp attention.cpp boundary.cpp communicator.cpp context.cpp
                              elementwise.cpp gemm.cpp partials.cpp q8_0.cpp reduce.cpp rows.cpp selection.cpp weights.cpp)
target_sources(repro PRIVATE $<TARGET_OBJECTS:repro_capi>)

# A shared library that shows only what EXPORTS names. It hides its own C++ and CUDA runtimes, so it loads beside any.
function(repro_add_shared_library target exports)
  add_library(${target} SHARED ${ARGN})
  cmake_path(ABSOLUTE_PATH exports)
  target_link_libraries(${target} PRIVATE repro)
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS ${target} EXPORT reproTargets)
endfunction()

repro_add_shared_library(repro_c exports.map $<TARGET_OBJECTS:repro_capi>)
add_library(repro::c ALIAS repro_c)
set_target_properties(repro_c PROPERTIES EXPORT_NAME c)
target_include_directories(repro_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# The paths start from the file's own, so that the prefix can be chosen when installing, and moved later.
function(repro_install_pkg_config pc_name pc_what pc_libs)
  file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
  configure_file(repro.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(static_libs "-lstdc++ -lm -pthread")
if(REPRO_CUDA)
  get_target_property(cuda_runtime CUDA::cudart_static IMPORTED_LOCATION)
  cmake_path(GET cuda_runtime PARENT_PATH cuda_libdir)
  set(static_libs "-L${cuda_libdir} -lcudart_static -ldl -lrt ${static_libs}")
endif()
repro_install_pkg_config(repro "the static library, for C and C++" "${static_libs}")
repro_install_pkg_config(repro_c "the shared library, for C" "")
