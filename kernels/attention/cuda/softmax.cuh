// The online softmax on a tensor core's fragments, and the store of its results.
//
// Four neighbouring lanes share two rows. Of every eight columns, each lane holds two in each row.
#pragma once

#include "kernels/attention/cuda/lines.cuh"
#include "kernels/ptx/words.cuh"

namespace repro::cuda {

__device__ __forceinline__ int quad_lane() { return static_cast<int>(threadIdx.x % 4); }

// By the tree.
template <class Number>
__device__ __forceinline__ Number sum_over_quad(Number value) {
  value += __shfl_xor_sync(kWholeWarp, value, 1);
  return value + __shfl_xor_sync(kWholeWarp, value, 2);
}

__device__ __forceinline__ constexpr int row_of(int element) { return element / 2 % 2; }

// Without the lane's own 2 * quad_lane().
__device__ __forceinline__ constexpr int column_of(int element) { return element / 4 * 8 + element % 2; }

// What the second product takes for kCount scores: pairs of 16-bit floats, or the working type.
template <DType kType, int kCount>
using Weights = std::conditional_t<arith::is_half(kType), std::uint32_t[kCount / 2], RealOf<kType>[kCount]>;

// Rounds them to the type of the second product.
template <DType kType, int kCount>
__device__ __forceinline__ void round_weights(const RealOf<kType> (&values)[kCount],
                                              Weights<kType, kCount>& weights) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (!arith::is_half(kType)) {
      weights[i] = values[i];
    } else if (i % 2 == 0) {
      weights[i / 2] = pack_pair<kType>(values[i], values[i + 1]);
    }
  }
}

// It becomes a weight once it is rounded. The offset is the grid's constant, less the maximum.
__device__ __forceinline__ float power_on_grid(float score, float factor, float offset) {
  return ptx::rough_exp2(fmaf(score, factor, offset) - arith::kWeightGrid);
}

// One segment's maxima, and this lane's partial denominators.
template <DType kType>
struct OnlineSoftmax {
  using Real = RealOf<kType>;
  using Rules = arith::AttentionRules<Real>;

  __device__ __forceinline__ OnlineSoftmax() {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      maximum[row] = Rules::kLowest;
      denominator[row] = 0;
    }
  }

  // Takes a step. The caller must multiply its sums by `rescales` before it adds the weighted values.
  template <int kCount>
  __device__ __forceinline__ void step(Real (&scores)[kCount], Real to_exponent,
                                       Weights<kType, kCount>& weights, Real (&rescales)[2]) {
    exponentiate(scores, to_exponent, rescales);
    round_weights<kType>(scores, weights);
#pragma unroll
    for (int row = 0; row < 2; ++row) denominator[row] *= rescales[row];
    add_up<kCount>(weights);
  }

  template <int kCount>
  __device__ __forceinline__ void exponentiate(Real (&scores)[kCount], Real to_exponent,
                                               Real (&rescales)[2]) {
    Real greatest[4];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      Real& chain = greatest[i % 4];
      chain = i < 4 ? scores[i] : fmax(chain, scores[i]);
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      Real top = fmax(greatest[2 * row], greatest[2 * row + 1]);
      top = fmax(top, __shfl_xor_sync(kWholeWarp, top, 1));
      top = fmax(top, __shfl_xor_sync(kWholeWarp, top, 2));
      const Real raised = Rules::raised(maximum[row], top * to_exponent);
      rescales[row] = Rules::power_of_two(maximum[row] - raised);
      maximum[row] = raised;
    }
    if constexpr (arith::is_half(kType)) {
      exponentiate_on_grid(scores, to_exponent);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) scores[i] = Rules::exp2(scores[i] * to_exponent - maximum[row_of(i)]);
    }
  }

  template <int kCount>
  __device__ __forceinline__ void add_up(const Weights<kType, kCount>& weights) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      if constexpr (arith::is_half(kType)) {
        const float2 pair = unpack_pair<kType>(weights[i / 2]);
        denominator[row_of(i)] += pair.x + pair.y;
      } else {
        denominator[row_of(i)] += weights[i] + weights[i + 1];
      }
    }
  }

  Real maximum[2];
  Real denominator[2];

 private:
  template <int kCount>
  __device__ __forceinline__ void exponentiate_on_grid(float (&scores)[kCount], float to_exponent) {
    float factor[2];
    float offset[2];
    bool any_huge = false;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const bool huge = fabsf(maximum[row]) >= arith::kHugeExponent;
      factor[row] = huge ? 1 : to_exponent;
      offset[row] = arith::kWeightGrid - (huge ? 0 : maximum[row]);
      any_huge |= huge;
    }
    if (__any_sync(kWholeWarp, any_huge)) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const float top = maximum[row_of(i)];
        if (fabsf(top) >= arith::kHugeExponent) scores[i] = scores[i] * to_exponent - top;
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      scores[i] = power_on_grid(scores[i], factor[row_of(i)], offset[row_of(i)]);
  }
};

