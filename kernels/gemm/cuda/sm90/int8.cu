#include "kernels/gemm/cuda/sm90/kernel.cuh"

template const void* repro::cuda::sm90_kernel<repro::Family::int8>(int tile);
