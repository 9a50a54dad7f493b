// From dot products to scores: masking, soft caps, biases and ALiBi.
#pragma once

#include "kernels/attention/cuda/fragments.cuh"
#include "kernels/ptx/words.cuh"

namespace repro::cuda {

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

}  // namespace repro::cuda
