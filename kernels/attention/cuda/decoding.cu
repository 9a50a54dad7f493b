// Ordered attention for one query and up to eight heads that share its keys. A block streams some of its
// segments through shared memory.
//
// The keys are the tensor cores' rows here, and the heads their columns, which changes no bit. The warps
// share out the keys for the scores, and the values' columns for the sums.
#include <algorithm>

#include "kernels/attention/cuda/products.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {
namespace {

constexpr int kHeads = 8;
constexpr int kWarps = 4;
constexpr int kMostSlots = 7;

using Total = arith::AttentionRules<float>::Total;

struct DecodingParams : AttentionParams {
  int heads;
  int segments;  // that each row has room for among the partial results
  int slots;     // for tiles, which are by turns of keys and of values
  int slot_bytes;
};

template <int kStep>
struct DecodingShared {
  // The padding spreads a quad's rows over the banks.
  float scores[kHeads][kStep + 8];
  int keys[kMostSlots][kStep];
};

// The steps of every `splits`-th segment, as ranks.
template <int kStep>
class StepWalk {
 public:
  __device__ __forceinline__ StepWalk(const DecodedQuery& decoded, const Run& run)
      : rank(step_start(decoded.sequence, run.first_rank, kStep)),
        first_place_(decoded.sequence.first_place),
        end_(run.first_rank < run.end_rank ? run.end_rank : INT_MIN) {
    skip_segments(decoded.split);
  }

  [[nodiscard]] __device__ __forceinline__ bool is_done() const { return rank >= end_; }
  [[nodiscard]] __device__ __forceinline__ int segment() const {
    return arith::segment_of(rank + first_place_);
  }

  // Returns whether it has left a segment.
  __device__ __forceinline__ bool advance(int splits) {
    rank += kStep;
    if (!arith::starts_segment(rank + first_place_)) return is_done();
    skip_segments(splits - 1);
    return true;
  }

  int rank;

 private:
  __device__ __forceinline__ void skip_segments(int count) {
    if (count > 0) rank = arith::segment_start(segment() + count) - first_place_;
  }

