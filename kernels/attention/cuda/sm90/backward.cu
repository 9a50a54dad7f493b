// The gradients of attention on Hopper, for calls with no mask and plain scores.
//
// A block owns 128 queries, or 128 keys, and streams the other kind past them. So each gradient is one chain
// in one block, at the price of computing the weights twice.
#include <algorithm>

#include "kernels/arith/dispatch.hpp"
#include "kernels/attention/cuda/results.cuh"
#include "kernels/attention/cuda/scores.cuh"
#include "kernels/attention/cuda/sm90/stream.cuh"
#include "kernels/cuda/elements.cuh"

namespace repro::cuda {
namespace {

// For the gradients of queries, the maps are of keys and values. For those of keys and values, they are of
// queries and of the output's gradient.
struct HopperBackwardParams : BackwardParams {
  HeadsMap first;
  HeadsMap second;
};

using Constants = RowConstants<float>;

template <DType kType, int kWidth, bool kOfKeys>
class HopperBackward {
  static constexpr int kLines = kOfKeys ? 64 : 128;
  static constexpr int kStages = kOfKeys || kWidth == 64 ? 4 : 2;
  static constexpr int kScores = kLines / 2;
  static constexpr int kSums = kWidth / 2;
  using Own = TileRing<kHopperRows, kWidth, 1>;
  using Other = TileRing<kLines, kWidth, kStages>;

  static constexpr int kOthersAt = 2 * Own::kBytes;
  static constexpr int kConstantsAt = kOthersAt + 2 * Other::kBytes;
  static constexpr int kBarriersAt = kConstantsAt + kStages * kLines * sizeof(Constants);

 public:
  static constexpr int kSharedBytes = kBarriersAt + 4 * Other::kBarrierBytes;

  __device__ __forceinline__ HopperBackward(const HopperBackwardParams& params, ptx::SharedAddress shared)
      : params_(params),
        problem_(params.problem),
        constants_(shared + kConstantsAt),
        own_first_(shared, shared + kBarriersAt),
        own_second_(shared + Own::kBytes, shared + kBarriersAt + Other::kBarrierBytes),
        other_first_(shared + kOthersAt, shared + kBarriersAt + 2 * Other::kBarrierBytes),
        other_second_(shared + kOthersAt + Other::kBytes, shared + kBarriersAt + 3 * Other::kBarrierBytes) {}

  __device__ __forceinline__ void init_barriers() const {
    own_first_.init_barriers();
    own_second_.init_barriers();
    other_first_.init_barriers(64, kOfKeys ? 2 * kGroupThreads : kMultiplyingWarps);
    other_second_.init_barriers();
    ptx::publish_barriers();
  }

  __device__ __forceinline__ void load(const TokenTile& tile) {
    const Sequence& sequence = tile.sequence;
    const Stream stream = find_stream(tile);
    if (stream.first >= stream.end) return;
    const bool is_second = is_second_pair();
    const StridedHeads<const void>& of_queries = is_second ? params_.gradients.out : problem_.queries;
    const StridedHeads<const void>& of_keys = is_second ? problem_.values : problem_.keys;
    const HeadsMap& map = is_second ? params_.second : params_.first;
    const int width = is_second ? problem_.value_width : problem_.key_width;
    Own own = is_second ? own_second_ : own_first_;
    Other other = is_second ? other_second_ : other_first_;
    own.template fill_by_lines<kType>(
        [&](int line) {
          const TileRow at(params_.grid, tile, line);
          return kOfKeys ? key_line(problem_, of_keys, sequence, at.query < tile.end ? at.query : -1, at.head)
                         : at.line(of_queries, sequence, stream.run);
        },
        kType, width);
    if constexpr (!kOfKeys) {
      other.template stream_keys<kType>(problem_, map, of_keys, width, tile, stream.run, stream.first,
                                        stream.end);
    } else {
      const int group = problem_.group();
      for (int head = tile.first_head * group; head < (tile.first_head + 1) * group; ++head) {
        for (int first = stream.first; first < stream.end; first += kLines)
          load_queries(other, map, of_queries, width, sequence, first, head);
      }
    }
  }

  __device__ __forceinline__ void multiply(const TokenTile& tile) {
    const int warp = warp_index() - 4;
    const int first_row = 16 * warp + lane_index() / 4;
    const Stream stream = find_stream(tile);
    float sums[kSums] = {};
    float value_sums[kSums] = {};
    if (stream.first < stream.end) add_gradients(tile, stream, warp, sums, value_sums);

    const auto store = [&](const StridedHeads<void>& view, int width, double factor, float(&of_view)[kSums]) {
      std::int64_t rows[2];
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const TileRow at(params_.grid, tile, first_row + 8 * row);
        const arith::KeySlot slot = arith::find_slot(problem_, tile.sequence, at.query);
        rows[row] = at.query >= tile.end ? kNoRow
                    : kOfKeys            ? view.index(slot.batch, slot.token, at.head)
                                         : at.index(view, tile.sequence);
      }
      store_rows<kType>(view, width, 0, rows, {static_cast<float>(factor), static_cast<float>(factor)},
                        of_view);
    };
    const GradientViews& gradients = params_.gradients;
    store(kOfKeys ? gradients.keys : gradients.queries, problem_.key_width, problem_.factors.scale, sums);
    if constexpr (kOfKeys)
      store(gradients.values, problem_.value_width, problem_.factors.value_scale, value_sums);
  }

