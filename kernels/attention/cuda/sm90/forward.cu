// Ordered attention on Hopper. Each block stays on its SM, and takes tiles of 128 rows through their keys.
//
// One warpgroup finds the work and loads it. Each of the other two has 64 rows, and computes a step's softmax
// while the tensor cores add the values of the step before. Rows whose mask has holes, and rows that may have
// met a NaN in a key that they do not see, are left to the portable kernel.
#include <algorithm>
#include <array>

#include "kernels/attention/cuda/results.cuh"
#include "kernels/attention/cuda/scores.cuh"
#include "kernels/attention/cuda/sm90/stream.cuh"

namespace repro::cuda {
namespace {

struct HopperParams : AttentionParams {
  HeadsMap queries;
  HeadsMap keys;
  HeadsMap values;
};

// A run of a tile's queries. An empty tile tells that there is no more work.
struct Pass {
  TokenTile tile;
  Run run;
  int first_rank;
  int steps;
  // The steps that start between these ranks need no mask, and no other care.
  int first_plain;
  int last_plain;
};

// In shared memory, with each thread's four floats beside the next thread's.
class SharedStash {
 public:
  __device__ __forceinline__ void put(int first, const float* values) const {
    four(first) = {values[0], values[1], values[2], values[3]};
  }
  __device__ __forceinline__ void get(int first, float (&values)[4]) const {
    const float4 got = four(first);
    values[0] = got.x, values[1] = got.y, values[2] = got.z, values[3] = got.w;
  }

  ptx::SharedAddress start = 0;

 private:
  [[nodiscard]] __device__ __forceinline__ float4& four(int first) const {
    return ptx::shared_at<float4>(start + (first / 4 * 2 * kGroupThreads + threadIdx.x - kGroupThreads) *
                                              kPieceBytes);
  }
};

template <DType kType, int kKeyWidth, int kValueWidth>
class HopperAttention {
  static constexpr int kStep = kKeyWidth <= 128 && kValueWidth <= 128 ? 128 : 64;
  static constexpr int kStages = kKeyWidth == 64 ? 4 : 2;
  static constexpr int kScores = kStep / 2;
  static constexpr int kSums = kValueWidth / 2;
  static constexpr bool kStashIsShared = kValueWidth <= 128;
  using Stash = std::conditional_t<kStashIsShared, SharedStash, LocalStash<float, kSums>>;
  using Queries = TileRing<kHopperRows, kKeyWidth, 1>;
  using Keys = TileRing<kStep, kKeyWidth, kStages>;
  using Values = TileRing<kStep, kValueWidth, kStages>;
  using Passes = Ring<2, sizeof(Pass)>;

  static constexpr int kKeysAt = Queries::kBytes;
  static constexpr int kValuesAt = kKeysAt + Keys::kBytes;
  static constexpr int kStashAt = kValuesAt + Values::kBytes;
  static constexpr int kBarriersAt = kStashAt + (kStashIsShared ? 4 * kHopperRows * kValueWidth : 0);
  static constexpr int kPassesAt = kBarriersAt + 4 * Keys::kBarrierBytes;
  static constexpr int kNextTileAt = kPassesAt + Passes::kBytes;

 public:
  static constexpr int kSharedBytes = kNextTileAt + sizeof(int);

  __device__ __forceinline__ HopperAttention(const HopperParams& params, ptx::SharedAddress shared)
      : params_(params),
        problem_(params.problem),
        shared_(shared),
        queries_(shared, shared + kBarriersAt),
        keys_(shared + kKeysAt, shared + kBarriersAt + Keys::kBarrierBytes),
        values_(shared + kValuesAt, shared + kBarriersAt + 2 * Keys::kBarrierBytes),
        passes_(shared + kPassesAt, shared + kBarriersAt + 3 * Keys::kBarrierBytes) {}

  __device__ __forceinline__ void init_barriers() const {
    queries_.init_barriers();
    keys_.init_barriers();
    values_.init_barriers();
    passes_.init_barriers(1, 2 * kGroupThreads);
    ptx::publish_barriers();
  }