// The columns of a step that each of a lane's two rows sees.
struct VisibleColumns {
  [[nodiscard]] __device__ __forceinline__ bool sees(int row, int column) const {
    return column >= first[row] && column < end[row];
  }

  [[nodiscard]] __device__ __forceinline__ VisibleColumns from(int start) const {
    return {{first[0] - start, first[1] - start}, {end[0] - start, end[1] - start}};
  }

  // Gives minus infinity to the others.
  template <class Real, int kCount>
  __device__ __forceinline__ void hide_others(Real (&scores)[kCount]) const {
    if (__all_sync(kWholeWarp, max(first[0], first[1]) <= 0 && min(end[0], end[1]) >= 2 * kCount)) return;
    const VisibleColumns own = from(2 * quad_lane());
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!own.sees(row_of(i), column_of(i))) scores[i] = -INFINITY;
    }
  }

  int first[2];
  int end[2];
};

// In ranks. A row outside the run is never stored, so it sees whatever saves masking.
__device__ __forceinline__ VisibleColumns find_visible(const AttentionParams& params, const TokenTile& tile,
                                                       const Run& run, int first_row) {
  VisibleColumns visible{{-128, -128}, {kMaxAttentionLength, kMaxAttentionLength}};
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const TileRow at(params.grid, tile, first_row + 8 * row);
    if (!run.holds(at.query)) continue;
    const VisibleRanks ranks = arith::visible_ranks(params.problem, tile.sequence, at.query,
                                                    unmasked_keys(params, tile.sequence, at.query, at.head));
    visible.first[row] = ranks.first;
    visible.end[row] = ranks.end;
  }
  return visible;
}

// Turns one row's dot products into its scores.
template <class Real>
class ScoreAdjuster {
 public:
  // One that reads no memory.
  ScoreAdjuster() = default;
  __device__ __forceinline__ ScoreAdjuster(const AttentionParams& params, const Sequence& sequence, int query,
                                           int head) {
    const AttentionProblem& problem = params.problem;
    const Unmasked unmasked = unmasked_keys(params, sequence, query, head);
    if (unmasked.is_biased)
      bias_ = line_of(problem.bias, sequence.query_batch, sequence.first_query + query, head);
    shift_ = unmasked.bias_shift();
    own_rank_ = arith::visible_ranks(problem, sequence, query, unmasked).own;
    if (problem.alibi_slopes.data != nullptr) {
      slope_ =
          arith::load_real<Real>(problem.alibi_slopes, head) * static_cast<Real>(problem.factors.per_unit);
    }
  }

  __device__ __forceinline__ static Real capped(const ScoreFactors& factors, Real dot) {
    const Real score = dot * static_cast<Real>(factors.first);
    return factors.capped ? arith::AttentionRules<Real>::tanh(score) : score;
  }

  // The key is -1 if there is none.
  [[nodiscard]] __device__ __forceinline__ Real biased(const AttentionProblem& problem, Real score, int key,
                                                       int rank) const {
    return sloped(with_bias(problem, score, key), rank);
  }

