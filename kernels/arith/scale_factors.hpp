// How many factors each kind of scale has.
#pragma once

#include "kernels/arith/split_tree.hpp"
#include "repro/options.hpp"

namespace repro::arith {

struct ScalingTraits {
  bool exists = false;
  bool has_blocks = false;  // a factor covers kPartDepth k, and not all of K
  int line_shift = 0;       // a factor covers 2 to this power of lines, unless it covers the whole tensor
};

constexpr ScalingTraits traits(Scaling kind) {
  switch (kind) {
    case Scaling::tensor:
    case Scaling::row: return {.exists = true};
    case Scaling::block_1x128: return {.exists = true, .has_blocks = true};
    case Scaling::block_128x128: return {.exists = true, .has_blocks = true, .line_shift = 7};
  }
  return {};
}

constexpr std::int64_t factor_rows(Scaling kind, std::int64_t lines) {
  return kind == Scaling::tensor ? 1 : ceil_div(lines, std::int64_t{1} << traits(kind).line_shift);
}

constexpr std::int64_t factor_cols(Scaling kind, std::int64_t k) {
  return traits(kind).has_blocks ? ceil_div<std::int64_t>(k, kPartDepth) : 1;
}

}  // namespace repro::arith
