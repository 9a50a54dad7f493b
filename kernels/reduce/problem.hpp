// A validated reduction, as the kernels take it: result i comes from row i of x, and of y.
#pragma once

#include "kernels/arith/enclosure.hpp"
#include "kernels/arith/formats.hpp"
#include "kernels/arith/one_lane.hpp"
#include "kernels/arith/square_root.hpp"
#include "kernels/strided_matrix.hpp"
#include "repro/detail/fixed_point.hpp"
#include "repro/options.hpp"

namespace repro {

enum class Terms : std::uint8_t { values, magnitudes, products };

// Holds alpha times a sum of products.
using ScaledSum = detail::FixedPoint<DType::f64, 3>;

// Where sums go, and what happens to them on the way. Ordered sums are not scaled.
struct ReduceOutput {
  StridedMatrix<void> results;  // one column, as the bias is
  StridedMatrix<const void> bias = {};
  double alpha = 1;
  double beta = 0;
  bool takes_root = false;   // never together with the three above
  std::int64_t mean_of = 0;  // if set, an ordered sum is divided by it

  [[nodiscard]] REPRO_HOST_DEVICE bool scales() const {
    return alpha != 1 || beta != 0 || bias.data != nullptr;
  }

  template <class Real>
  REPRO_HOST_DEVICE void finish_ordered(std::int64_t row, Real root) const {
    if (mean_of != 0) root = arith::OneLane<Real>::divide(root, static_cast<Real>(mean_of));
    store(row, arith::round_to_bits(root, results.dtype));
  }

  // One part of a row's sum, as a part of its result.
  [[nodiscard]] REPRO_HOST_DEVICE arith::Enclosure scale_part(std::int64_t row, arith::Enclosure sum,
                                                              bool is_first) const {
    if (alpha != 1) sum = sum.times(alpha);
    if (is_first && beta != 0) sum.add_product(beta, load(results, row));
    if (is_first && bias.data != nullptr) sum.add(load(bias, row));
    return sum;
  }

  // From the merged parts. False if they leave the bits in doubt.
  REPRO_HOST_DEVICE bool decide(const arith::Enclosure& scaled, std::uint64_t& bits) const {
    return (takes_root ? scaled.square_root() : scaled).round(results.dtype, bits);
  }

  // The same two steps, with no detour where there is nothing to do.
  [[nodiscard]] REPRO_HOST_DEVICE arith::Interval scale_part(std::int64_t row, const arith::Interval& sum,
                                                             bool is_first) const {
    return scales() ? scale_part(row, arith::Enclosure::around(sum), is_first).interval() : sum;
  }
  REPRO_HOST_DEVICE bool decide(const arith::Interval& scaled, std::uint64_t& bits) const {
    return takes_root ? decide(arith::Enclosure::around(scaled), bits) : scaled.round(results.dtype, bits);
  }

  // `room` is any memory: it is too large for a GPU thread's stack.
  template <class Sum>
  REPRO_HOST_DEVICE void finish_exact(std::int64_t row, const Sum& sum, ScaledSum& room) const {
    using detail::term_of;
    if (!scales()) {
      const detail::Term<128> whole = sum.leading_bits();
      return store(row, takes_root ? detail::encode(arith::square_root(whole), results.dtype)
                                   : detail::encode(whole, results.dtype));
    }
    memset(&room, 0, sizeof room);
    room.add_multiple(sum, term_of(alpha));
    if (beta != 0) room.add(term_of(beta) * term_of(load(results, row)));
    if (bias.data != nullptr) room.add(term_of(load(bias, row)));
    store(row, detail::encode(room.leading_bits(), results.dtype));
  }

  REPRO_HOST_DEVICE void store(std::int64_t row, std::uint64_t bits) const {
    arith::store_bits(results.data, results.dtype, results.index(row, 0), bits);
  }

 private:
  template <class Void>
  REPRO_HOST_DEVICE static double load(const StridedMatrix<Void>& column, std::int64_t row) {
    const std::int64_t index = column.index(row, 0);
    return column.dtype == DType::f64 ? static_cast<const double*>(column.data)[index]
                                      : arith::load_element(column.data, column.dtype, index);
  }
};

struct ReduceProblem {
  Terms terms = Terms::values;
  Mode mode = Mode::ordered;
  std::int64_t rows = 0;
  std::int64_t length = 0;  // zero also when alpha is, so that x and y are not read
  StridedMatrix<const void> x;
  StridedMatrix<const void> y;  // for products; its rows are all the same one
  ReduceOutput out;

  [[nodiscard]] DType input() const { return x.dtype; }

  // Whether neighbouring rows lie closer in memory than a row's neighbouring terms.
  [[nodiscard]] bool rows_interleave() const {
    return rows > 1 && std::abs(x.row_stride) < std::abs(x.col_stride);
  }
};

// What an Accumulator holds.
using ExactSum = detail::SumOf<DType::f64>;

}  // namespace repro