  __device__ __forceinline__ void load_all() {
    for (int round = 0;; ++round) {
      const unsigned index = tile_of_round(round);
      if (index >= params_.grid.count()) break;
      const TokenTile tile = find_tile(problem_, params_.grid, static_cast<int>(index));
      for (int query = tile.first; query < tile.end;) {
        const Run run = find_run(params_, tile.sequence, tile.first_head, query, tile.end, true);
        load_pass(tile, run);
        query = run.end;
      }
    }
    announce({});
  }

  __device__ __forceinline__ void multiply_all() {
    const int warp = warp_index() - 4;
    const Turns turns(warp / 4);
    bool leaves_any = false;
    for (;; passes_.release_by_lanes()) {
      passes_.wait_until_full();
      const Pass& pass = ptx::shared_at<Pass>(passes_.stage());
      if (pass.tile.first >= pass.tile.end) break;
      leaves_any |= multiply_pass(pass, warp, turns);
    }
    const bool warp_leaves_any = __any_sync(kWholeWarp, leaves_any);
    // Blocks that were not launched get a copy of this block's answer.
    for (auto block = blockIdx.x + lane_index() * gridDim.x; block < params_.plan.sms;
         block += 32 * gridDim.x) {
      reinterpret_cast<std::uint8_t*>(params_.scratch.blocks_with_left_over + block)[warp] =
          warp_leaves_any ? 1 : 0;
    }
  }

 private:
  __device__ __forceinline__ unsigned tile_of_round(int round) {
    if (round == 0 || params_.scratch.tiles_taken == nullptr) return index_in_round(round);
    auto& next = ptx::shared_at<unsigned>(shared_ + kNextTileAt);
    ptx::meet_at(kLoadersBarrier, kGroupThreads);
    if (threadIdx.x == 0) next = gridDim.x + atomicAdd(params_.scratch.tiles_taken, 1);
    ptx::meet_at(kLoadersBarrier, kGroupThreads);
    return next;
  }

  __device__ __forceinline__ void announce(const Pass& pass) {
    if (threadIdx.x == 0) {
      passes_.wait_until_empty();
      ptx::shared_at<Pass>(passes_.stage()) = pass;
      ptx::arrive(passes_.full());
    }
    __syncwarp();
    passes_.advance();
  }

  __device__ __forceinline__ void load_pass(const TokenTile& tile, const Run& run) {
    const int first_rank = step_start(tile.sequence, run.first_rank, kStep);
    const bool has_keys = !run.has_holes && run.first_rank < run.end_rank;
    const int steps = has_keys ? arith::ceil_div(run.end_rank - first_rank, kStep) : 0;
    const int last_rank = first_rank + (steps - 1) * kStep;
    announce({tile, run, first_rank, steps, run.adjusts ? INT_MAX : run.common_first,
              min(run.common_end, last_rank) - kStep});
    if (steps == 0) return;
    if (is_second_pair()) {
      return values_.template stream_keys<kType>(problem_, params_.values, problem_.values,
                                                 problem_.value_width, tile, run, first_rank, run.end_rank);
    }
    // The first keys come before the queries, whose only stage is the last to be free.
#pragma unroll 1
    for (int part = 0; part < 2; ++part) {
      if (part == 1) load_queries(tile, run);
      keys_.template stream_keys<kType>(problem_, params_.keys, problem_.keys, problem_.key_width, tile, run,
                                        first_rank + part * kStep, part == 0 ? first_rank + 1 : run.end_rank);
    }
  }

  __device__ __forceinline__ void load_queries(const TokenTile& tile, const Run& run) {
    queries_.wait_until_empty();
    if (params_.queries.exists()) {
      return queries_.fill_by_tma(params_.queries, threadIdx.x == 0, 0,
                                  {tile.sequence.query_batch, tile.sequence.first_query + tile.first},
                                  tile.first_head,
                                  threadIdx.x < 32 ? params_.grid.tokens * params_.grid.heads : 0);
    }
    queries_.template fill_by_lines<kType>(
        [&](int row) { return TileRow(params_.grid, tile, row).line(problem_.queries, tile.sequence, run); },
        kType, problem_.key_width);
  }

