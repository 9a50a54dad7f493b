# For the wheel, where the library lies beside the modules.
install(FILES $<TARGET_FILE:repro_c> DESTINATION repro COMPONENT python EXCLUDE_FROM_ALL)

# The same layout in the build folder, so that PYTHONPATH=build/site gives the package without installing it.
if(NOT SKBUILD)
  file(GLOB modules CONFIGURE_DEPENDS repro/*.py repro/py.typed repro/distributed repro/ops repro/torch)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/site/repro)
  foreach(path IN LISTS modules ITEMS ${PROJECT_BINARY_DIR}/lib/librepro_c.so)
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK ${path} ${PROJECT_BINARY_DIR}/site/repro/${name} SYMBOLIC)
  endforeach()
endif()
