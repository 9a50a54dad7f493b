#include "kernels/cuda/sm90_kernel.cuh"

template const void* repro::cuda::sm90_kernel<repro::Family::tf32>(int tile);
