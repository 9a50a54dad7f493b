#pragma once

#include <bit>
#include <cstdint>

#include "kernels/arith/host_device.hpp"

namespace repro::cuda {

// Divides numbers below 2^31 by one multiplication. A GPU's own division takes about a hundred cycles, and a
// block's first load waits for three of them.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(std::uint32_t value)
      : value_(value),
        shift_(31 + std::bit_width(value - 1)),
        multiplier_(
            static_cast<std::uint32_t>(arith::ceil_div<std::uint64_t>(std::uint64_t{1} << shift_, value))) {}

  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t value() const { return value_; }
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t quotient(std::uint32_t number) const {
    return static_cast<std::uint32_t>(std::uint64_t{number} * multiplier_ >> shift_);
  }

 private:
  std::uint32_t value_ = 0;
  std::uint32_t shift_ = 0;
  std::uint32_t multiplier_ = 0;
};

}  // namespace repro::cuda
