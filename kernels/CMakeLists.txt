# Each operation has a folder. Its cpu/simd.cpp is compiled once for each instruction set.
add_library(
  repro_cpu OBJECT
  cpu/target.cpp cpu/thread_pool.cpp
  attention/cpu/any_order.cpp attention/cpu/backward.cpp attention/cpu/forward.cpp attention/cpu/query_rows.cpp
  attention/cpu/write_cache.cpp
  elementwise/cpu/elementwise.cpp elementwise/cpu/gather.cpp elementwise/cpu/rope.cpp
  experts/cpu/combine_experts.cpp
  gemm/cpu/exact_estimate.cpp gemm/cpu/exact_gemm.cpp gemm/cpu/exact_recompute.cpp gemm/cpu/general_block.cpp
  gemm/cpu/ordered_gemm.cpp gemm/cpu/tiling.cpp
  partials/cpu/combine_partials.cpp
  q8_0/cpu/q8_0.cpp
  reduce/cpu/reduce.cpp
  rows/cpu/rows.cpp
  scatter/cpu/scatter.cpp
  selection/cpu/sample.cpp selection/cpu/top_k.cpp
  weights/cpu/multiply_blocks.cpp weights/cpu/row_decoder.cpp weights/cpu/weights.cpp)
set(libraries repro_cpu)

function(repro_add_simd_target name)
  add_library(repro_${name} OBJECT cpu/simd.cpp attention/cpu/simd.cpp elementwise/cpu/simd.cpp gemm/cpu/simd.cpp
                                   reduce/cpu/simd.cpp rows/cpu/simd.cpp)
  string(TOUPPER REPRO_TARGET_${name} definition)
  target_compile_definitions(repro_${name} PRIVATE ${definition})
  target_compile_options(repro_${name} PRIVATE ${ARGN})
  # These are slow to compile, and share few headers.
  set_target_properties(repro_${name} PROPERTIES UNITY_BUILD OFF)
  set(libraries ${libraries} repro_${name} PARENT_SCOPE)
endfunction()
# Products of bytes are compiled for VNNI or sdot, in place of plain AVX-512.
function(repro_add_byte_dots)
  add_library(repro_byte_dots OBJECT weights/cpu/simd.cpp)
  target_compile_options(repro_byte_dots PRIVATE -DREPRO_BYTE_DOTS ${ARGN})
  set(libraries ${libraries} repro_byte_dots PARENT_SCOPE)
endfunction()
repro_add_simd_target(portable)
target_sources(repro_portable PRIVATE weights/cpu/simd.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  repro_add_simd_target(avx2 -mavx2 -mfma -mf16c)
  repro_add_simd_target(avx512 -mavx512bw -mavx512dq)
  target_sources(repro_avx2 PRIVATE weights/cpu/simd.cpp)
  repro_add_byte_dots(-DREPRO_TARGET_AVX512 -mavx512bw -mavx512dq -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  repro_add_byte_dots(-march=armv8.2-a+dotprod)
endif()

if(REPRO_CUDA)
  add_library(
    repro_cuda OBJECT
    cuda/driver.cpp cuda/launch.cpp cuda/overlap.cu
    attention/cuda/any_order/tiles.cu attention/cuda/backward.cu attention/cuda/cache.cu attention/cuda/maps.cpp
    attention/cuda/params.cpp attention/cuda/portable.cu attention/cuda/survey.cu
    elementwise/cuda/elementwise.cu elementwise/cuda/gather.cu elementwise/cuda/rope.cu
    experts/cuda/combine_experts.cu
    gemm/cuda/common/finish_parts.cu gemm/cuda/common/launch.cpp gemm/cuda/common/pack.cu gemm/cuda/portable/kernel.cu
    gemm/cuda/exact/dots.cu gemm/cuda/exact/reconstruct.cu gemm/cuda/exact/residues.cu
    partials/cuda/combine_partials.cu
    q8_0/cuda/q8_0.cu
    reduce/cuda/exact.cu reduce/cuda/ordered.cu
    rows/cuda/rows.cu rows/cuda/statistics.cu
    scatter/cuda/expert_sort.cu scatter/cuda/scatter_add.cu
    selection/cuda/select.cu selection/cuda/sort.cu
    weights/cuda/blocks/thin.cu weights/cuda/blocks/tiled.cu weights/cuda/conversions.cu
    weights/cuda/params.cpp)
  # These need sm_80's tensor cores or its shared memory.
  add_library(repro_ampere OBJECT attention/cuda/any_order/decoding.cu attention/cuda/decoding/kernel.cu
                                  weights/cuda/decoded/portable.cu)
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  list(TRANSFORM architectures REPLACE 75-real 80-real)
  list(REMOVE_DUPLICATES architectures)
  set_target_properties(repro_ampere PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  if(90 IN_LIST REPRO_GPUS)
    add_library(
      repro_hopper OBJECT
      attention/cuda/sm90/backward.cu attention/cuda/sm90/forward.cu
      gemm/cuda/exact/f64_cores.cu gemm/cuda/sm90/f32.cu gemm/cuda/sm90/f64.cu gemm/cuda/sm90/fp8.cu
      gemm/cuda/sm90/half.cu gemm/cuda/sm90/int8.cu gemm/cuda/sm90/launch.cpp gemm/cuda/sm90/params.cpp gemm/cuda/sm90/tf32.cu
      weights/cuda/blocks/sm90.cu weights/cuda/decoded/relay.cu weights/cuda/decoded/sm90.cu)
  else()
    add_library(repro_hopper OBJECT attention/cuda/sm90/absent.cpp gemm/cuda/sm90/absent.cpp
                                    weights/cuda/absent.cpp)
  endif()
  # CMake before 3.27 may not know 90a as an architecture.
  set_target_properties(repro_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(repro_hopper PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_90a,code=sm_90a>)
  foreach(library IN ITEMS repro_cuda repro_ampere repro_hopper)
    target_link_libraries(${library} PRIVATE CUDA::cudart_static)
    set_target_properties(${library} PROPERTIES UNITY_BUILD OFF)
    list(APPEND libraries ${library})
  endforeach()
endif()

list(TRANSFORM libraries REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
set(REPRO_KERNEL_OBJECTS ${libraries} PARENT_SCOPE)
