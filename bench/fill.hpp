#pragma once

#include "src/support/buffer.hpp"
#include "src/support/random_values.hpp"

namespace repro::bench {

struct Filling {
  DType dtype;
  std::uint64_t seed;
  support::Values values = support::Values::normal;
  bool negated = false;

  auto operator<=>(const Filling&) const = default;
};

// Fills `bytes` of the buffer from `offset` on with copies of `run`, the last of which may be cut short.
void repeat_into(support::Buffer& buffer, std::size_t offset, std::size_t bytes,
                 std::span<const std::byte> run);

// Fills `bytes` of the buffer from `offset` on.
void fill(support::Buffer& buffer, std::size_t offset, std::size_t bytes, const Filling& filling);

inline void fill(support::Buffer& buffer, const Filling& filling) { fill(buffer, 0, buffer.size(), filling); }

}  // namespace repro::bench
