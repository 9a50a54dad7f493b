// The four warps of a decoding block that multiply.
#pragma once

#include "kernels/attention/cuda/decoding/fold.cuh"
#include "kernels/attention/cuda/products.cuh"
#include "kernels/attention/cuda/scores.cuh"

namespace repro::cuda::decoding {

// The online softmax of four warps that share out a step's keys. A lane has the two heads from 2 *
// quad_lane() on.
template <DType kType, int kStep>
class SharedSoftmax {
  static constexpr int kWarpKeys = kStep / kWarps;
  using Rules = arith::AttentionRules<float>;

 public:
  // From the warp's scores to all of the step's weights, in which the lane has head lane / 4.
  __device__ __forceinline__ void step(DecodingShared<kStep>& shared, const float (&scores)[kWarpKeys / 4],
                                       float to_exponent, std::uint32_t (&weights)[kStep / 8],
                                       float (&rescales)[2]) {
    const auto warp = static_cast<int>(threadIdx.x / 32 % kWarps);
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      float greatest = scores[which];
#pragma unroll
      for (int i = 2 + which; i < kWarpKeys / 4; i += 2) greatest = fmaxf(greatest, scores[i]);
#pragma unroll
      for (int bit = 4; bit < 32; bit *= 2)
        greatest = fmaxf(greatest, __shfl_xor_sync(kWholeWarp, greatest, bit));
      if (lane_index() < 4) shared.greatest[2 * quad_lane() + which][warp] = greatest;
    }
    ptx::meet_at(1, 32 * kWarps);
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const auto four = reinterpret_cast<const float4&>(shared.greatest[2 * quad_lane() + which]);
      const float top =
          Rules::raised(maximum[which], fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w)) * to_exponent);
      rescales[which] = Rules::power_of_two(maximum[which] - top);
      maximum[which] = top;
#pragma unroll
      for (int i = which; i < kWarpKeys / 4; i += 2) {
        const bool huge = fabsf(top) >= arith::kHugeExponent;
        const float power = power_on_grid(huge ? scores[i] * to_exponent - top : scores[i],
                                          huge ? 1 : to_exponent, arith::kWeightGrid - (huge ? 0 : top));
        shared.weights[2 * quad_lane() + which][warp * kWarpKeys + i / 2 * 8 + lane_index() / 4] =
            arith::narrow(power, kType);
      }
    }
    ptx::meet_at(1, 32 * kWarps);
#pragma unroll
    for (int first = 0; first < kStep; first += 32) {
      ptx::load_matrices(
          reinterpret_cast<std::uint32_t(&)[4]>(weights[first / 8]),
          ptx::shared_address(&shared.weights[lane_index() % 8][lane_index() / 8 * 8]) + 2 * first, false);
    }
  }

  __device__ __forceinline__ void add_up(const std::uint32_t (&weights)[kStep / 8],
                                         const float (&rescales)[2]) {
    const float even = __shfl_sync(kWholeWarp, rescales[0], lane_index() / 8);
    const float odd = __shfl_sync(kWholeWarp, rescales[1], lane_index() / 8);
    partial_ *= lane_index() / 4 % 2 == 0 ? even : odd;
#pragma unroll
    for (const std::uint32_t pair : weights)
      partial_ += unpack_pair<kType>(pair).x + unpack_pair<kType>(pair).y;
  }

  [[nodiscard]] __device__ __forceinline__ float denominator(int which) const {
    return __shfl_sync(kWholeWarp, sum_over_quad(partial_), 8 * quad_lane() + 4 * which);
  }

  float maximum[2] = {Rules::kLowest, Rules::kLowest};

 private:
  float partial_ = 0;
};

