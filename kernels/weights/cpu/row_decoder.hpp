#pragma once

#include "kernels/cpu/slab.hpp"
#include "kernels/weights/layout.hpp"

namespace repro::cpu {

// Gives what weights::decoded does, for a stretch of one row at a time.
class RowDecoder {
 public:
  RowDecoder(const weights::Packed& weights, Target target)
      : weights_(weights), lines_(kernels_for<LineKernels<float>>(target)) {}

  // The weights from `k` on. Both k and the line's count are multiples of the format's block, or of 16 if it
  // is not GGUF's.
  void decode(std::int64_t matrix, std::int64_t row, std::int64_t k, const Line<void>& out) const;

 private:
  template <WeightFormat kFormat>
  void decode_blocks(const std::byte* tiles, int row, int count, float* values) const;
  void decode_tile(std::int64_t matrix, std::int64_t row, std::int64_t tile, DType dtype,
                   float* values) const;

  const weights::Packed& weights_;
  const LineKernels<float>& lines_;
};

}  // namespace repro::cpu
