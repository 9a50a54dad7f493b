// How many factors each kind of scale has.
#pragma once

#include "kernels/arith/split_tree.hpp"
#include "repro/options.hpp"

namespace repro::arith {

// A factor covers 2 to this power of lines, unless it covers the whole tensor.
constexpr int factor_line_shift(Scaling kind) { return kind == Scaling::block_128x128 ? 7 : 0; }

constexpr std::int64_t factor_rows(Scaling kind, std::int64_t lines) {
  return kind == Scaling::tensor ? 1 : ceil_div(lines, std::int64_t{1} << factor_line_shift(kind));
}

constexpr std::int64_t factor_cols(Scaling kind, std::int64_t k) {
  return kind > Scaling::row ? ceil_div<std::int64_t>(k, kPartDepth) : 1;
}

}  // namespace repro::arith
