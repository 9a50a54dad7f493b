// Which types, arithmetics and scales go together in a GEMM, and on which GPUs (docs/reference/products.md).
#pragma once

#include <string>

#include "kernels/gemm/problem.hpp"
#include "src/core/gpu.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

// An i8 product is at most 2^14 in magnitude, so this many fit in an i32.
inline constexpr std::int64_t kMaxIntegerDepth = (1 << 17) - 1;
static_assert(kMaxIntegerDepth * 128 * 128 <= INT32_MAX);

// Those that need no operand to be checked.
void check_options(const ViewChecks& checks, const GemmOptions& options);

// `tensor_cores` is the device's own arithmetic.
Arithmetic default_arithmetic(DType a, DType b, Arithmetic tensor_cores);

// Throws if the combination is not offered, and names the nearest that is.
Family family_of(DType a, DType b, DType c, Arithmetic arithmetic, const GemmOptions& options);

// The same for exact mode, which has no families.
void check_exact_types(DType a, DType b, DType c, const GemmOptions& options);

void check_gpu_offers(const Gpu& gpu, const GemmProblem& problem);

}  // namespace repro::core
