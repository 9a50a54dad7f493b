#include "kernels/gemm/cuda/sm90/kernel.cuh"

template const void* repro::cuda::sm90_kernel<repro::Family::fp8>(int tile);