 private:
  // The keys that the block's queries see, or the queries that see its keys, from the edge of a step on.
  struct Stream {
    int first;
    int end;
    Run run;  // of the block's queries
  };

  // With no mask, those that see a key are neighbours.
  [[nodiscard]] __device__ __forceinline__ int2 queries_seeing(const Sequence& sequence, int key) const {
    const std::int64_t own = key - sequence.diagonal;
    const std::int64_t reach = problem_.window != 0 ? problem_.window : INT_MAX;
    return {static_cast<int>(max(problem_.causal ? own : own - reach + 1, std::int64_t{0})),
            static_cast<int>(min(own + reach, std::int64_t{sequence.queries}))};
  }

  [[nodiscard]] __device__ __forceinline__ Stream find_stream(const TokenTile& tile) const {
    const Sequence& sequence = tile.sequence;
    // Earlier queries have no key, and form a run of their own.
    const int first_with_keys = problem_.causal ? max(-sequence.diagonal, 0) : 0;
    if constexpr (kOfKeys) {
      const int first = queries_seeing(sequence, tile.first).x;
      const int end = queries_seeing(sequence, tile.end - 1).y;
      return {first < end ? first - (first - first_with_keys) % kLines : end, end, {}};
    } else {
      if (first_with_keys >= tile.end) return {};
      Run run = find_run(params_, sequence, tile.first_head, max(tile.first, first_with_keys), tile.end);
      run.first = tile.first;
      return {run.first_rank < run.end_rank ? step_start(sequence, run.first_rank, kLines) : run.end_rank,
              run.end_rank, run};
    }
  }

  // The rows' constants come with the queries.
  __device__ __forceinline__ void load_queries(Other& ring, const HeadsMap& map,
                                               const StridedHeads<const void>& view, int width,
                                               const Sequence& sequence, int first, int head) const {
    const int token = sequence.first_query + first;
    const int own_line = Other::first_line() + lane_index();
    const Constants constants = static_cast<const Constants*>(params_.scratch.row_constants)[row_number(
        problem_, sequence, min(first + own_line, sequence.queries - 1), head)];
    ring.wait_until_empty();
    if (!is_second_pair())
      ptx::shared_at<Constants>(constants_with(ring) + own_line * sizeof(Constants)) = constants;
    if (map.exists() && first + kLines <= sequence.queries) {
      return ring.fill_by_tma(map, lane_index() == 0, Other::first_line(),
                              {sequence.query_batch, token + Other::first_line()}, head, Other::kWarpLines);
    }
    ring.template fill_by_lines<kType>(
        [&](int line) {
          return first + line < sequence.queries ? line_of(view, sequence.query_batch, token + line, head)
                                                 : nullptr;
        },
        kType, width);
  }

  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress constants_with(const Other& ring) const {
    return constants_ + ring.index() * kLines * sizeof(Constants);
  }

  __device__ __forceinline__ void add_gradients(const TokenTile& tile, const Stream& stream, int warp,
                                                float (&sums)[kSums], float (&value_sums)[kSums]) {
    const int first_row = 16 * warp + lane_index() / 4;
    const auto to_exponent = static_cast<float>(problem_.factors.to_exponent);
    const auto value_scale = static_cast<float>(problem_.factors.value_scale);
    VisibleColumns visible{};
    Constants own_constants[2] = {};
    if constexpr (!kOfKeys) visible = find_visible(params_, tile, stream.run, first_row);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const TileRow at(params_.grid, tile, first_row + 8 * row);
      if constexpr (kOfKeys) {
        const int2 queries = queries_seeing(tile.sequence, at.query);
        visible.first[row] = queries.x;
        visible.end[row] = queries.y;
      } else if (at.query < tile.end) {
        own_constants[row] = static_cast<const Constants*>(
            params_.scratch.row_constants)[row_number(problem_, tile.sequence, at.query, at.head)];
      }
    }
    const auto constants_of = [&](int element) {
      if constexpr (!kOfKeys) return own_constants[row_of(element)];
      const auto pair = ptx::shared_at<Elements<Constants, 2>>(
          constants_with(other_first_) + (element / 4 * 8 + 2 * quad_lane()) * sizeof(Constants));
      return pair.at[element % 2];
    };
    const int own_offset = warp / 4 * 64 * kChunkBytes;
    own_first_.wait_until_full();
    own_second_.wait_until_full();