  // Returns whether it leaves a row to the portable kernel.
  __device__ __forceinline__ bool multiply_pass(const Pass& pass, int warp, const Turns& turns) {
    const int first_row = 16 * warp + lane_index() / 4;
    OnlineSoftmax<kType> softmax;
    Totals<float, kSums, Stash> totals;
    Stash stash;
    if constexpr (kStashIsShared) stash.start = shared_ + kStashAt;
    float sums[kSums] = {};

    if (pass.steps > 0) {
      const ptx::SharedAddress rows = queries_.stage() + warp / 4 * 64 * kChunkBytes;
      const auto to_exponent = static_cast<float>(problem_.factors.to_exponent);
      const int first_place = pass.tile.sequence.first_place;

      int rank = pass.first_rank;
      const int last_rank = rank + (pass.steps - 1) * kStep;
      VisibleColumns visible;
      std::uint32_t weights[kScores / 2];
      float rescales[2];

      const auto prepare = [&](float(&scores)[kScores]) {
        if (rank == last_rank) queries_.release();
        if (pass.run.adjusts) {
          const auto key_of = [&run = pass.run, rank](int column) {
            return rank + column >= run.first_rank && rank + column < run.end_rank
                       ? run.origin + rank + column
                       : -1;
          };
          adjust_scores(params_, pass.tile, pass.run, first_row, rank, key_of, scores);
        }
        visible.from(rank).hide_others(scores);
      };
      const auto await_values = [&] {
        ptx::wgmma_wait<0>();
        ptx::pin_registers(sums);
        ptx::pin_registers(weights);
        values_.release();
      };
      // Its keys, and the values of the step before it, have come.
      const auto take_step = [&](auto plainness) {
        constexpr bool kIsPlain = decltype(plainness)::value;
        rank += kStep;
        float scores[kScores];

        turns.begin();
        queue_dot_products<kType, kKeyWidth, kStep>(scores, rows, keys_.stage());
        queue_weighted_lines<kType, kValueWidth, kStep>(sums, weights, values_.stage());
        turns.end();
        OnlineSoftmax<kType> earlier = softmax;
        const bool folds = arith::starts_segment(rank + first_place);
        if (folds) softmax = {};
        ptx::wgmma_wait<1>();
        ptx::pin_registers(scores);
        keys_.release();
        if constexpr (!kIsPlain) prepare(scores);
        softmax.exponentiate(scores, to_exponent, rescales);
        earlier.template add_up<kScores>(weights);
        ptx::pin_registers(scores);
        ptx::pin_registers(earlier.denominator);
        // This wait is a loop, which also keeps the compiler from putting off the powers until the values are
        // in.
        if (kIsPlain || rank < last_rank) keys_.wait_until_full();
        await_values();
        round_weights<kType>(scores, weights);
        if (folds) {
          totals.fold(earlier, stash, sums);
          totals.put_away(stash, sums);
        } else {
          rescale(sums, rescales);
#pragma unroll
          for (int row = 0; row < 2; ++row)
            softmax.denominator[row] = earlier.denominator[row] * rescales[row];
        }
        values_.wait_until_full();
      };

      {
        float scores[kScores];
        keys_.wait_until_full();
        queries_.wait_until_full();
        queue_dot_products<kType, kKeyWidth, kStep>(scores, rows, keys_.stage());
        visible = find_visible(params_, pass.tile, pass.run, first_row);
        ptx::wgmma_wait<0>();
        ptx::pin_registers(scores);
        keys_.release();
        prepare(scores);
        softmax.exponentiate(scores, to_exponent, rescales);
        round_weights<kType>(scores, weights);
        if (rank < last_rank) keys_.wait_until_full();
        values_.wait_until_full();
      }
      while (rank < last_rank) {
        if (rank + kStep >= pass.first_plain) {
          for (const int last_plain = pass.last_plain; rank + kStep <= last_plain;)
            take_step(std::true_type{});
        }
        take_step(std::false_type{});
      }

      queue_weighted_lines<kType, kValueWidth, kStep>(sums, weights, values_.stage());
      softmax.template add_up<kScores>(weights);
      await_values();
    }

    bool left[2] = {true, true};
    if (!pass.run.has_holes) {
      totals.fold(softmax, stash, sums);
      totals.template finish<kType>(params_, pass.tile, pass.run, first_row, 0, sums, left);
    }
    bool leaves_any = false;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const TileRow at(params_.grid, pass.tile, first_row + 8 * row);
      if (quad_lane() != 0 || !pass.run.holds(at.query)) continue;
      params_.scratch.left_over[row_number(problem_, pass.tile.sequence, at.query, at.head)] =
          left[row] ? 1 : 0;
      leaves_any |= left[row];
    }
    return leaves_any;
  }

