// The GPU's other reductions. Where one lacks an operation, another that reads the same bytes stands in.
#pragma once

#include <cuda_runtime_api.h>

#include "bench/reduce/workload.hpp"

namespace repro::bench {

// Its plain sum also stands in for asum and nrm2, which could only be slower.
ReducePeer cub_peer(cudaStream_t stream);

struct CublasReducePeer {
  std::string version;
  ReducePeer peer;  // asum stands in for sum, and gemv for sums along an axis
};

// Throws MissingPeer if the library cannot be loaded.
CublasReducePeer load_cublas_reductions(cudaStream_t stream);

}  // namespace repro::bench