  int first_place_;
  int end_;
};

__device__ __forceinline__ void wait_for_all_but(int groups) {
  static_assert(kMostSlots == 7);
  if (groups == 0) return ptx::wait_for_copies<0>();
  if (groups == 1) return ptx::wait_for_copies<1>();
  if (groups == 2) return ptx::wait_for_copies<2>();
  if (groups == 3) return ptx::wait_for_copies<3>();
  if (groups == 4) return ptx::wait_for_copies<4>();
  ptx::wait_for_copies<5>();
}

__device__ __forceinline__ float* partial_of(const DecodingParams& params, std::int64_t row, int segment) {
  return static_cast<float*>(params.scratch.partials) +
         (row * params.segments + segment) * partial_floats(params.problem);
}

// Joins the sink, stores the log-sum-exp if asked to, and returns what stores an output from its sum.
__device__ __forceinline__ auto finish_row(const AttentionProblem& problem, const DecodedQuery& decoded,
                                           int head, Total total, bool stores_logsumexp) {
  const int batch = decoded.sequence.query_batch;
  const int token = decoded.sequence.first_query + decoded.query;
  const float shrink =
      problem.sinks.data != nullptr ? total.join_sink(arith::load_real<float>(problem.sinks, head)) : 1;
  if (stores_logsumexp && problem.logsumexp.data != nullptr) {
    static_cast<float*>(problem.logsumexp.data)[problem.logsumexp.index(batch, token, head)] =
        total.logsumexp();
  }
  return [&out = problem.out, row = problem.out.index(batch, token, head), shrink,
          factor = total.output_factor(problem.factors)](int column, float sum) {
    arith::store_element(out.data, out.dtype, row + column * out.element_stride,
                         fmaf(sum * shrink, factor, 0));
  };
}

template <DType kType, int kStep>
__global__ void __launch_bounds__(32 * kWarps, 2) decode(const __grid_constant__ DecodingParams params) {
  constexpr int kWidest = 16384 / kStep;
  constexpr int kWarpKeys = kStep / kWarps;
  constexpr int kColumnTiles = kWidest / 16 / kWarps;
  extern __shared__ __align__(kChunkBytes) char decoding_shared[];
  const ptx::SharedAddress slots = ptx::shared_address(decoding_shared);
  auto& shared =
      *reinterpret_cast<DecodingShared<kStep>*>(decoding_shared + params.slots * params.slot_bytes);
  const AttentionProblem& problem = params.problem;
  const int warp = warp_index();
  const int lane = lane_index();
  const int splits = params.plan.splits;

  ptx::follow_earlier_grid(false);
  const DecodedQuery decoded = find_decoded(params, params.heads, splits);
  if (!decoded.exists) return;
  const Sequence& sequence = decoded.sequence;
  const Run run = find_run(params, sequence, decoded.first_head, decoded.query, decoded.query + 1);
  const int key_head = decoded.first_head / problem.group();
  StepWalk<kStep> walk(decoded, run);
  if (walk.is_done() && splits > 1) return;

  StepWalk<kStep> ahead = walk;
  KeyFinder finder(run);
  arith::KeySlot place{};
  int key = -1;
  int filled_slot = 0;
  bool fills_values = false;
  const auto fill_slot = [&] {
    if (!ahead.is_done()) {
      if (!fills_values) {
        key =
            finder.find(params, sequence, decoded.first_head, run, ahead.rank + warp * kWarpKeys, kWarpKeys);
        if (key >= 0) place = arith::find_slot(problem, sequence, key);
        if (lane < kWarpKeys) shared.keys[filled_slot][warp * kWarpKeys + lane] = key;
      }
      const StridedHeads<const void>& view = fills_values ? problem.values : problem.keys;
      load_aligned_lines<kType, kWarpKeys>(
          LineTile<kStep>{slots + filled_slot * params.slot_bytes}, warp * kWarpKeys,
          key >= 0 ? line_of(view, place.batch, place.token, key_head) : nullptr, view.dtype,
          columns_from<kType>(0, fills_values ? problem.value_width : problem.key_width, kWidest));
      if (fills_values) ahead.advance(splits);
    }
    ptx::commit_copies();
    fills_values = !fills_values;
    filled_slot = filled_slot + 1 == params.slots ? 0 : filled_slot + 1;
  };
  int slot = -1;
  // Waits for the next tile, and fills the slot of the one before it.
  const auto next_tile = [&] {
    wait_for_all_but(params.slots - 2);
    __syncthreads();
    fill_slot();
    slot = slot + 1 == params.slots ? 0 : slot + 1;
    return LineTile<kStep>{slots + slot * params.slot_bytes};
  };

  std::uint32_t query[kWidest / 8];
  const auto* query_pairs = reinterpret_cast<const std::uint32_t*>(
      line_of(problem.queries, sequence.query_batch, sequence.first_query + decoded.query,
              decoded.first_head + min(lane / 4, params.heads - 1)));
#pragma unroll
  for (int piece = 0; piece < kWidest / 8; ++piece) {
    query[piece] = 8 * piece < problem.key_width ? query_pairs[4 * piece + quad_lane()] : 0;
  }
#pragma unroll 1
  for (int filled = 1; filled < params.slots; ++filled) fill_slot();

  // The softmax has head lane / 4 in each lane. The products give a lane the two heads from 2 * quad_lane()
  // on.
  const auto of_own_head = [](auto value, int which) {
    return __shfl_sync(kWholeWarp, value, 8 * quad_lane() + 4 * which);
  };
  const auto column_of_sum = [&](int tile, int i) {
    return 16 * (tile * kWarps + warp) + lane / 4 + i / 2 * 8;
  };
  ScoreAdjuster<float> adjusters[2];
#pragma unroll
  for (int which = 0; which < 2 && run.adjusts; ++which) {
    const int head = decoded.first_head + min(2 * quad_lane() + which, params.heads - 1);
    adjusters[which] = ScoreAdjuster<float>(params, sequence, decoded.query, head);
  }
  OnlineSoftmax<kType, 1> softmax;
  Total totals[2];
  float sums[kColumnTiles][4] = {};
  float total_sums[kColumnTiles][4] = {};
  const int first_segment = arith::segment_of(run.first_rank + sequence.first_place);

  while (!walk.is_done()) {
    const LineTile<kStep> keys = next_tile();
    float dots[kWarpKeys / 16][4] = {};
#pragma unroll
    for (int piece = 0; piece < kWidest / 8; piece += 2) {
      if (piece % kChunkPieces == 0 && 8 * piece >= problem.key_width) break;
#pragma unroll
      for (int tile = 0; tile < kWarpKeys / 16; ++tile) {
        std::uint32_t a[4];
        load_down(a, keys, warp * kWarpKeys + 16 * tile, piece, false);
        ptx::mma<kType>(dots[tile], a, query[piece], query[piece + 1]);
      }
    }
#pragma unroll
    for (int i = 0; i < kWarpKeys / 4; ++i) {
      const int line = warp * kWarpKeys + i / 2 * 8 + lane / 4;
      const int its_key = shared.keys[slot][line];
      float score = dots[i / 4][i % 4];
      if (run.adjusts) {
        score = adjusters[i % 2].biased(problem, ScoreAdjuster<float>::capped(problem.factors, score),
                                        its_key, walk.rank + line);
      }
      shared.scores[2 * quad_lane() + i % 2][line] = its_key >= 0 ? score : -INFINITY;
    }

    const LineTile<kStep> values = next_tile();
    float scores[kStep / 4];
#pragma unroll
    for (int i = 0; i < kStep / 4; ++i)
      scores[i] = shared.scores[lane / 4][column_of<1>(i) + 2 * quad_lane()];
    std::uint32_t weights[kStep / 8];
    float rescales[1];
    softmax.step(scores, static_cast<float>(problem.factors.to_exponent), weights, rescales);
    const float factors[2] = {of_own_head(rescales[0], 0), of_own_head(rescales[0], 1)};
#pragma unroll
    for (int tile = 0; tile < kColumnTiles; ++tile) {
      if (16 * (tile * kWarps + warp) >= problem.value_width) break;
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[tile][i] *= factors[i % 2];
#pragma unroll
      for (int line = 0; line < kStep; line += 16) {
        std::uint32_t a[4];
        load_across(a, values, line, 2 * (tile * kWarps + warp), true);
        ptx::mma<kType>(sums[tile], a, weights[line / 8], weights[line / 8 + 1]);
      }
    }

    const int segment = walk.segment() - first_segment;
    if (!walk.advance(splits)) continue;
    const float denominators = softmax.whole_denominator(0);
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const float maximum = of_own_head(softmax.maximum[0], which);
      const float denominator = of_own_head(denominators, which);
      const Total::Factors folding = totals[which].join(maximum, denominator);
      const int head = 2 * quad_lane() + which;
      float* partial =
          splits > 1 && head < params.heads ? partial_of(params, decoded.first_row + head, segment) : nullptr;
      if (partial != nullptr && threadIdx.x < 4) {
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
  if (splits > 1) return;

#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const int head = 2 * quad_lane() + which;
    if (head >= params.heads) continue;
    const auto store =
        finish_row(problem, decoded, decoded.first_head + head, totals[which], threadIdx.x < 4);
#pragma unroll
    for (int tile = 0; tile < kColumnTiles; ++tile) {
#pragma unroll
      for (int i = which; i < 4; i += 2) {
        if (column_of_sum(tile, i) < problem.value_width) store(column_of_sum(tile, i), total_sums[tile][i]);
      }
    }
  }
}

// A block for each query and head, and a thread for each column.
__global__ void __launch_bounds__(256) fold_segments(const __grid_constant__ DecodingParams params) {
  constexpr int kAtOnce = 12;
  const AttentionProblem& problem = params.problem;
  // The decoding kernel has waited for all that came before it, so only its own results are still to come.
  ptx::let_next_grid_start();
  const DecodedQuery decoded = find_decoded(params, 1, 1);
  int segments = 0;
  if (decoded.exists) {
    const VisibleRanks ranks =
        arith::visible_ranks(problem, decoded.sequence, decoded.query,
                             unmasked_keys(params, decoded.sequence, decoded.query, decoded.first_head));
    const auto segment_of = [&](int rank) { return arith::segment_of(rank + decoded.sequence.first_place); };
    if (ranks.first < ranks.end) segments = segment_of(ranks.end - 1) - segment_of(ranks.first) + 1;
  }
  ptx::wait_for_earlier_grid();
  const auto column = static_cast<int>(threadIdx.x);
  if (!decoded.exists || column >= problem.value_width) return;

  Total total;
  float sum = 0;
  for (int first = 0; first < segments; first += kAtOnce) {
    float sums[kAtOnce];
    float2 ends[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float* partial = partial_of(params, decoded.first_row, min(first + i, segments - 1));
      sums[i] = __ldcg(partial + column);
      ends[i] = __ldcg(reinterpret_cast<const float2*>(partial + problem.value_width));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < segments) sum = total.join(ends[i].x, ends[i].y).fold(sum, sums[i]);
    }
  }
  finish_row(problem, decoded, decoded.first_head, total, column == 0)(column, sum);
}

template <DType kType>
const void* kernel_for(int step) {
  return step == 128 ? reinterpret_cast<const void*>(decode<kType, 128>)
                     : reinterpret_cast<const void*>(decode<kType, 64>);
}

}  // namespace

