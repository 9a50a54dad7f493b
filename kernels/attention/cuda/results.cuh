// Folding a tile's segments, and storing its rows.
#pragma once

#include "kernels/attention/cuda/fragments.cuh"

namespace repro::cuda {

// Stores fma(sum, factor, +0) for a lane's two rows, from `first_column` on. A row whose index is kNoRow is
// skipped. kType is the type that can be stored 16 bytes at a time.
inline constexpr std::int64_t kNoRow = INT64_MIN;

template <DType kType, class Real, int kCount>
__device__ __forceinline__ void store_rows(const StridedHeads<void>& view, int width, int first_column,
                                           const std::int64_t (&rows)[2], const Real (&factors)[2],
                                           Real (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] = fma(sums[i], factors[row_of(i)], Real{0});
  if constexpr (arith::is_half(kType)) {
    if (view.dtype == kType && has_aligned_heads(view, width)) {
#pragma unroll
      for (int first = 0; first < kCount; first += 16) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          // The four lanes trade their pairs, until each has eight neighbouring columns.
          std::uint32_t pairs[4];
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            pairs[i] = pack_pair<kType>(sums[first + 4 * i + 2 * row], sums[first + 4 * i + 2 * row + 1]);
          }
#pragma unroll
          for (int bit = 1; bit <= 2; bit *= 2) {
            const bool is_high = (quad_lane() & bit) != 0;
#pragma unroll
            for (int low = 0; low <= 3 - bit; low += 3 - bit) {
              const std::uint32_t got =
                  __shfl_xor_sync(kWholeWarp, is_high ? pairs[low] : pairs[low + bit], bit);
              pairs[low] = is_high ? got : pairs[low];
              pairs[low + bit] = is_high ? pairs[low + bit] : got;
            }
          }
          const int column = first_column + 2 * first + 8 * quad_lane();
          if (rows[row] != kNoRow && column < width) {
            *reinterpret_cast<uint4*>(static_cast<std::uint16_t*>(view.data) + rows[row] + column) = {
                pairs[0], pairs[1], pairs[2], pairs[3]};
          }
        }
      }
      return;
    }
  }
  for_each_element(
      [&](int i, int column) {
        if (rows[row_of(i)] == kNoRow || first_column + column >= width) return;
        arith::store_real(view.data, view.dtype,
                          rows[row_of(i)] + (first_column + column) * view.element_stride, sums[i]);
      },
      sums);
}

// The segments that a lane's two rows have finished. Their sums lie in `Stash`, since registers are scarce.
template <class Real, int kCount, class Stash>
class Totals {
 public:
  using Total = typename arith::AttentionRules<Real>::Total;

  // Leaves the new totals in `sums`.
  template <class Softmax>
  __device__ __forceinline__ void fold(const Softmax& segment, Stash& stash, Real (&sums)[kCount]) {
    const typename Total::Factors factors[2] = {
        rows_[0].join(segment.maximum[0], sum_over_quad(segment.denominator[0])),
        rows_[1].join(segment.maximum[1], sum_over_quad(segment.denominator[1]))};
    if (!is_stashed_) return;
    // Loads from local memory must go together, or each would wait for the one before.
    constexpr int kBatch = kCount % 32 == 0 ? 32 : 16;
#pragma unroll
    for (int first = 0; first < kCount; first += kBatch) {
      Real stashed[kBatch / 4][4];
#pragma unroll
      for (int i = 0; i < kBatch; i += 4) stash.get(first + i, stashed[i / 4]);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        sums[first + i] = factors[row_of(i)].fold(stashed[i / 4][i % 4], sums[first + i]);
    }
  }

  // Puts the totals away, and starts the sums of the next segment.
  __device__ __forceinline__ void put_away(Stash& stash, Real (&sums)[kCount]) {
#pragma unroll
    for (int first = 0; first < kCount; first += 4) stash.put(first, sums + first);
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = 0;
    is_stashed_ = true;
  }

  // Stores the rows that the run holds. It tells which have a NaN that may come from a key that they do not
  // see: its weight is 0, but 0 times NaN or infinity is NaN.
  template <DType kType>
  __device__ __forceinline__ void finish(const AttentionParams& params, const TokenTile& tile, const Run& run,
                                         int first_row, int first_column, Real (&sums)[kCount],
                                         bool (&in_doubt)[2]) {
    const AttentionProblem& problem = params.problem;
    // A NaN among the sums makes these NaN. So does an infinity, which only costs time.
    Real zeros[4] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) zeros[i % 4] = fma(sums[i], Real{0}, zeros[i % 4]);
    std::int64_t indices[2];
    Real factors[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const TileRow at(params.grid, tile, first_row + 8 * row);
      const bool held = run.holds(at.query);
      const unsigned lanes_with_nan = __ballot_sync(kWholeWarp, isnan(zeros[2 * row] + zeros[2 * row + 1]));
      in_doubt[row] =
          held && !isnan(rows_[row].denominator) && (lanes_with_nan >> (lane_index() & ~3) & 15) != 0;
      if (problem.sinks.data != nullptr) {
        const Real shrink = rows_[row].join_sink(arith::load_real<Real>(problem.sinks, at.head));
#pragma unroll
        for (int i = 0; i < kCount; ++i) sums[i] *= row_of(i) == row ? shrink : 1;
      }
      factors[row] = rows_[row].output_factor(problem.factors);
      indices[row] = held ? at.index(problem.out, tile.sequence) : kNoRow;
      if (problem.logsumexp.data != nullptr && held && quad_lane() == 0) {
        arith::store_real(problem.logsumexp.data, problem.logsumexp.dtype,
                          at.index(problem.logsumexp, tile.sequence), rows_[row].logsumexp());
      }
    }
    store_rows<kType>(problem.out, problem.value_width, first_column, indices, factors, sums);
  }

 private:
  Total rows_[2];
  bool is_stashed_ = false;
};

// An index that the compiler cannot know keeps its array out of registers.
__device__ __forceinline__ int hidden(int index) {
  ptx::compute_now(index);
  return index;
}

// In the thread's local memory.
template <class Real, int kCount>
class LocalStash {
 public:
  __device__ __forceinline__ void put(int first, const Real* values) {
    fours_[hidden(first / 4)] = {values[0], values[1], values[2], values[3]};
  }
  __device__ __forceinline__ void get(int first, Real (&values)[4]) const {
    const Four four = fours_[hidden(first / 4)];
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = four.at[i];
  }

 private:
  struct alignas(16) Four {
    Real at[4];
  };

  Four fours_[kCount / 4];
};

}  // namespace repro::cuda
