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

enum class CublasWays : std::uint8_t {
  // cublasGemmEx with 32 MiB of workspace, then cublasLtMatmul with none, which keeps it from splitting K.
  usual,
  // Every way that the two libraries have, with 32 MiB of workspace. Each takes some calls; the first
  // that does is the plainest.
  all,
};

// Returns the libraries' version. If they cannot be loaded, it adds none and says why.
std::string add_cublas(std::vector<Contender>& contenders, CublasWays ways, cudaStream_t stream);

}  // namespace repro::bench
