// The order in which blocks take a GEMM's tiles and parts.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/gemm_plan.hpp"
#include "kernels/problem.hpp"

namespace repro::cuda {

// One part of one cluster's tiles.
struct Work {
  std::uint32_t down;
  std::uint32_t across;
  std::uint32_t part;
};

// Work sweeps a band of rows from side to side and the next band back, so that the tiles in flight share
// operands in L2. Index is wide enough for twice K.
template <class Index>
class Schedule {
 public:
  Schedule() = default;
  Schedule(const GemmProblem& problem, const GemmPlan& plan)
      : k_(static_cast<Index>(problem.k)),
        leaf_length_(static_cast<Index>(problem.leaves.length)),
        leaves_(static_cast<Index>(problem.leaves.count)),
        leaves_per_part_(static_cast<Index>(plan.leaves_per_part)),
        across_(arith::ceil_div(problem.out.cols, std::int64_t{plan.width} * plan.cluster_across)),
        parts_(plan.parts) {
    const std::uint32_t down = arith::ceil_div(problem.out.rows, std::int64_t{plan.rows} * plan.cluster_down);
    const std::uint32_t height = std::min<std::uint32_t>(kBandHeight, down);
    total_ = down * across_ * plan.parts;
    last_band_ = (down - 1) / height;
    band_tiles_ = Divisor(height * across_);
    height_ = Divisor(height);
    last_height_ = Divisor(down - last_band_ * height);
  }

  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t total() const { return total_; }

  [[nodiscard]] REPRO_HOST_DEVICE Work work(std::uint32_t index) const {
    const std::uint32_t tile = parts_.quotient(index);
    const std::uint32_t band = band_tiles_.quotient(tile);
    const std::uint32_t in_band = tile - band * band_tiles_.value();
    const Divisor height = band == last_band_ ? last_height_ : height_;
    const std::uint32_t column = height.quotient(in_band);
    return {band * height_.value() + in_band - column * height.value(),
            band % 2 == 0 ? column : across_ - 1 - column, index - tile * parts_.value()};
  }

  [[nodiscard]] REPRO_HOST_DEVICE Index first_leaf(std::uint32_t part) const {
    const Index leaf = part * leaves_per_part_;
    return leaf < leaves_ ? leaf : leaves_;
  }

  [[nodiscard]] REPRO_HOST_DEVICE Index first_k(Index leaf) const {
    return leaf < leaves_ ? leaf * leaf_length_ : k_;
  }
  [[nodiscard]] REPRO_HOST_DEVICE Index leaf_length() const { return leaf_length_; }

 private:
  Index k_ = 0;
  Index leaf_length_ = 0;
  Index leaves_ = 0;
  Index leaves_per_part_ = 0;
  std::uint32_t across_ = 0;
  std::uint32_t total_ = 0;
  std::uint32_t last_band_ = 0;
  Divisor parts_;
  Divisor band_tiles_;
  Divisor height_;
  Divisor last_height_;
};

}  // namespace repro::cuda
