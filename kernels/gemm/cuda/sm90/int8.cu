#include "kernels/gemm/cuda/sm90/kernel.cuh"

template repro::cuda::TileKernels repro::cuda::sm90_kernels<repro::Family::int8>(int tile);
