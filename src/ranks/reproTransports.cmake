# These define repro::libmpi and repro::libnccl where they find them. The build and the installed package both use them.

macro(repro_find_mpi)
  set(MPI_CXX_SKIP_MPICXX ON) # the C++ bindings, which MPI 3 removed
  get_property(_repro_languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CXX IN_LIST _repro_languages)
    set(_repro_mpi_language CXX)
  else()
    set(_repro_mpi_language C)
  endif()
  find_package(MPI QUIET COMPONENTS ${_repro_mpi_language})
  if(MPI_${_repro_mpi_language}_FOUND AND NOT TARGET repro::libmpi)
    add_library(repro::libmpi INTERFACE IMPORTED GLOBAL)
    target_link_libraries(repro::libmpi INTERFACE MPI::MPI_${_repro_mpi_language})
  endif()
endmacro()

# NCCL has no CMake package, and its Python wheel has no libnccl.so.
function(repro_find_nccl)
  set(hints ${NCCL_ROOT} $ENV{NCCL_ROOT} ${CUDAToolkit_BIN_DIR}/..)
  find_path(REPRO_NCCL_INCLUDE_DIR nccl.h HINTS ${hints} PATH_SUFFIXES include)
  find_library(REPRO_NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${hints} PATH_SUFFIXES lib lib64)
  if(REPRO_NCCL_INCLUDE_DIR AND REPRO_NCCL_LIBRARY AND NOT TARGET repro::libnccl)
    add_library(repro::libnccl UNKNOWN IMPORTED GLOBAL)
    set_target_properties(repro::libnccl PROPERTIES IMPORTED_LOCATION ${REPRO_NCCL_LIBRARY}
                                                    INTERFACE_INCLUDE_DIRECTORIES ${REPRO_NCCL_INCLUDE_DIR})
  endif()
endfunction()
