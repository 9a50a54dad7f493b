// Validated calls on quantised weights, as the kernels take them.
#pragma once

#include "kernels/gemm/problem.hpp"
#include "kernels/weights/layout.hpp"

namespace repro::weights {

// A batch of matrices as a checkpoint has them.
struct Stored {
  StridedMatrix<const void> first;
  std::int64_t stride = 0;
  CodeOrder order = CodeOrder::one_each;
  bool is_signed = false;
};

struct PackProblem {
  Layout layout;
  Stored codes;
  Stored scales;
  Stored extras;  // whatever the layout's `extra` names
  std::int64_t rows_per_scale = 1;
  bool zero_points_less_one = false;
  std::byte* out = nullptr;
};

struct DecodeProblem {
  Packed weights;
  std::int64_t rows = 0;  // of `out`
  bool has_indices = false;
  bool zero_outside = false;
  ConstIndexView indices;
  StridedMatrix<void> out;
};

// Product p multiplies rows of `gemm.a` by matrix p of the weights, which stand in for `gemm.b`.
struct ProductProblem {
  GemmProblem gemm;
  Packed weights;
};

}  // namespace repro::weights
