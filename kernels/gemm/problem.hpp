// A validated GEMM, as the kernels take it: in each product, out(i, j) comes from row i of a and row j of b.
#pragma once

#include <cstdint>

#include "kernels/arith/epilogue.hpp"
#include "kernels/arith/formats.hpp"
#include "kernels/arith/split_tree.hpp"
#include "kernels/batch.hpp"
#include "kernels/strided_matrix.hpp"
#include "repro/options.hpp"

namespace repro {

// The kinds of chain. f32 is the ieee arithmetic for all types but f64.
enum class Family : std::uint8_t { half, tf32, fp8, int8, f32, f64, widened_fp8 };

struct FamilyTraits {
  int element_bytes = 0;  // of an input, in a GPU's shared memory
  int sum_bytes = 0;
  bool is_ieee = false;    // its chain is of fused multiply-adds
  bool is_replay = false;  // its chain is of tensor-core blocks that round, which a CPU replays
};

REPRO_HOST_DEVICE constexpr FamilyTraits traits(Family family) {
  switch (family) {
    case Family::half: return {.element_bytes = 2, .sum_bytes = 4, .is_replay = true};
    case Family::tf32: return {.element_bytes = 4, .sum_bytes = 4, .is_replay = true};
    case Family::widened_fp8:
    case Family::fp8: return {.element_bytes = 1, .sum_bytes = 4, .is_replay = true};
    case Family::int8: return {.element_bytes = 1, .sum_bytes = 4};
    case Family::f32: return {.element_bytes = 4, .sum_bytes = 4, .is_ieee = true};
    case Family::f64: return {.element_bytes = 8, .sum_bytes = 8, .is_ieee = true};
  }
  return {};
}

// Strides count elements.
struct Scales {
  const float* data = nullptr;  // if null, each is 1
  std::int64_t row_stride = 0;
  std::int64_t part_stride = 0;
  std::int64_t batch_stride = 0;
  std::int64_t first_row = 0;
  int row_shift = 0;  // a factor covers 2 to this power of rows

  [[nodiscard]] REPRO_HOST_DEVICE const float* address(std::int64_t row, std::int64_t part) const {
    return data + ((first_row + row) >> row_shift) * row_stride + part * part_stride;
  }
  [[nodiscard]] REPRO_HOST_DEVICE float at(std::int64_t row, std::int64_t part = 0) const {
    return data == nullptr ? 1 : *address(row, part);
  }
  [[nodiscard]] REPRO_HOST_DEVICE Scales from(std::int64_t matrix, std::int64_t row = 0) const {
    return {data + matrix * batch_stride, row_stride, part_stride, batch_stride, first_row + row, row_shift};
  }
};

// Strides count elements.
struct Operand {
  const void* data = nullptr;
  DType dtype = DType::bf16;
  std::int64_t row_stride = 0;
  std::int64_t k_stride = 0;
  BatchLayout batch = {};
  std::int64_t repeat = 1;  // product p reads matrix p / repeat
  Scales scales = {};

  // That matrix alone.
  [[nodiscard]] REPRO_HOST_DEVICE Operand at(std::int64_t matrix) const {
    return {batch.address(data, matrix), dtype, row_stride, k_stride, {}, 1, scales.from(matrix)};
  }

  // The matrices from this one on, each from this row on.
  [[nodiscard]] Operand from(std::int64_t matrix, std::int64_t row) const {
    Operand rest = *this;
    rest.batch.advance(rest.data, matrix, row * row_stride * size_of(dtype));
    rest.scales = scales.from(matrix, row);
    return rest;
  }
};

// Where sums go, and what happens to them on the way.
struct Output {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  StridedMatrix<void> c;
  StridedMatrix<const void> bias;  // one of its strides is zero
  arith::Epilogue<float> epilogue;
  arith::Epilogue<double> f64_epilogue = {};
  BatchLayout batch = {};
  std::int64_t bias_batch_bytes = 0;

  template <class Real>
  [[nodiscard]] REPRO_HOST_DEVICE const arith::Epilogue<Real>& epilogue_in() const {
    if constexpr (sizeof(Real) == 8) {
      return f64_epilogue;
    } else {
      return epilogue;
    }
  }

  // That product's alone.
  [[nodiscard]] REPRO_HOST_DEVICE Output at(std::int64_t product) const {
    Output one = *this;
    one.c.data = batch.address(c.data, product);
    one.bias.data = moved_by(bias.data, product * bias_batch_bytes);
    one.batch = {};
    return one;
  }

  // The products from this one on, each from this row and column on. The caller sets the sizes.
  [[nodiscard]] Output from(std::int64_t product, std::int64_t row, std::int64_t col) const {
    Output rest = *this;
    rest.batch.advance(rest.c.data, product, c.index(row, col) * size_of(c.dtype));
    rest.bias.data =
        moved_by(bias.data, product * bias_batch_bytes + bias.index(row, col) * size_of(bias.dtype));
    return rest;
  }

