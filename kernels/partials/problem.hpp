// A validated sum of the ranks' partials, as the kernels take it.
#pragma once

#include "kernels/gemm/problem.hpp"
#include "repro/detail/fixed_point.hpp"

namespace repro {

inline constexpr int kMaxPartials = 1 << 16;

// Matrices of one type and layout. Each address is that of the problem's first element.
struct Partials {
  StridedMatrix<const void> first;
  BatchLayout batch = {};
  int count = 0;
  // A rank's own partial was never sent, so it lies apart.
  int own = -1;
  const void* own_data = nullptr;

  [[nodiscard]] REPRO_HOST_DEVICE const void* at(int partial) const {
    return partial == own ? own_data : batch.address(first.data, partial);
  }
};

struct CombineProblem {
  Mode mode = Mode::ordered;
  Partials partials;
  GemmProblem product;  // for its output, epilogue and scales
  // The elements to compute, counted along the rows. If `begin` is not zero, the partials are dense.
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t index_in_partials(std::int64_t row, std::int64_t col) const {
    return partials.first.index(row, col) - begin;
  }

  // Whether a sum is only rounded.
  [[nodiscard]] REPRO_HOST_DEVICE bool is_plain() const {
    const arith::Epilogue<double>& epilogue = product.out.f64_epilogue;
    return epilogue.alpha == 1 && !epilogue.reads_c() && !epilogue.has_bias && !product.scales_after_tree();
  }

  // The kernels are fastest on one long row.
  void join_rows() {
    Output& out = product.out;
    const auto is_dense = [&](const auto& matrix) {
      return matrix.col_stride == 1 && matrix.row_stride == out.cols;
    };
    if (!is_plain() || !is_dense(partials.first) || !is_dense(out.c)) return;
    out.cols *= out.rows;
    out.rows = 1;
  }

  // The bits of the correctly rounded sum at `index` in the partials, whatever they hold.
  template <DType kType>
  [[nodiscard]] REPRO_HOST_DEVICE std::uint64_t exact_sum(std::int64_t index) const {
    using Element = detail::BitsOf<kType>;
    detail::FixedPoint<kType == DType::f64 ? DType::f64 : DType::f32, 1> sum{};
    for (int partial = 0; partial < partials.count; ++partial) {
      Element bits = 0;
      memcpy(&bits, static_cast<const Element*>(partials.at(partial)) + index, sizeof bits);
      sum.add(detail::decode<kType>(bits));
    }
    return detail::encode(sum.leading_bits(), product.out.c.dtype);
  }
};

}  // namespace repro
