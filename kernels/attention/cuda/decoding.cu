// Ordered attention for one query and up to eight heads that share its keys. A block streams some of its
// segments through shared memory.
//
// The keys are the tensor cores' rows here, and the heads their columns, which changes no bit. The warps
// share out the keys for the scores, and the values' columns for the sums.
#include <algorithm>

#include "kernels/attention/cuda/decoding_items.cuh"
#include "kernels/attention/cuda/products.cuh"
#include "kernels/ptx/cluster.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {
namespace {

constexpr int kHeads = 8;
constexpr int kWarps = 4;
constexpr int kMostSlots = 7;

#if __CUDA_ARCH__ >= 900
constexpr bool kHasTma = true;
#else
constexpr bool kHasTma = false;
#endif

using Total = arith::AttentionRules<float>::Total;

struct DecodingParams : AttentionParams {
  int heads;
  int segments;  // that each row has room for among the partial results
  int slots;     // for tiles, which are by turns of keys and of values
  int slot_bytes;
  int items;  // in each split: a query and some heads each
  bool reads_once;
  // The blocks that run at once, for each group of heads. It is 0 if every sequence is to use every split.
  float shares;
  int likely_parts;       // if all sequences are equally long
  bool knows_first_keys;  // before it reads any mask or start
  bool folds_in_cluster;  // of the blocks that have one query's splits, which saves a kernel
};

struct StreamingParams : DecodingParams {
  HeadsMap keys;
  HeadsMap values;
};

template <int kStep>
struct DecodingShared {
  alignas(16) float greatest[kHeads][kWarps];
  // The padding spreads the rows over the banks.
  alignas(16) std::uint16_t weights[kHeads][kStep + 8];
  int keys[kMostSlots][kStep];
  std::uint64_t barriers[2 * kMostSlots];
};

// The steps of one segment in every `parts`, as ranks.
template <int kStep>
class StepWalk {
 public:
  __device__ __forceinline__ StepWalk(const DecodedQuery& decoded, const Run& run, int parts)
      : rank(step_start(decoded.sequence, run.first_rank, kStep)),
        first_place_(decoded.sequence.first_place),
        end_(run.first_rank < run.end_rank ? run.end_rank : INT_MIN) {
    // Later segments are longer, and so go to the blocks that start first.
    skip_segments(parts - 1 - decoded.split);
  }

  [[nodiscard]] __device__ __forceinline__ bool is_done() const { return rank >= end_; }
  [[nodiscard]] __device__ __forceinline__ int segment() const {
    return arith::segment_of(rank + first_place_);
  }

  // Returns whether it has left a segment.
  __device__ __forceinline__ bool advance(int parts) {
    rank += kStep;
    if (!arith::starts_segment(rank + first_place_)) return is_done();
    skip_segments(parts - 1);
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

// Just short of a segment each, some parts would be twice as long as the rest.
REPRO_HOST_DEVICE int parts_for_shares(float shares, int splits) {
  const int wanted = arith::greater(static_cast<int>(rintf(shares)), 1);
  return 2 * wanted > splits ? splits : wanted;
}

// Splitting costs DRAM traffic and a second pass, so a sequence is cut only into as many parts as it has fair
// shares of the whole call's keys.
class FairShares {
 public:
  __device__ __forceinline__ explicit FairShares(const DecodingParams& params) : params_(params) {
    if (params.shares == 0) return;
    float keys = 0;
    for (int number = lane_index(); number < params.problem.sequences; number += 32) {
      const Sequence sequence = arith::find_sequence(params.problem, number);
      if (sequence.queries > params.plan.decoded_queries) continue;
      keys += static_cast<float>(keys_of(sequence)) * static_cast<float>(sequence.queries);
      longest_ = max(longest_, keys_of(sequence));
    }
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) keys += __shfl_xor_sync(kWholeWarp, keys, bit);
    longest_ = __reduce_max_sync(kWholeWarp, longest_);
    shares_per_key_ = __fdividef(params.shares, fmaxf(keys, 1));
  }

  [[nodiscard]] __device__ __forceinline__ int parts(const Sequence& sequence) const {
    return parts_for(keys_of(sequence));
  }
  [[nodiscard]] __device__ __forceinline__ int most_parts() const { return parts_for(longest_); }

 private:
  [[nodiscard]] __device__ __forceinline__ int keys_of(const Sequence& sequence) const {
    return params_.problem.window == 0 ? sequence.keys : min(sequence.keys, params_.problem.window);
  }

  [[nodiscard]] __device__ __forceinline__ int parts_for(int keys) const {
    return parts_for_shares(params_.shares == 0 ? static_cast<float>(params_.plan.splits)
                                                : static_cast<float>(keys) * shares_per_key_,
                            params_.plan.splits);
  }

  const DecodingParams& params_;
  float shares_per_key_ = 0;
  int longest_ = 0;
};

// The slots for tiles, which are by turns of keys and of values. Each thread keeps its own place among them.
template <int kStep>
class Slots {
 public:
  __device__ __forceinline__ Slots(const DecodingParams& params, char* start)
      : shared(*reinterpret_cast<DecodingShared<kStep>*>(start + params.slots * params.slot_bytes)),
        params_(params),
        start_(ptx::shared_address(start)) {}