  REPRO_HOST_DEVICE void finish(std::int64_t row, std::int64_t col, float sum) const {
    const std::int64_t index = c.index(row, col);
    const float old = epilogue.reads_c() ? arith::load_element(c.data, c.dtype, index) : 0;
    const float offset =
        epilogue.has_bias ? arith::load_element(bias.data, bias.dtype, bias.index(row, col)) : 0;
    arith::store_element(c.data, c.dtype, index, epilogue(sum, old, offset));
  }

  REPRO_HOST_DEVICE void finish(std::int64_t row, std::int64_t col, double sum) const {
    double& element = static_cast<double*>(c.data)[c.index(row, col)];
    const double old = f64_epilogue.reads_c() ? element : 0;
    const double offset =
        f64_epilogue.has_bias ? static_cast<const double*>(bias.data)[bias.index(row, col)] : 0;
    element = arith::with_plain_nan(f64_epilogue(sum, old, offset));
  }

  [[nodiscard]] Output transposed() const {
    return {cols, rows, c.transposed(), bias.transposed(), epilogue, f64_epilogue, batch, bias_batch_bytes};
  }
};

// In a grouped GEMM, each product has its own range of the rows of one a and one c.
struct Groups {
  const std::int32_t* ends = nullptr;  // may be null in a query of the scratch's size
  std::int64_t stride = 0;
  bool are_given = false;
  // Not zero in a window of the call's problem.
  std::int64_t first_group = 0;
  std::int64_t first_row = 0;
  bool of_cols = false;  // the problem is swapped

  [[nodiscard]] REPRO_HOST_DEVICE bool exist() const { return are_given; }

  // Whatever `ends` holds, the groups stay in order and within the `rows`.
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t end_of(std::int64_t group, std::int64_t begin,
                                                      std::int64_t rows) const {
    const std::int64_t end = ends[(first_group + group) * stride] - first_row;
    return end < begin ? begin : end > rows ? rows : end;
  }
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t first_begin(std::int64_t rows) const {
    std::int64_t begin = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (std::int64_t group = -first_group; group < 0; ++group) begin = end_of(group, begin, rows);
    return begin;
  }
};

// Some of a problem's products, and some rows and columns of each.
struct Window {
  std::int64_t product, products;
  std::int64_t row, rows;
  std::int64_t col, cols;
};

// An i8 output gets each sum modulo arith::kModuli[first + product / products_each], as an unsigned byte.
struct OutputModuli {
  std::uint32_t first = 0;
  std::uint32_t products_each = 1;
};

struct GemmProblem {
  Family family = Family::half;
  Arithmetic arithmetic = Arithmetic::hopper;
  std::int64_t k = 0;  // zero also when alpha is, so that a, b and their scales are not read
  arith::Runs runs;
  Operand a;
  Operand b;
  Output out;
  bool block_scales = false;  // the scales apply to each part of the chain, and not after the tree
  std::int64_t products = 1;
  Groups groups;
  OutputModuli moduli = {};

  // Takes the tree's sum to c, in a problem of one product. Sum is float, double or, for int8, std::int32_t.
  template <class Sum>
  REPRO_HOST_DEVICE void finish(std::int64_t row, std::int64_t col, Sum sum) const {
    if constexpr (sizeof(Sum) == 8) {
      out.finish(row, col, sum);
    } else if (out.c.dtype == DType::i32) {
      static_cast<std::int32_t*>(out.c.data)[out.c.index(row, col)] = static_cast<std::int32_t>(sum);
    } else if (scales_after_tree()) {
      out.finish(row, col, arith::scale_sum(static_cast<float>(sum), a.scales.at(row), b.scales.at(col)));
    } else {
      out.finish(row, col, static_cast<float>(sum));
    }
  }

  [[nodiscard]] REPRO_HOST_DEVICE bool scales_after_tree() const {
    return !block_scales && (a.scales.data != nullptr || b.scales.data != nullptr);
  }

  // That product alone, with all the rows. It reads the arrays of pointers.
  [[nodiscard]] REPRO_HOST_DEVICE GemmProblem at(std::int64_t product) const {
    return {family,          arithmetic,   k, runs, a.at(product / a.repeat), b.at(product / b.repeat),
            out.at(product), block_scales, 1, {}};
  }

  // Of several products, the first must be the first to read its matrices, or they must all read the same.
  [[nodiscard]] GemmProblem within(const Window& window) const {
    GemmProblem part = *this;
    part.a = a.from(window.product / a.repeat, window.row);
    part.b = b.from(window.product / b.repeat, window.col);
    part.out = out.from(window.product, window.row, window.col);
    part.out.rows = window.rows;
    part.out.cols = window.cols;
    part.products = window.products;
    part.groups.first_group += window.product;
    part.groups.first_row += groups.of_cols ? window.col : window.row;
    return part;
  }

  // The same results: every arithmetic treats its two factors alike.
  [[nodiscard]] GemmProblem swapped() const {
    GemmProblem turned = *this;
    turned.a = b;
    turned.b = a;
    turned.out = out.transposed();
    turned.groups.of_cols = !groups.of_cols;
    return turned;
  }
};

}  // namespace repro
