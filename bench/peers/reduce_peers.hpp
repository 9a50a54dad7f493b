// The GPU's other reductions. Where one lacks an operation, another that reads the same bytes stands in.
#pragma once

#include <cuda_runtime_api.h>

#include "bench/reduce/workload.hpp"

namespace repro::bench {

// Its plain sum also stands in for asum and nrm2, which could only be slower.
ReducePeer cub_peer(cudaStream_t stream);

// Its asum stands in for sum, and gemv for sums along an axis. Returns its version. If it cannot be loaded,
// `peer` stays empty and the text says why.
std::string load_cublas_reductions(std::optional<ReducePeer>& peer, cudaStream_t stream);

}  // namespace repro::bench
