add_library(repro_dropin OBJECT routine.cpp)

# Its threads and its memory outlive any call, so it is never unloaded.
function(repro_add_dropin name)
  repro_add_shared_library(repro_${name} ${name}/exports.map ${ARGN})
  target_link_libraries(repro_${name} PRIVATE repro_dropin ${CMAKE_DL_LIBS})
  target_link_options(repro_${name} PRIVATE LINKER:-z,nodelete)
  set_target_properties(repro_${name} PROPERTIES EXPORT_NAME ${name})
  add_library(repro::${name} ALIAS repro_${name})
endfunction()

# With no_cuda.cpp in hand, the linker takes neither the GPU's kernels nor CUDA from the library.
repro_add_dropin(blas blas/entry_points.cpp blas/float_flags.cpp blas/routines.cpp blas/threads.cpp
                 ../core/no_cuda.cpp)
set_source_files_properties(../core/no_cuda.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(REPRO_CUDA)
  find_path(CUBLAS_INCLUDE_DIR cublasLt.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
endif()
if(REPRO_CUDA AND CUBLAS_INCLUDE_DIR)
  add_library(repro_cublas_calls OBJECT cublas/calls.cpp cublas/entry_points.cpp cublas/lt_matmul.cpp
                                        cublas/product.cpp cublas/vocabulary.cpp)
  target_link_libraries(repro_cublas_calls PUBLIC CUDA::cudart_static)
  repro_add_dropin(cublas cublas/lane.cpp cublas/step_kernels.cu)
  target_link_libraries(repro_cublas PRIVATE repro_cublas_calls)
endif()
