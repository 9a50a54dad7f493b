// repro-check compute: one operation, from a file to a file.
#pragma once

#include <filesystem>
#include <optional>

#include "src/check/replay/attention_inputs.hpp"
#include "src/check/replay/gemm_inputs.hpp"

namespace repro::check {

struct ComputeRequest {
  std::filesystem::path input;
  std::filesystem::path output;
  support::Device device = support::Device::cpu;
  int threads = 0;
  std::optional<DType> output_dtype;
  GemmOptions options;
  OperandFlags operands;
  // Its arithmetic is that of `options`.
  AttentionOptions attention;
  AxisOrder axis_order = AxisOrder::tokens_first;
  bool logsumexp = false;
};

// Reads what GemmInputs does, and writes `out` (M x N).
void compute_gemm(const ComputeRequest& request);

// Each reads `x` (and `y`, of the same shape) in row-major order, and writes `out`, of shape [1].
void compute_sum(const ComputeRequest& request);
void compute_dot(const ComputeRequest& request);

// Reads what AttentionInputs does. It writes `out`, perhaps `logsumexp`, and the gradients if the file has
// that of `out`.
void compute_attention(const ComputeRequest& request);

}  // namespace repro::check