    for (int passes = kOfKeys ? problem_.group() : 1; passes > 0; --passes) {
      for (int first = stream.first; first < stream.end; first += kLines) {
        float scores[kScores];
        float gradients[kScores];
        other_first_.wait_until_full();
        queue_dot_products<kType, kWidth, kLines>(scores, own_first_.stage() + own_offset,
                                                  other_first_.stage());
        other_second_.wait_until_full();
        queue_dot_products<kType, kWidth, kLines>(gradients, own_second_.stage() + own_offset,
                                                  other_second_.stage());

        ptx::wgmma_wait<1>();
        ptx::pin_registers(scores);
        visible.from(first).hide_others(scores);
#pragma unroll
        for (int i = 0; i < kScores; ++i) {
          scores[i] = power_on_grid(scores[i], to_exponent, arith::kWeightGrid - constants_of(i).maximum);
        }
        std::uint32_t weights[kScores / 2];
        round_weights<kType>(scores, weights);
        ptx::pin_registers(weights);
        // A wait that is over already, but is a loop. It keeps the compiler from putting off the weights.
        other_first_.wait_until_full();

        ptx::wgmma_wait<0>();
        ptx::pin_registers(gradients);
        if constexpr (!kOfKeys) other_second_.release();
#pragma unroll
        for (int i = 0; i < kScores; ++i) {
          const float2 pair = unpack_pair<kType>(weights[i / 2]);
          gradients[i] =
              (i % 2 == 0 ? pair.x : pair.y) * fmaf(gradients[i], value_scale, -constants_of(i).row_dot);
        }
        std::uint32_t rounded[kScores / 2];
        round_weights<kType>(gradients, rounded);
        ptx::pin_registers(rounded);
        if constexpr (kOfKeys)
          queue_weighted_lines<kType, kWidth, kLines>(value_sums, weights, other_second_.stage());
        queue_weighted_lines<kType, kWidth, kLines>(sums, rounded, other_first_.stage());

        ptx::wgmma_wait<0>();
        ptx::pin_registers(sums);
        if constexpr (kOfKeys) {
          ptx::pin_registers(value_sums);
          other_second_.release();
          other_first_.release_by_lanes();
        } else {
          other_first_.release();
        }
      }
    }
  }

  const HopperBackwardParams& params_;
  const AttentionProblem& problem_;
  ptx::SharedAddress constants_;
  Own own_first_;
  Own own_second_;
  Other other_first_;
  Other other_second_;
};

template <DType kType, int kWidth, bool kOfKeys>
__global__ void __launch_bounds__(kHopperThreads, 1)
    hopper_backward(const __grid_constant__ HopperBackwardParams params) {
  extern __shared__ __align__(kTileAlignment) char backward_shared[];
  HopperBackward<kType, kWidth, kOfKeys> block(params, ptx::shared_address(backward_shared));
  if (threadIdx.x == 0) block.init_barriers();
  __syncthreads();
  ptx::follow_earlier_grid(false);
  const TokenTile tile = find_tile(params.problem, params.grid, static_cast<int>(blockIdx.x));
  if (tile.first >= tile.end) return;
  split_roles<40>([&] { block.load(tile); }, [&] { block.multiply(tile); });
}

template <bool kOfKeys>
SizedKernel backward_kernel(DType dtype, int width) {
  const auto of_type = [width]<DType kType>(arith::Constant<kType>) {
    return width <= 64 ? SizedKernel{reinterpret_cast<const void*>(hopper_backward<kType, 64, kOfKeys>),
                                     HopperBackward<kType, 64, kOfKeys>::kSharedBytes}
                       : SizedKernel{reinterpret_cast<const void*>(hopper_backward<kType, 128, kOfKeys>),
                                     HopperBackward<kType, 128, kOfKeys>::kSharedBytes};
  };
  return dtype == DType::bf16 ? of_type(arith::Constant<DType::bf16>{})
                              : of_type(arith::Constant<DType::f16>{});
}

}  // namespace

cudaError_t prepare_hopper_backward() {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const cudaError_t status =
        load_sized_kernels({backward_kernel<true>(dtype, 64), backward_kernel<true>(dtype, 128),
                            backward_kernel<false>(dtype, 64), backward_kernel<false>(dtype, 128)});
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_hopper_backward(BackwardParams common, const Queue& queue) {
  const AttentionProblem& problem = common.problem;
  const auto launch = [&](const SizedKernel& kernel, const TileGrid& grid, const HeadsMap& first,
                          const HeadsMap& second) {
    if (grid.count() == 0) return cudaSuccess;
    common.grid = grid;
    const HopperBackwardParams params{common, first, second};
    return launch_kernel(kernel.function, &params, {grid.count(), kHopperThreads, kernel.shared_bytes},
                         queue);
  };
  const int width = std::max(problem.key_width, problem.value_width);
  const cudaError_t status =
      launch(backward_kernel<true>(problem.queries.dtype, width), key_tiles(problem, kHopperRows),
             map_queries(problem, problem.queries, problem.key_width, 32),
             map_queries(problem, common.gradients.out, problem.value_width, 32));
  if (status != cudaSuccess) return status;
  return launch(backward_kernel<false>(problem.queries.dtype, width), query_tiles(problem, kHopperRows),
                map_keys(problem, problem.keys, problem.key_width, 64),
                map_keys(problem, problem.values, problem.value_width, 64));
}

}  // namespace repro::cuda