  const HopperParams& params_;
  const AttentionProblem& problem_;
  ptx::SharedAddress shared_;
  Queries queries_;
  Keys keys_;
  Values values_;
  Passes passes_;
};

template <class Block>
__global__ void __launch_bounds__(kHopperThreads, 1)
    hopper_attention(const __grid_constant__ HopperParams params) {
  extern __shared__ __align__(kTileAlignment) char hopper_shared[];
  Block block(params, ptx::shared_address(hopper_shared));
  if (threadIdx.x == 0) block.init_barriers();
  if (threadIdx.x == 32) {
    for (const HeadsMap* each : {&params.queries, &params.keys, &params.values}) {
      if (each->exists()) ptx::prefetch_tensor_map(each->map);
    }
  }
  __syncthreads();
  ptx::follow_earlier_grid(false);
  split_roles<56>([&] { block.load_all(); }, [&] { block.multiply_all(); });
}

struct ForwardKernel {
  int key_width;
  int value_width;
  SizedKernel of_bf16;
  SizedKernel of_f16;
};

template <int kKeyWidth, int kValueWidth>
ForwardKernel forward_kernel() {
  const auto sized = []<class Block>(const Block* /*tag*/) {
    return SizedKernel{reinterpret_cast<const void*>(hopper_attention<Block>), Block::kSharedBytes};
  };
  return {kKeyWidth, kValueWidth,
          sized(static_cast<HopperAttention<DType::bf16, kKeyWidth, kValueWidth>*>(nullptr)),
          sized(static_cast<HopperAttention<DType::f16, kKeyWidth, kValueWidth>*>(nullptr))};
}

// A call takes the first that is wide enough.
const auto& forward_kernels() {
  static const std::array kernels{forward_kernel<64, 64>(), forward_kernel<96, 96>(),
                                  forward_kernel<128, 128>(), forward_kernel<192, 128>(),
                                  forward_kernel<256, 256>()};
  return kernels;
}

}  // namespace

cudaError_t prepare_hopper_attention() {
  for (const ForwardKernel& kernel : forward_kernels()) {
    if (const cudaError_t status = load_sized_kernels({kernel.of_bf16, kernel.of_f16}); status != cudaSuccess)
      return status;
  }
  return cudaSuccess;
}

cudaError_t launch_hopper_attention(AttentionParams common, const Queue& queue) {
  const AttentionProblem& problem = common.problem;
  common.grid = query_tiles(problem, kHopperRows, common.plan.decoded_queries);
  const int step = arith::step_length(problem);
  const HopperParams params{
      common, map_queries(problem, problem.queries, problem.key_width, common.grid.tokens, common.grid.heads),
      map_keys(problem, problem.keys, problem.key_width, step / 2),
      map_keys(problem, problem.values, problem.value_width, step / 2)};
  const ForwardKernel& kernel = *std::ranges::find_if(forward_kernels(), [&](const ForwardKernel& each) {
    return problem.key_width <= each.key_width && problem.value_width <= each.value_width;
  });
  const SizedKernel& chosen = problem.queries.dtype == DType::bf16 ? kernel.of_bf16 : kernel.of_f16;
  return launch_kernel(chosen.function, &params,
                       {std::min(common.grid.count(), common.plan.sms), kHopperThreads, chosen.shared_bytes},
                       queue);
}

}  // namespace repro::cuda
