// Ordered attention on Hopper. Each block stays on its SM, and takes tiles of 128 rows through their keys.
//
// One warpgroup finds the work and loads it. Each of the other two has 64 rows, and computes a step's softmax
// while the tensor cores add the values of the step before. Rows whose mask has holes, and rows that may have
// met a NaN in a key that they do not see, are left to the portable kernel.
#include <algorithm>
#include <array>

#include "kernels/attention/cuda/sm90/stream.cuh"

namespace repro::cuda {
namespace {

struct HopperParams : AttentionParams {
  HeadsMap keys;
  HeadsMap values;
};

// A run of a tile's queries. An empty tile tells that there is no more work.
struct Pass {
  TokenTile tile;
  Run run;
  int first_rank;
  int steps;
  bool gathers;  // whether any tile of keys comes line by line
};

// In shared memory, with each thread's four floats beside the next thread's.
class SharedStash {
 public:
  __device__ __forceinline__ explicit SharedStash(ptx::SharedAddress start)
      : own_(start + (threadIdx.x - kGroupThreads) * kPieceBytes) {}

  __device__ __forceinline__ void put(int first, const float* values) const {
    four(first) = {values[0], values[1], values[2], values[3]};
  }
  __device__ __forceinline__ void get(int first, float (&values)[4]) const {
    const float4 got = four(first);
    values[0] = got.x, values[1] = got.y, values[2] = got.z, values[3] = got.w;
  }

 private:
  [[nodiscard]] __device__ __forceinline__ float4& four(int first) const {
    return ptx::shared_at<float4>(own_ + first / 4 * 2 * kGroupThreads * kPieceBytes);
  }

