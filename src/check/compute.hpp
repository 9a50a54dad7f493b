// repro-check compute: one operation, from a file to a file.
#pragma once

#include <filesystem>
#include <optional>

#include "repro/options.hpp"
#include "src/support/buffer.hpp"

namespace repro::check {

struct ComputeRequest {
  std::filesystem::path input;
  std::filesystem::path output;
  support::Device device = support::Device::cpu;
  int threads = 0;
  std::optional<DType> output_dtype;
  GemmOptions options;
  // Unset, a scale's shape decides its kind.
  std::optional<Scaling> scaling_a;
  std::optional<Scaling> scaling_b;
};

// Reads `a` (M x K), `b` (N x K) and perhaps `bias`, `scale_a`, `scale_b` and `group_ends`, and writes `out`
// (M x N). a and b may be batches.
void compute_gemm(const ComputeRequest& request);

// Each reads `x` (and `y`, of the same shape) in row-major order, and writes `out`, of shape [1].
void compute_sum(const ComputeRequest& request);
void compute_dot(const ComputeRequest& request);

}  // namespace repro::check
