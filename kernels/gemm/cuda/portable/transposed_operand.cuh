// One operand's way from global memory to a stage of f32 with one line for each k, for any type, strides and
// alignment. Elements move one by one.
#pragma once

#include "kernels/gemm/cuda/common/tiles.hpp"
#include "kernels/gemm/cuda/portable/operand_lines.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {

// Rows past the matrix's end are not written: their sums are never stored.
template <int kRows, int kDepth, int kThreads, bool kIsA>
class TransposedStage : public StageHooks {
 public:
  static constexpr int kPitch = kRows + line_padding_bytes(Family::f32) / 4;

  __device__ __forceinline__ TransposedStage(const OperandLines& lines, std::uint32_t product,
                                             std::int64_t first_row, std::int64_t row_end)
      : lines_(lines),
        tile_(moved_by(lines.matrix_of(product),
                       first_row * lines.operand.row_stride * size_of(lines.operand.dtype))),
        rows_(static_cast<int>(min(row_end - first_row, std::int64_t{kRows}))) {}

  // Starts to fetch k to `end_k`, or kDepth of them; zeros fill the rest.
  __device__ __forceinline__ void start_fetch(std::byte* stage, std::int64_t k, std::int64_t end_k) {
    const auto depth = static_cast<int>(min(end_k - k, std::int64_t{kDepth}));
    const Operand& operand = lines_.operand;
    const bool is_plain = operand.dtype == DType::f32 && depth == kDepth;
    if (is_plain && operand.k_stride == 1) {
      under_way_ = copies_for<true>(stage, k);
    } else if (is_plain && !lines_.k_major) {
      issue<false, 1>(copies_for<false>(stage, k), 0);
    } else if (lines_.k_major) {
      copy_any<true>(stage, k, depth);
    } else {
      copy_any<false>(stage, k, depth);
    }
  }

  // Copies are spread among the products. All at once, they hold up the reads that feed those, and cost a
  // tenth of the speed.
  template <int kSteps>
  __device__ __forceinline__ void continue_fetch(int step) const {
    issue<true, kSteps>(under_way_, step);
  }

  __device__ __forceinline__ void stop_fetching() { under_way_ = {}; }
  [[nodiscard]] __device__ __forceinline__ bool can_repeat() const { return under_way_.source != nullptr; }
  __device__ __forceinline__ void repeat_fetch(int to_target) {
    under_way_.source += kDepth;
    under_way_.target += to_target;
  }

 private:
  static constexpr int kShare = kRows * kDepth / kThreads;
  static_assert(kThreads % kRows == 0 && kRows % (kThreads / 8) == 0);

  // A line holds the rows in such an order that one vector has four of a lane's rows or columns in the
  // fragments. That only moves bits, so the row of two places' sum is the sum of their rows if they share
  // none.
  static __device__ __forceinline__ constexpr int row_at(int place) {
    return kIsA ? place / 32 * 32 + place % 4 * 8 + place / 4 % 8
                : place / 16 * 16 + place / 2 % 2 * 8 + place / 4 % 4 * 2 + place % 2;
  }

  struct Element {
    int place;
    int k;
  };

  // Neighbouring threads take neighbouring elements in memory: runs of 8 k, or of all the rows.
  template <bool kKMajor>
  static __device__ __forceinline__ Element first_element() {
    const unsigned thread = ptx::fresh_thread_index();
    return {static_cast<int>(kKMajor ? thread / 8 : thread % kRows),
            static_cast<int>(kKMajor ? thread % 8 : thread / kRows)};
  }
  template <bool kKMajor>
  static __device__ __forceinline__ constexpr Element to_element(int i) {
    return kKMajor ? Element{i / (kDepth / 8) * (kThreads / 8), i % (kDepth / 8) * 8}
                   : Element{0, i * (kThreads / kRows)};
  }

  // From this thread's first element of a whole stage of f32.
  struct Copies {
    const float* source = nullptr;
    int target = 0;
    int rows_left = 0;
  };

  template <bool kKMajor>
  [[nodiscard]] __device__ __forceinline__ Copies copies_for(std::byte* stage, std::int64_t k) const {
    const Element first = first_element<kKMajor>();
    const Operand& operand = lines_.operand;
    Copies copies{static_cast<const float*>(tile_) + row_at(first.place) * operand.row_stride +
                      (k + first.k) * (kKMajor ? 1 : operand.k_stride),
                  static_cast<int>(ptx::shared_address(stage) + 4 * (first.k * kPitch + first.place)),
                  rows_ - row_at(first.place)};
    ptx::compute_now(copies.target);
    return copies;
  }

  template <bool kKMajor, int kSteps>
  __device__ __forceinline__ void issue(const Copies& copies, int step) const {
    const Operand& operand = lines_.operand;
#pragma unroll
    for (int i = step * kShare / kSteps; i < (step + 1) * kShare / kSteps; ++i) {
      const Element to = to_element<kKMajor>(i);
      const float* source =
          copies.source + row_at(to.place) * operand.row_stride + to.k * (kKMajor ? 1 : operand.k_stride);
      ptx::copy_async_if<4>(row_at(to.place) < copies.rows_left,
                            copies.target + 4 * (to.k * kPitch + to.place), source);
    }
  }

  // Through registers, a few at a time.
  template <bool kKMajor>
  __device__ __forceinline__ void copy_any(std::byte* stage, std::int64_t k, int depth) const {
    constexpr int kBatch = 8;
    static_assert(kShare % kBatch == 0);
    const Operand& operand = lines_.operand;
    const Element first = first_element<kKMajor>();
#pragma unroll 1
    for (int batch = 0; batch < kShare; batch += kBatch) {
      std::uint32_t bits[kBatch];
      const auto element = [&](int i) {
        const Element step = to_element<kKMajor>(batch + i);
        return Element{first.place + step.place, first.k + step.k};
      };
      const auto load_from = [&](const auto* tile) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const int row = row_at(element(i).place);
          bits[i] = row < rows_ && element(i).k < depth
                        ? tile[row * operand.row_stride + (k + element(i).k) * operand.k_stride]
                        : 0;
        }
      };
      const bool narrow = operand.dtype != DType::f32;
      narrow ? load_from(static_cast<const std::uint16_t*>(tile_))
             : load_from(static_cast<const std::uint32_t*>(tile_));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        reinterpret_cast<float*>(stage)[element(i).k * kPitch + element(i).place] =
            narrow ? arith::widen(bits[i], operand.dtype) : __uint_as_float(bits[i]);
      }
    }
  }

  const OperandLines& lines_;
  const void* tile_;
  int rows_;
  Copies under_way_;
};

}  // namespace repro::cuda