  [[nodiscard]] __device__ __forceinline__ LineTile<kStep> tile() const {
    return {start_ + slot_ * params_.slot_bytes};
  }
  [[nodiscard]] __device__ __forceinline__ int* keys() const { return shared.keys[slot_]; }

  __device__ __forceinline__ void wait_until_empty() const {
    ptx::wait_on_any_gpu(barrier(kEmpty), lap_ ^ 1);
  }
  __device__ __forceinline__ void wait_until_full() const { ptx::wait_on_any_gpu(barrier(kFull), lap_); }

  __device__ __forceinline__ void mark_full() {
    ptx::hold_for_copies(barrier(kFull));
    leave(kFull);
  }
  __device__ __forceinline__ void mark_empty() { leave(kEmpty); }

  // `load` is given the barrier that must count these bytes.
  __device__ __forceinline__ void fill_by_tma(int bytes, const auto& load) {
    __syncwarp();
    if (lane_index() == 0) ptx::arrive_expecting(barrier(kFull), bytes);
    __syncwarp();
    load(barrier(kFull));
    advance();
  }

  DecodingShared<kStep>& shared;

 private:
  static constexpr int kFull = 0;
  static constexpr int kEmpty = 1;

  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress barrier(int kind) const {
    return ptx::shared_address(shared.barriers + 2 * slot_ + kind);
  }

  __device__ __forceinline__ void leave(int kind) {
    __syncwarp();
    if (lane_index() == 0) ptx::arrive(barrier(kind));
    advance();
  }

  __device__ __forceinline__ void advance() {
    if (++slot_ < params_.slots) return;
    slot_ = 0;
    lap_ ^= 1;
  }

