add_library(
  repro_cpu OBJECT
  cpu/combine_experts.cpp cpu/combine_partials.cpp cpu/exact_estimate.cpp cpu/exact_gemm.cpp cpu/exact_recompute.cpp
  cpu/general_block.cpp cpu/ordered_gemm.cpp cpu/reduce.cpp cpu/rows.cpp cpu/target_portable.cpp cpu/targets.cpp
  cpu/thread_pool.cpp cpu/tiling.cpp)
# Each target's kernels are slow to compile, and are best left to a core of their own.
set_source_files_properties(cpu/target_portable.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(repro_cpu PRIVATE cpu/target_avx2.cpp cpu/target_avx512.cpp)
  set_source_files_properties(cpu/target_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(cpu/target_avx512.cpp PROPERTIES COMPILE_OPTIONS "-mavx512bw;-mavx512dq")
endif()

if(REPRO_CUDA)
  set(hopper_kernels cuda/sm90_half.cu cuda/sm90_fp8.cu cuda/sm90_int8.cu cuda/sm90_tf32.cu cuda/exact_f64_cores.cu)
  set(portable_kernels cuda/ordered_gemm_sm80.cu cuda/exact_reduce.cu cuda/ordered_reduce.cu cuda/combine.cu
                       cuda/combine_experts.cu cuda/pack.cu cuda/exact_residues.cu cuda/exact_reconstruct.cu
                       cuda/exact_dots.cu cuda/rows.cu cuda/combine_partials.cu)
  add_library(repro_cuda OBJECT ${hopper_kernels} ${portable_kernels} cuda/launch.cpp cuda/driver.cpp
                                cuda/sm90_launch.cpp cuda/sm90_params.cpp)
  target_link_libraries(repro_cuda PRIVATE CUDA::cudart_static)
  # Each kernel names its own GPUs.
  set_target_properties(repro_cuda PROPERTIES CUDA_ARCHITECTURES OFF)
  set_source_files_properties(${hopper_kernels} PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
  list(TRANSFORM REPRO_GPUS REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE gencodes)
  set_source_files_properties(${portable_kernels} PROPERTIES COMPILE_OPTIONS "${gencodes}")
endif()
