#include "bench/gemm/call.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "bench/harness/fill.hpp"
#include "kernels/arith/scale_factors.hpp"
#include "kernels/arith/split_tree.hpp"

namespace repro::bench {
namespace {

// They repeat, and every stride between parts is 1 or a multiple of their number.
constexpr std::array kFactors{0.3F, 1.7F, 0.9F, 2.1F};

std::int64_t padded_to_period(std::int64_t count) {
  return arith::round_up<std::int64_t>(count, kFactors.size());
}

std::vector<std::int32_t> random_ends(std::int64_t rows, std::int64_t groups) {
  std::mt19937_64 engine(rows);
  std::vector<std::int32_t> ends(groups);
  for (std::int64_t row = 0; row < rows; ++row) ++ends[row == 0 ? 0 : engine() % groups];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  return ends;
}

}  // namespace

Routing::Routing(support::Device device, std::int64_t rows, std::int64_t groups)
    : ends(random_ends(rows, groups)), placed_ends(device, std::as_bytes(std::span(ends))) {}

std::int64_t Routing::largest_group() const {
  std::int32_t largest = ends.front();
  for (std::size_t i = 1; i < ends.size(); ++i) largest = std::max(largest, ends[i] - ends[i - 1]);
  return largest;
}

ScaleFactors::ScaleFactors(support::Device device, Scaling kind, std::int64_t most_rows, std::int64_t n,
                           std::int64_t k)
    : kind_(kind),
      n_(n),
      parts_(arith::ceil_div<std::int64_t>(k, arith::kPartDepth)),
      factors_(device, sizeof(float) * padded_to_period(std::max(most_rows, n)) * padded_to_period(parts_)) {
  repeat_into(factors_, 0, factors_.size(), std::as_bytes(std::span(kFactors)));
}

void ScaleFactors::add_to(Call& call) const {
  call.options.scale_a = scale_of(kind_of_x(), call.x.rows);
  call.options.scale_b = scale_of(kind_, n_);
}

double ScaleFactors::of_term(std::int64_t rows, std::int64_t row, std::int64_t col, std::int64_t k) const {
  const auto factor = [&](Scaling kind, std::int64_t lines, std::int64_t line) -> double {
    const ConstMatrixView view = scale_of(kind, lines).factors;
    const std::int64_t down = view.rows == 1 ? 0 : line >> arith::traits(kind).line_shift;
    const std::int64_t across = view.cols == 1 ? 0 : k / arith::kPartDepth;
    return kFactors.at((down * view.row_stride + across * view.col_stride) % kFactors.size());
  };
  return factor(kind_of_x(), rows, row) * factor(kind_, n_, col);
}

Scale ScaleFactors::scale_of(Scaling kind, std::int64_t lines) const {
  const auto* data = reinterpret_cast<const float*>(factors_.data());
  switch (kind) {
    case Scaling::tensor: return {kind, row_major(data, 1, 1)};
    case Scaling::row: return {kind, row_major(data, lines, 1)};
    case Scaling::block_1x128: return {kind, col_major(data, lines, parts_, padded_to_period(lines))};
    default:
      return {kind,
              row_major(data, arith::ceil_div<std::int64_t>(lines, 128), parts_, padded_to_period(parts_))};
  }
}

}  // namespace repro::bench