template <DType kType, int kStep>
__device__ __forceinline__ void multiply_steps(const DecodingParams& params, const DecodedQuery& decoded,
                                               const Run& run, int parts, Slots<kStep>& slots) {
  constexpr int kWarpKeys = kStep / kWarps;
  constexpr int kWidest = 16384 / kStep;
  constexpr int kColumnTiles = kWidest / 16 / kWarps;
  const AttentionProblem& problem = params.problem;
  const Sequence& sequence = decoded.sequence;
  const int warp = warp_index() - kWarps;
  const int lane = lane_index();

  std::uint32_t query[kWidest / 8];
  const auto* query_pairs = reinterpret_cast<const std::uint32_t*>(
      line_of(problem.queries, sequence.query_batch, sequence.first_query + decoded.query,
              decoded.first_head + min(lane / 4, params.heads - 1)));
#pragma unroll
  for (int piece = 0; piece < kWidest / 8; ++piece) {
    query[piece] = 8 * piece < problem.key_width ? query_pairs[4 * piece + quad_lane()] : 0;
  }

  const auto column_of_sum = [&](int tile, int i) {
    return 16 * (tile * kWarps + warp) + lane / 4 + i / 2 * 8;
  };
  SharedSoftmax<kType, kStep> softmax;
  Total totals[2];
  float sums[kColumnTiles][4] = {};
  float total_sums[kColumnTiles][4] = {};
  const int first_segment = arith::segment_of(run.first_rank + sequence.first_place);

  StepWalk<kStep> walk(decoded, run, parts);
  while (!walk.is_done()) {
    slots.wait_until_full();
    float dots[kWarpKeys / 4] = {};
#pragma unroll
    for (int piece = 0; piece < kWidest / 8; piece += 2) {
      if (piece % kChunkPieces == 0 && 8 * piece >= problem.key_width) break;
#pragma unroll
      for (int tile = 0; tile < kWarpKeys / 16; ++tile) {
        std::uint32_t a[4];
        load_down(a, slots.tile(), warp * kWarpKeys + 16 * tile, piece, false);
        ptx::mma<kType>(dots + 4 * tile, a, query[piece], query[piece + 1]);
      }
    }
    const auto line_of_dot = [&](int i) { return warp * kWarpKeys + i / 2 * 8 + lane / 4; };
    if (run.adjusts) [[unlikely]] {
      in_turns<2>(
          [&](int which, int first) {
            const int line = line_of_dot(first);
            const ScoreAdjuster<float> adjuster(
                params, sequence, decoded.query,
                decoded.first_head + min(2 * quad_lane() + which, params.heads - 1));
            dots[which] = adjuster.biased(problem, ScoreAdjuster<float>::capped(problem.factors, dots[which]),
                                          slots.keys()[line], walk.rank + line);
          },
          dots);
    }
    slots.mark_empty();
#pragma unroll
    for (int i = 0; i < kWarpKeys / 4; ++i) {
      const int rank = walk.rank + line_of_dot(i);
      if (rank < run.first_rank || rank >= run.end_rank) dots[i] = -INFINITY;
    }
    std::uint32_t weights[kStep / 8];
    float factors[2];
    softmax.step(slots.shared, dots, static_cast<float>(problem.factors.to_exponent), weights, factors);
#pragma unroll
    for (int i = 0; i < 4 * kColumnTiles; ++i) sums[i / 4][i % 4] *= factors[i % 2];
    slots.wait_until_full();
#pragma unroll
    for (int line = 0; line < kStep; line += 16) {
#pragma unroll
      for (int tile = 0; tile < kColumnTiles; ++tile) {
        // Past the values' last chunk it takes that one again, and is never stored.
        std::uint32_t a[4];
        load_across(a,
                    LineTile<kStep>{slots.tile().start + min(tile, (problem.value_width - 1) / 64) *
                                                             LineTile<kStep>::kChunkStride},
                    line, 2 * warp, true);
        ptx::mma<kType>(sums[tile], a, weights[line / 8], weights[line / 8 + 1]);
      }
    }
    slots.mark_empty();
    softmax.add_up(weights, factors);

    const int segment = walk.segment() - first_segment;
    if (!walk.advance(parts)) continue;

#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const float maximum = softmax.maximum[which];
      const float denominator = softmax.denominator(which);
      const Total::Factors folding = totals[which].join(maximum, denominator);
      const int head = 2 * quad_lane() + which;
      float* partial =
          parts > 1 && head < params.heads ? partial_of(params, decoded.first_row + head, segment) : nullptr;
      if (partial != nullptr && warp == 0 && lane < 4) {
        partial[problem.value_width] = maximum;
        partial[problem.value_width + 1] = denominator;
      }
#pragma unroll
      for (int tile = 0; tile < kColumnTiles; ++tile) {
#pragma unroll
        for (int i = which; i < 4; i += 2) {
          if (partial != nullptr && column_of_sum(tile, i) < problem.value_width)
            partial[column_of_sum(tile, i)] = sums[tile][i];
          total_sums[tile][i] = folding.fold(total_sums[tile][i], sums[tile][i]);
          sums[tile][i] = 0;
        }
      }
    }
    softmax = {};
  }
  if (parts > 1) return;

#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const int head = 2 * quad_lane() + which;
    if (head >= params.heads) continue;
    const auto store =
        finish_row(problem, decoded, decoded.first_head + head, totals[which], warp == 0 && lane < 4);
#pragma unroll
    for (int tile = 0; tile < kColumnTiles; ++tile) {
#pragma unroll
      for (int i = which; i < 4; i += 2) {
        if (column_of_sum(tile, i) < problem.value_width) store(column_of_sum(tile, i), total_sums[tile][i]);
      }
    }
  }
}

}  // namespace repro::cuda::decoding
