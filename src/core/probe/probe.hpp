// Finding out which arithmetic a GPU's tensor cores have, from products that show each step of the rule.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "kernels/arith/tensor_core_block.hpp"
#include "repro/context.hpp"

namespace repro::core {

// f32 means tf32.
inline constexpr std::array kProbedTypes{DType::bf16, DType::f16, DType::f32};
inline constexpr std::array kTensorCoreArithmetics{Arithmetic::hopper, Arithmetic::ampere};
inline constexpr int kProbeDepth = 32;

// out = a times b transposed. a and b have rows of kProbeDepth values of the type.
struct Recording {
  DType type;
  std::vector<float> a;
  std::vector<float> b;
  std::vector<float> out;

  [[nodiscard]] std::int64_t rows() const { return std::ssize(a) / kProbeDepth; }
  [[nodiscard]] std::int64_t cols() const { return std::ssize(b) / kProbeDepth; }
};

// It has no `out` yet.
Recording make_probe(DType type);

// The `out` of such a tensor core.
std::vector<float> replay(const Recording& recording, const arith::TensorCore& core);

// All NaNs count as equal.
std::int64_t count_differences(const Recording& recording, Arithmetic arithmetic);

// The one that gives every result, if only one does.
std::optional<Arithmetic> fitting_arithmetic(std::span<const Recording> recordings);

// Runs each type's probe on a CUDA context's GPU, whether or not its arithmetic is known.
std::vector<Recording> record_tensor_cores(const Context& context);

}  // namespace repro::core
