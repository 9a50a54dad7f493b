#pragma once

#include "kernels/q8_0/problem.hpp"
#include "src/core/elementwise/call.hpp"

namespace repro::core {

struct QuantiseCall : OneOutputCall<QuantiseProblem> {};
struct DequantiseCall : OneOutputCall<DequantiseProblem> {};

}  // namespace repro::core
