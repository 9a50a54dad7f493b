// Nothing in this folder is for users: it may change in any release.
#pragma once

#ifdef __CUDACC__
#define REPRO_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define REPRO_HOST_DEVICE inline
#endif