  ptx::SharedAddress own_;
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
    passes_.init_barriers();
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
    for (;; passes_.release()) {
      passes_.wait_until_full(false);
      const Pass& pass = ptx::shared_at<Pass>(passes_.stage());
      if (pass.tile.first >= pass.tile.end) break;
      leaves_any |= multiply_pass(pass, warp, turns);
      __syncwarp();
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
  // Tiles come longest first. Without a counter, the blocks take them forth and back, which evens them out.
  __device__ __forceinline__ unsigned tile_of_round(int round) {
    if (round == 0 || params_.scratch.tiles_taken == nullptr) {
      return round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    }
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
    const bool gathers = !params_.keys.exists || !params_.values.exists || run.origin + first_rank < 0 ||
                         run.origin + first_rank + steps * kStep > tile.sequence.keys;
    announce({tile, run, first_rank, steps, gathers});
    if (steps == 0) return;
    // In the order of their use, but for the queries, whose only stage is the last to be free.
    for (int step = 0; step <= steps; ++step) {
      const int rank = first_rank + step * kStep;
      if (step < steps) {
        keys_.template fill_with_keys<kType>(problem_, params_.keys, problem_.keys, problem_.key_width, tile,
                                             run, rank);
      }
      if (step == 0) {
        const char* line =
            TileRow(params_.grid, tile, Queries::own_line()).line(problem_.queries, tile.sequence, run);
        queries_.template fill_by_lines<kType>(line, kType, problem_.key_width, [] {});
      } else {
        values_.template fill_with_keys<kType>(problem_, params_.values, problem_.values,
                                               problem_.value_width, tile, run, rank - kStep);
      }
    }
  }

  // Returns whether it leaves a row to the portable kernel.
  __device__ __forceinline__ bool multiply_pass(const Pass& pass, int warp, const Turns& turns) {
    const int first_row = 16 * warp + lane_index() / 4;
    OnlineSoftmax<kType> softmax;
    Totals<float, kSums, Stash> totals;
    Stash stash = make_stash();
    float sums[kSums] = {};

    if (const int steps = pass.steps; steps > 0) {
      const ptx::SharedAddress rows = queries_.stage() + warp / 4 * 64 * kChunkBytes;
      const bool gathers = pass.gathers;
      const bool adjusts = pass.run.adjusts;
      const auto to_exponent = static_cast<float>(problem_.factors.to_exponent);
      const int first_place = pass.tile.sequence.first_place;
      const VisibleColumns visible = find_visible(params_, pass.tile, pass.run, first_row).from(-first_place);
      int place = pass.first_rank + first_place;
      const int last_place = place + (steps - 1) * kStep;
      std::uint32_t weights[kScores / 2];
      float rescales[2];

      const auto exponentiate = [&](float(&scores)[kScores]) {
        ptx::pin_registers(scores);
        keys_.release();
        if (place == last_place) queries_.release();
        if (adjusts) [[unlikely]] {
          const int rank = place - pass.tile.sequence.first_place;
          const auto key_of = [&run = pass.run, rank](int column) {
            return rank + column >= run.first_rank && rank + column < run.end_rank
                       ? run.origin + rank + column
                       : -1;
          };
          adjust_scores(params_, pass.tile, pass.run, first_row, rank, key_of, scores);
        }
        visible.from(place).hide_others(scores);
        softmax.exponentiate(scores, to_exponent, rescales);
      };
      const auto queue_values = [&] {
        values_.wait_until_full(gathers);
        queue_weighted_lines<kType, kValueWidth, kStep>(sums, weights, values_.stage());
      };
      const auto await_values = [&] {
        ptx::wgmma_wait<0>();
        ptx::pin_registers(sums);
        ptx::pin_registers(weights);
        values_.release();
      };

      {
        float scores[kScores];
        keys_.wait_until_full(false);
        queries_.wait_until_full(true);
        queue_dot_products<kType, kKeyWidth, kStep>(scores, rows, keys_.stage());
        ptx::wgmma_wait<0>();
        exponentiate(scores);
        round_weights<kType>(scores, weights);
      }
      while (place < last_place) {
        place += kStep;
        float scores[kScores];
        keys_.wait_until_full(gathers);
        turns.begin();
        queue_dot_products<kType, kKeyWidth, kStep>(scores, rows, keys_.stage());
        queue_values();
        turns.end();
        softmax.template add_up<kScores>(weights);
        const OnlineSoftmax<kType> earlier = softmax;
        const bool folds = arith::starts_segment(place);
        if (folds) softmax = {};
        ptx::wgmma_wait<1>();
        exponentiate(scores);
        ptx::pin_registers(scores);
        await_values();
        round_weights<kType>(scores, weights);
        if (folds) {
          totals.fold(earlier, stash, sums);
          totals.put_away(stash, sums);
        } else {
          rescale(sums, rescales);
        }
      }
      queue_values();
      softmax.template add_up<kScores>(weights);
      await_values();
    }

    bool left[2] = {true, true};
    if (!pass.run.has_holes) {
      totals.fold(softmax, stash, sums);
      totals.template finish<kType>(params_, pass.tile, pass.run, first_row, 0, sums, left);
    }
    const TileRow at(params_.grid, pass.tile, first_row + 8 * (quad_lane() % 2));
    const bool is_left = quad_lane() % 2 == 0 ? left[0] : left[1];
    if (quad_lane() >= 2 || !pass.run.holds(at.query)) return false;
    params_.scratch.left_over[row_number(problem_, pass.tile.sequence, at.query, at.head)] = is_left ? 1 : 0;
    return is_left;
  }

  [[nodiscard]] __device__ __forceinline__ Stash make_stash() const {
    if constexpr (kStashIsShared) {
      return SharedStash(shared_ + kStashAt);
    } else {
      return Stash();
    }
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
  if (threadIdx.x == 32 && params.keys.exists) ptx::prefetch_tensor_map(params.keys.map);
  if (threadIdx.x == 32 && params.values.exists) ptx::prefetch_tensor_map(params.values.map);
  __syncthreads();
  ptx::follow_earlier_grid(false);
  if (warp_index() < 4) {
    ptx::shrink_registers<kLoaderRegisters>();
    block.load_all();
  } else {
    ptx::grow_registers<kMultiplierRegisters>();
    block.multiply_all();
  }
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
  const HopperParams params{common, map_keys(problem, problem.keys, problem.key_width, step),
                            map_keys(problem, problem.values, problem.value_width, step)};
  const ForwardKernel& kernel = *std::ranges::find_if(forward_kernels(), [&](const ForwardKernel& each) {
    return problem.key_width <= each.key_width && problem.value_width <= each.value_width;
  });
  const SizedKernel& chosen = problem.queries.dtype == DType::bf16 ? kernel.of_bf16 : kernel.of_f16;
  return launch_kernel(chosen.function, &params,
                       {std::min(common.grid.count(), common.plan.sms), kHopperThreads, chosen.shared_bytes},
                       queue);
}

}  // namespace repro::cuda