  const DecodingParams& params_;
  ptx::SharedAddress start_;
  int slot_ = 0;
  std::uint32_t lap_ = 0;
};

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
__device__ __forceinline__ void load_steps(const StreamingParams& params, const DecodedQuery& decoded,
                                           const Run& run, int parts, Slots<kStep>& slots) {
  constexpr int kWarpKeys = kStep / kWarps;
  constexpr int kWidest = 16384 / kStep;
  const AttentionProblem& problem = params.problem;
  const int first_line = warp_index() * kWarpKeys;
  const int key_head = decoded.first_head / problem.group();
  StepWalk<kStep> walk(decoded, run, parts);
  KeyFinder finder(run);
  const auto find_place = [&] {
    return KeyPlace(
        problem, decoded.sequence,
        finder.find(params, decoded.sequence, decoded.first_head, run, walk.rank + first_line, kWarpKeys));
  };
  for (KeyPlace next = find_place(); !walk.is_done();) {
    const KeyPlace place = next;
    const int first_rank = walk.rank + first_line;
    [[maybe_unused]] const bool is_whole =
        !run.has_holes && first_rank >= run.first_rank && first_rank + kWarpKeys <= run.end_rank;
    walk.advance(parts);
    next = find_place();
    const auto fill = [&](const StridedHeads<const void>& view, [[maybe_unused]] const HeadsMap& map,
                          int width) {
      const Columns columns = columns_from<kType>(0, width, kWidest);
      if constexpr (kHasTma) {
        if (is_whole && starts_box(problem, map, run.origin + first_rank)) {
          return slots.fill_by_tma(kWarpKeys * columns.chunks * kChunkBytes, [&](ptx::SharedAddress barrier) {
            if (lane_index() >= kWarpKeys || (lane_index() & (map.tokens - 1)) != 0) return;
            load_boxes(slots.tile(), first_line + lane_index(), columns.chunks, map, place.slot(problem),
                       key_head, barrier, params.reads_once);
          });
        }
      }
      load_aligned_lines<kType, kWarpKeys, kWidest / 64>(
          slots.tile(), first_line, place.line(problem, view, key_head), view.dtype, columns);
      slots.mark_full();
    };
    slots.wait_until_empty();
    if (lane_index() < kWarpKeys) slots.keys()[first_line + lane_index()] = place.key;
    fill(problem.keys, params.keys, problem.key_width);
    slots.wait_until_empty();
    fill(problem.values, params.values, problem.value_width);
  }
}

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

__device__ __forceinline__ int count_segments(const DecodedQuery& decoded, const Run& run) {
  const auto segment_of = [&](int rank) { return arith::segment_of(rank + decoded.sequence.first_place); };
  return run.first_rank < run.end_rank ? segment_of(run.end_rank - 1) - segment_of(run.first_rank) + 1 : 0;
}

// Folds the partial results of one of the query's heads, and loads kAtOnce at a time.
template <int kAtOnce>
__device__ __forceinline__ void fold_column(const DecodingParams& params, const DecodedQuery& decoded,
                                            int head, int column, int segments) {
  Total total;
  float sum = 0;
  for (int first = 0; first < segments; first += kAtOnce) {
    float sums[kAtOnce];
    float2 ends[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float* partial = partial_of(params, decoded.first_row + head, min(first + i, segments - 1));
      sums[i] = __ldcg(partial + column);
      ends[i] = __ldcg(reinterpret_cast<const float2*>(partial + params.problem.value_width));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < segments) sum = total.join(ends[i].x, ends[i].y).fold(sum, sums[i]);
    }
  }
  finish_row(params.problem, decoded, decoded.first_head + head, total, column == 0)(column, sum);
}

// The blocks of a query's splits share out its heads. The warps that load do not take part: they have ended,
// or soon will.
__device__ __forceinline__ void fold_in_cluster(const DecodingParams& params, const DecodedQuery& decoded,
                                                const Run& run) {
  const int segments = count_segments(decoded, run);
  ptx::synchronize_cluster();
#pragma unroll 1
  for (int head = decoded.split; head < params.heads; head += params.plan.splits) {
#pragma unroll 1
    for (auto column = static_cast<int>(threadIdx.x % (32 * kWarps)); column < params.problem.value_width;
         column += 32 * kWarps) {
      fold_column<4>(params, decoded, head, column, segments);
    }
  }
}

template <DType kType, int kStep>
__global__ void __launch_bounds__(2 * 32 * kWarps, 2) decode(const __grid_constant__ StreamingParams params) {
  extern __shared__ __align__(kTileAlignment) char decoding_shared[];
  Slots<kStep> slots(params, decoding_shared);
  if (threadIdx.x < 2 * kMostSlots)
    ptx::init_barrier(ptx::shared_address(slots.shared.barriers + threadIdx.x), kWarps);
  if constexpr (kHasTma) {
    if (threadIdx.x < 32) ptx::publish_barriers();
    if (threadIdx.x < 2 && params.keys.exists() && params.values.exists())
      ptx::prefetch_tensor_map((threadIdx.x == 0 ? params.keys : params.values).map);
  }
  __syncthreads();
  const unsigned splits = params.plan.splits;
  DecodingItem item(
      params, params.heads,
      params.folds_in_cluster ? blockIdx.x % splits * params.items + blockIdx.x / splits : blockIdx.x);
  if (params.knows_first_keys) item.prefetch_keys(params.problem, params.likely_parts, kStep);
  item.await_earlier_grid(params.problem);
  const auto for_each_item = [&](const auto& work) {
    const FairShares shares(params);

    for (unsigned round = 1;; ++round) {
      const DecodedQuery decoded = item.query(params);
      if (const int parts = shares.parts(decoded.sequence); decoded.exists && decoded.split < parts) {
        work(decoded, run_of_one(params, decoded.sequence, decoded.first_head, decoded.query), parts);
      }
      const unsigned index = index_in_round(round);
      if (index >= params.items * shares.most_parts()) return;
      item = {params, params.heads, index};
    }
  };
  if (warp_index() >= kWarps) {
    return for_each_item([&](const DecodedQuery& decoded, const Run& run, int parts) {
      multiply_steps<kType>(params, decoded, run, parts, slots);
      if (params.folds_in_cluster) fold_in_cluster(params, decoded, run);
    });
  }
  for_each_item([&](const DecodedQuery& decoded, const Run& run, int parts) {
    load_steps<kType>(params, decoded, run, parts, slots);
  });

  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

// A block for each query and head, and a thread for each column.
__global__ void __launch_bounds__(256) fold_segments(const __grid_constant__ DecodingParams params) {
  // The decoding kernel has waited for all that came before it, so only its own results are still to come.
  ptx::let_next_grid_start();
  const DecodedQuery decoded = DecodingItem(params, 1).query(params);
  const bool is_split = FairShares(params).parts(decoded.sequence) > 1 && decoded.exists;
  // One block waits, so that the next kernel does.
  if (!is_split && blockIdx.x > 0) return;
  const int segments =
      is_split
          ? count_segments(decoded, run_of_one(params, decoded.sequence, decoded.first_head, decoded.query))
          : 0;
  ptx::wait_for_earlier_grid();
  const auto column = static_cast<int>(threadIdx.x);
  if (is_split && column < params.problem.value_width) fold_column<12>(params, decoded, 0, column, segments);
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
  const int items = decoding_blocks(common, heads, plan.splits);
  const int blocks = std::min(items, 2 * plan.sms);
  const int slot_bytes =
      step * arith::round_up(2 * std::max(problem.key_width, problem.value_width), kChunkBytes);
  const int other_bytes = step == 128 ? sizeof(DecodingShared<128>) : sizeof(DecodingShared<64>);
  // Two blocks share an SM, unless there are SMs to spare.
  const int room = blocks > plan.sms ? common.most_shared_bytes / 2 - 1024 : common.most_shared_bytes;
  const int slots = std::clamp((room - other_bytes) / slot_bytes, 2, kMostSlots);
  const bool reads_once = plan.decoded_queries == 1 && heads == problem.group();
  const float shares = plan.splits == 1 || items == blocks
                           ? 0
                           : static_cast<float>(blocks * heads) / static_cast<float>(problem.heads);
  const int likely_parts =
      shares == 0 ? plan.splits
                  : parts_for_shares(shares / static_cast<float>(problem.sequences * plan.decoded_queries),
                                     plan.splits);
  const bool knows_first_keys = problem.window == 0 && !problem.is_masked() &&
                                problem.key_starts.data == nullptr && plan.decoded_queries == 1;
  // Larger clusters would leave SMs idle.
  constexpr int kLargestCluster = 4;
  const bool folds_in_cluster = common.has_tma && items == blocks && plan.splits > 1 &&
                                plan.splits <= kLargestCluster && !getenv("NOCL");
  StreamingParams params{{common, heads, most_segments(problem), slots, slot_bytes, items / plan.splits,
                          reads_once, shares, likely_parts, knows_first_keys, folds_in_cluster},
                         {},
                         {}};
  if (common.has_tma) {
    params.keys = map_keys(problem, problem.keys, problem.key_width, step / kWarps);
    params.values = map_keys(problem, problem.values, problem.value_width, step / kWarps);
  }
  const cudaError_t status = launch_kernel(
      problem.queries.dtype == DType::bf16 ? kernel_for<DType::bf16>(step) : kernel_for<DType::f16>(step),
      &params,
      {blocks, 2 * 32 * kWarps, slots * slot_bytes + other_bytes, folds_in_cluster ? plan.splits : 1}, queue);
  if (status != cudaSuccess || plan.splits == 1 || folds_in_cluster) return status;
  return launch_kernel(reinterpret_cast<const void*>(fold_segments),
                       static_cast<const DecodingParams*>(&params),
                       {decoding_blocks(common, 1, 1), arith::round_up(problem.value_width, 32)}, queue);
}

}  // namespace repro::cuda
