#pragma once

#include "src/support/buffer.hpp"
#include "src/support/random_values.hpp"

namespace repro::bench {

struct Filling {
  DType dtype;
  std::uint64_t seed;
  support::Values values = support::Values::normal;
  bool negated = false;
  bool outliers = false;  // one value in a hundred is a hundred times larger

  auto operator<=>(const Filling&) const = default;
};

// Fills `bytes` of the buffer from `offset` on with copies of `run`, the last of which may be cut short.
void repeat_into(support::Buffer& buffer, std::size_t offset, std::size_t bytes,
                 std::span<const std::byte> run);

// Fills `bytes` of the buffer from `offset` on.
void fill(support::Buffer& buffer, std::size_t offset, std::size_t bytes, const Filling& filling);

// Fills each line of `bytes` with two equal or opposite halves, so that a dot of one kind with the other is
// zero.
void fill_halves(support::Buffer& buffer, std::size_t bytes, Filling filling, bool opposite);

inline void fill(support::Buffer& buffer, const Filling& filling) { fill(buffer, 0, buffer.size(), filling); }

}  // namespace repro::bench
