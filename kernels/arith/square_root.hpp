#pragma once

#include "repro/detail/term.hpp"

namespace repro::arith {

// From a FixedPoint's leading bits to the root's, with the last set if any later one is. The square is not
// negative. A rounding boundary of 54 bits squares to 108, so the square's own last bit stands in well for
// all that follow it.
REPRO_HOST_DEVICE detail::Term<64> square_root(const detail::Term<128>& square) {
  const int odd = square.exponent & 1;
  const detail::Uint128 radicand = square.significand >> odd | (square.significand & 1);
  std::uint64_t root = 0;
  for (std::uint64_t bit = std::uint64_t{1} << 63; bit != 0; bit >>= 1) {
    if (detail::Uint128{root | bit} * (root | bit) <= radicand) root |= bit;
  }
  const bool inexact = detail::Uint128{root} * root != radicand;
  return {root | (inexact ? 1 : 0), (square.exponent + odd) / 2, false, square.specials};
}

}  // namespace repro::arith