  // It has no branch, so that several can wait for their loads at once.
  [[nodiscard]] __device__ __forceinline__ Real with_bias(const AttentionProblem& problem, Real score,
                                                          int key) const {
    const bool exists = bias_ != nullptr && key >= 0;
    const DType dtype = problem.bias.dtype;
    const std::int64_t index = key * problem.bias.element_stride;
    Real bias = 0;
    if constexpr (sizeof(Real) == 8) {
      if (exists) bias = arith::load_real<Real>(bias_, dtype, index);
    } else {
      std::uint32_t word = 0;
      ptx::load_words_if<2>(exists && dtype != DType::f32, bias_ + 2 * index, &word);
      ptx::load_words_if<4>(exists && dtype == DType::f32, bias_ + 4 * index, &word);
      bias = dtype == DType::f16 ? ptx::f16_to_f32(word)
                                 : __uint_as_float(word << (dtype == DType::bf16 ? 16 : 0));
    }
    return exists ? fma(bias - shift_, static_cast<Real>(problem.factors.per_unit), score) : score;
  }

  [[nodiscard]] __device__ __forceinline__ Real sloped(Real score, int rank) const {
    return fma(-slope_, static_cast<Real>(abs(rank - own_rank_)), score);
  }

 private:
  const char* bias_ = nullptr;
  float shift_ = 0;
  Real slope_ = 0;
  int own_rank_ = 0;
};

// Calls change(index, first) for every element. It is element first + index, but lies at `index` by then: the
// arrays turn by kBatch at a time, which keeps them in registers with few copies of the code.
template <int kBatch = 8, int kCount, class Change, class... Element>
__device__ __forceinline__ void in_turns(const Change& change, Element (&... arrays)[kCount]) {
  const auto turn = [](auto& array) {
    std::remove_reference_t<decltype(array[0])> front[kBatch];
#pragma unroll
    for (int i = 0; i < kCount + kBatch; ++i) {
      if (i < kBatch) {
        front[i] = array[i];
      } else {
        array[i - kBatch] = i < kCount ? array[i % kCount] : front[i % kBatch];
      }
    }
  };
#pragma unroll 1
  for (int first = 0; first < kCount; first += kBatch) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) change(i, first);
    (turn(arrays), ...);
  }
}

// The same for a fragment. Its second argument is the element's column.
template <int kBatch = 8, class Change, class... Array>
__device__ __forceinline__ void for_each_element(const Change& change, Array&... arrays) {
  in_turns<kBatch>([&](int i, int first) { change(i, 2 * first + column_of(i) + 2 * quad_lane()); },
                   arrays...);
}

// For a step that starts at `first_rank`. key_of(column) is -1 where the run sees no key.
template <class Real, int kCount>
__device__ __forceinline__ void adjust_scores(const AttentionParams& params, const TokenTile& tile,
                                              const Run& run, int first_row, int first_rank,
                                              const auto& key_of, Real (&scores)[kCount]) {
  const AttentionProblem& problem = params.problem;
  const auto first_factor = static_cast<Real>(problem.factors.first);
  if (problem.factors.capped) {
    in_turns<16>(
        [&](int i, int /*first*/) {
          scores[i] = arith::AttentionRules<Real>::tanh(scores[i] * first_factor);
        },
        scores);
  } else if (first_factor != 1) {
    in_turns<kCount>([&](int i, int /*first*/) { scores[i] *= first_factor; }, scores);
  }
  if (problem.bias.data == nullptr && problem.alibi_slopes.data == nullptr) return;
  ScoreAdjuster<Real> rows[2];
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const TileRow at(params.grid, tile, first_row + 8 * row);
    if (run.holds(at.query)) rows[row] = ScoreAdjuster<Real>(params, tile.sequence, at.query, at.head);
  }
  if (problem.bias.data != nullptr) {
    for_each_element<16>(
        [&](int i, int column) { scores[i] = rows[row_of(i)].with_bias(problem, scores[i], key_of(column)); },
        scores);
  }
  if (problem.alibi_slopes.data == nullptr) return;
  for_each_element<kCount>(
      [&](int i, int column) { scores[i] = rows[row_of(i)].sloped(scores[i], first_rank + column); }, scores);
}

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

template <class Real, int kCount>
__device__ __forceinline__ void rescale(Real (&sums)[kCount], const Real (&factors)[2]) {
  if (__all_sync(kWholeWarp, factors[0] == 1 && factors[1] == 1)) return;
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] *= factors[row_of(i)];
}

}  // namespace repro::cuda
