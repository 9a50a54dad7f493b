#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>
#include <vector>

#include "bench/gemm/call.hpp"

namespace repro::bench {

struct Contender {
  std::string name;
  std::function<void(const Call&)> queue;
  std::function<bool(const Call&)> takes = [](const Call& /*call*/) { return true; };
};

struct CublasPeers {
  std::string version;
  // cublasGemmEx with 32 MiB of workspace, then cublasLtMatmul with none, which keeps it from splitting K.
  std::vector<Contender> contenders;
  // Every way that the two libraries have, with 32 MiB of workspace. Each takes some calls; the first
  // that does is the plainest.
  std::vector<Contender> ways;
};

// Throws MissingPeer if the libraries cannot be loaded.
CublasPeers load_cublas(cudaStream_t stream);

}  // namespace repro::bench
