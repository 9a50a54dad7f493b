# For the wheel, where the library lies beside the modules.
install(FILES $<TARGET_FILE:repro_c> DESTINATION repro COMPONENT python EXCLUDE_FROM_ALL)

# The same layout in the build folder, so that PYTHONPATH=build/site gives the package without installing it.
if(NOT SKBUILD)
  file(GLOB modules CONFIGURE_DEPENDS repro/*.py repro/py.typed repro/distributed repro/ops repro/torch repro/vllm)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/site/repro)
  foreach(path IN LISTS modules ITEMS ${PROJECT_BINARY_DIR}/lib/librepro_c.so)
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK ${path} ${PROJECT_BINARY_DIR}/site/repro/${name} SYMBOLIC)
  endforeach()
  # vLLM finds the plug-in by its entry point.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pyproject.toml)
  file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml entry_point REGEX "^repro = ")
  string(REPLACE "\"" "" entry_point ${entry_point})
  set(metadata ${PROJECT_BINARY_DIR}/site/repro_gemm.dist-info)
  file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: repro-gemm\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${metadata}/entry_points.txt "[vllm.general_plugins]\n${entry_point}\n")
endif()