cudaError_t prepare_decoding(int shared_bytes_per_block) {
  return load_sized_kernels({{kernel_for<DType::bf16>(128), shared_bytes_per_block},
                             {kernel_for<DType::bf16>(64), shared_bytes_per_block},
                             {kernel_for<DType::f16>(128), shared_bytes_per_block},
                             {kernel_for<DType::f16>(64), shared_bytes_per_block},
                             {reinterpret_cast<const void*>(fold_segments), 0}});
}

cudaError_t launch_decoding(AttentionParams common, const Queue& queue) {
  const AttentionProblem& problem = common.problem;
  const AttentionPlan& plan = common.plan;
  const int step = arith::step_length(problem);
  const int heads = heads_together(problem, kHeads);
  const int blocks = decoding_blocks(common, heads, plan.splits);
  const int slot_bytes =
      step * arith::round_up(2 * std::max(problem.key_width, problem.value_width), kChunkBytes);
  const int other_bytes = step == 128 ? sizeof(DecodingShared<128>) : sizeof(DecodingShared<64>);
  // Two blocks share an SM, unless there are SMs to spare.
  const int room = blocks > plan.sms ? common.most_shared_bytes / 2 - 1024 : common.most_shared_bytes;
  const int slots = std::clamp((room - other_bytes) / slot_bytes, 2, kMostSlots);
  const DecodingParams params{common, heads, most_segments(problem), slots, slot_bytes};
  const cudaError_t status = launch_kernel(
      problem.queries.dtype == DType::bf16 ? kernel_for<DType::bf16>(step) : kernel_for<DType::f16>(step),
      &params, {blocks, 32 * kWarps, slots * slot_bytes + other_bytes}, queue);
  if (status != cudaSuccess || plan.splits == 1) return status;
  return launch_kernel(reinterpret_cast<const void*>(fold_segments), &params,
                       {decoding_blocks(common, 1, 1), arith::round_up(problem.value_width, 32)}, queue);
}

}  // namespace repro::cuda
