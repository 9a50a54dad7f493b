// An exact GEMM finishes each output as an exact reduction finishes a row.
#pragma once

#include "kernels/gemm/problem.hpp"
#include "kernels/reduce/problem.hpp"

namespace repro {

// Its one result is row 0. `out` is of one product.
REPRO_HOST_DEVICE ReduceOutput exact_output_at(const Output& out, std::int64_t row, std::int64_t col) {
  const arith::Epilogue<double>& epilogue = out.f64_epilogue;
  const void* bias = epilogue.has_bias
                         ? moved_by(out.bias.data, out.bias.index(row, col) * size_of(out.bias.dtype))
                         : nullptr;
  return {{moved_by(out.c.data, out.c.index(row, col) * size_of(out.c.dtype)), out.c.dtype},
          {bias, out.bias.dtype},
          epilogue.alpha == 0 ? 1 : epilogue.alpha,
          epilogue.beta};
}

}  // namespace repro
