// A long double takes 16 bytes. On x86 the last 6 are arbitrary padding; elsewhere they hold the exponent.
#pragma once

#include <algorithm>
#include <span>

#include "src/compare/number_formats.hpp"
#include "src/compare/tensor.hpp"

namespace repro::compare {

inline constexpr std::size_t kLongDoubleBytes = 16;

// Files do not say which of the two they hold. The elements are taken for x86's if all are valid there,
// unless all are also IEEE quadruples of ordinary size, which arbitrary padding rarely makes them.
inline bool has_padding(ElementStream& long_doubles) {
  constexpr int kExponentMask = 0x7FFF;
  constexpr int kBias = 0x3FFF;
  constexpr int kOrdinaryExponents = 128;
  bool all_ordinary = true;
  for (auto piece = long_doubles.next(); !piece.empty(); piece = long_doubles.next()) {
    for (std::size_t at = 0; at < piece.size(); at += kLongDoubleBytes) {
      const auto low = load<std::uint64_t>(&piece[at], 0);
      const auto high = load<std::uint64_t>(&piece[at], 1);
      if (((high & kExponentMask) != 0) != (low >> 63 != 0)) return false;
      const int exponent = static_cast<int>(high >> 48) & kExponentMask;
      const bool is_zero_or_special = low == 0 && high << 17 == 0 && exponent % kExponentMask == 0;
      all_ordinary &= is_zero_or_special || std::abs(exponent - kBias) <= kOrdinaryExponents;
    }
  }
  return !all_ordinary;
}

inline void clear_padding(std::span<std::byte> long_doubles) {
  constexpr std::size_t kValueBytes = 10;
  for (std::size_t at = 0; at < long_doubles.size(); at += kLongDoubleBytes)
    std::ranges::fill(long_doubles.subspan(at + kValueBytes, kLongDoubleBytes - kValueBytes), std::byte{0});
}

}  // namespace repro::compare
