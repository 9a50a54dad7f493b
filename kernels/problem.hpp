// A validated GEMM, as the kernels take it: out(i, j) comes from row i of a and row j of b.
#pragma once

#include <cstdint>

#include "kernels/arith/epilogue.hpp"
#include "kernels/arith/formats.hpp"
#include "kernels/arith/split_tree.hpp"
#include "repro/options.hpp"

namespace repro {

// Strides count elements.
struct Operand {
  const std::uint16_t* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t k_stride = 0;
};

template <class Void>
struct StridedMatrix {
  Void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t index(std::int64_t row, std::int64_t col) const {
    return row * row_stride + col * col_stride;
  }
  [[nodiscard]] StridedMatrix transposed() const { return {data, dtype, col_stride, row_stride}; }
};

// Where sums go, and what happens to them on the way.
struct Output {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  StridedMatrix<void> c;
  StridedMatrix<const void> bias;  // one of its strides is zero
  arith::Epilogue epilogue;

  REPRO_HOST_DEVICE void finish(std::int64_t row, std::int64_t col, float sum) const {
    const std::int64_t index = c.index(row, col);
    const float old = epilogue.reads_c() ? arith::load_element(c.data, c.dtype, index) : 0;
    const float offset =
        epilogue.has_bias ? arith::load_element(bias.data, bias.dtype, bias.index(row, col)) : 0;
    arith::store_element(c.data, c.dtype, index, epilogue(sum, old, offset));
  }

  [[nodiscard]] Output transposed() const {
    return {cols, rows, c.transposed(), bias.transposed(), epilogue};
  }
};

struct GemmProblem {
  DType input = DType::bf16;
  Arithmetic arithmetic = Arithmetic::hopper;
  std::int64_t k = 0;  // zero also when alpha is, so that a and b are not read
  arith::Leaves leaves;
  Operand a;
  Operand b;
  Output out;

  // The same results: a block treats its two factors alike.
  [[nodiscard]] GemmProblem swapped() const { return {input, arithmetic, k, leaves, b, a, out.transposed()}; }
};

}  // namespace repro
