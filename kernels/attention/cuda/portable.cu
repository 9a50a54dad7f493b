// Ordered attention for any GPU, type, width, layout and mask. A block takes a tile of 64 rows through its
// keys.
#include "kernels/attention/cuda/products.cuh"
#include "kernels/attention/cuda/results.cuh"
#include "kernels/attention/cuda/scores.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {
namespace {

constexpr int kRows = 64;
constexpr int kThreads = 128;

// Wider heads take several loads for their scores, and several passes for their values.
REPRO_HOST_DEVICE constexpr int line_bytes(int step, bool is_turing) {
  return (is_turing ? 16384 : 32768) / step;
}

template <DType kType, int kStep>
class PortableAttention {
  using Real = RealOf<kType>;
  static constexpr int kLineBytes = line_bytes(kStep, kIsTuring);
  static constexpr int kColumns = kLineBytes / size_of(kType);
  static constexpr int kSums = kColumns / 2;
  static constexpr int kScores = kStep / 2;
  using Stash = LocalStash<Real, kSums>;

 public:
  __device__ __forceinline__ PortableAttention(const AttentionParams& params, ptx::SharedAddress shared)
      : params_(params),
        problem_(params.problem),
        queries_{shared},
        keys_{shared + kRows * kLineBytes},
        values_{keys_.start + kStep * kLineBytes},
        step_keys_(&ptx::shared_at<int>(values_.start + kStep * kLineBytes)),
        first_row_(16 * warp_index() + lane_index() / 4) {}

  // Returns whether any row is in doubt.
  __device__ __forceinline__ bool attend(const TokenTile& tile, const Run& run, int first_column) {
    const Sequence& sequence = tile.sequence;
    const int key_head = tile.first_head / problem_.group();
    const char* query = TileRow(params_.grid, tile, 16 * warp_index() + lane_index() % 16)
                            .line(problem_.queries, sequence, run);
    const VisibleColumns visible = find_visible(params_, tile, run, first_row_);
    const Columns value_columns = columns_from<kType>(first_column, problem_.value_width, kColumns);
    const bool keeps_queries = problem_.key_width <= kColumns;

    KeyFinder finder(run);
    int key = -1;
    const auto load_depth = [&](int first, bool with_queries) {
      const Columns columns = columns_from<kType>(first, problem_.key_width, kColumns);
      if (with_queries) load_lines<kType>(queries_, query, problem_.queries, columns);
      load_lines<kType>(keys_, key_line(problem_, problem_.keys, sequence, key, key_head), problem_.keys,
                        columns);
      ptx::commit_copies();
    };

    OnlineSoftmax<kType> softmax;
    Totals<Real, kSums, Stash> totals;
    Stash stash;
    Real sums[kSums] = {};
    Weights<kType, kScores> weights;
    const int first_rank = step_start(sequence, run.first_rank, kStep);
    // A round loads a step's keys, adds the values of the step before it, and then weighs the keys.
    for (int rank = first_rank; run.first_rank < run.end_rank; rank += kStep) {
      const bool is_past_end = rank >= run.end_rank;
      __syncthreads();
      if (!is_past_end) {
        const int first_line = warp_index() * (kStep / 4);
        key = finder.find(params_, sequence, tile.first_head, run, rank + first_line, kStep / 4);
        if (lane_index() < kStep / 4) step_keys_[first_line + lane_index()] = key;
      }
      if (rank > first_rank) {
        ptx::wait_for_copies<0>();
        __syncthreads();
      }
      if (!is_past_end) load_depth(0, rank == first_rank || !keeps_queries);
      if (rank > first_rank) add_weighted_lines<kType>(sums, weights, values_, value_columns.chunks);
      if (is_past_end) break;
      if (rank > first_rank && arith::starts_segment(rank + sequence.first_place)) {
        totals.fold(softmax, stash, sums);
        totals.put_away(stash, sums);
        softmax = {};
      }

      Real scores[kScores] = {};
      for (int first = 0; first == 0 || first < problem_.key_width; first += kColumns) {
        if (first > 0) {
          __syncthreads();
          load_depth(first, true);
        }
        ptx::wait_for_copies<0>();
        __syncthreads();
        if (first == 0) {
          load_lines<kType>(values_, key_line(problem_, problem_.values, sequence, key, key_head),
                            problem_.values, value_columns);
          ptx::commit_copies();
        }
        add_dot_products<kType>(scores, queries_, keys_, min(problem_.key_width - first, kColumns));
      }
      const auto key_of = [this](int column) { return step_keys_[column]; };
      if (run.adjusts) adjust_scores(params_, tile, run, first_row_, rank, key_of, scores);
      visible.from(rank).hide_others(scores);
      Real rescales[2];
      softmax.step(scores, static_cast<Real>(problem_.factors.to_exponent), weights, rescales);
      rescale(sums, rescales);
      if (problem_.kept.data != nullptr) drop_out(tile, run, key_of, weights);
    }
    totals.fold(softmax, stash, sums);
    bool in_doubt[2];
    totals.template finish<kType>(params_, tile, run, first_row_, first_column, sums, in_doubt);
    return __syncthreads_or(in_doubt[0] || in_doubt[1]) != 0;
  }

  __device__ __forceinline__ void attend_tile(const TokenTile& tile) {
    // The keys of a query on its own are exactly those that it sees.
    int alone_until = 0;
    for (int query = tile.first; query < tile.end;) {
      const Run run = find_run(params_, tile.sequence, tile.first_head, query,
                               query < alone_until ? query + 1 : tile.end);
      bool in_doubt = false;
      if (is_left_over(tile, run)) {
        for (int first = 0; first == 0 || first < problem_.value_width; first += kColumns) {
          in_doubt |= attend(tile, run, first);
        }
      }
      if (in_doubt && run.end > query + 1) {
        alone_until = run.end;
      } else {
        query = run.end;
      }
    }
  }

 private:
  [[nodiscard]] __device__ __forceinline__ bool is_left_over(const TokenTile& tile, const Run& run) const {
    if (params_.scratch.left_over == nullptr) return true;
    const TileRow at(params_.grid, tile, static_cast<int>(threadIdx.x));
    return __syncthreads_or(
               run.holds(at.query) &&
               params_.scratch.left_over[row_number(problem_, tile.sequence, at.query, at.head)] != 0) != 0;
  }

  __device__ __forceinline__ void drop_out(const TokenTile& tile, const Run& run, const auto& key_of,
                                           Weights<kType, kScores>& weights) const {
    const char* rows[2] = {
        TileRow(params_.grid, tile, first_row_).line(problem_.kept, tile.sequence, run),
        TileRow(params_.grid, tile, first_row_ + 8).line(problem_.kept, tile.sequence, run)};
    std::uint64_t dropped = 0;
#pragma unroll 8
    for (int i = 0; i < kScores; ++i) {
      const char* row = row_of(i) == 0 ? rows[0] : rows[1];
      const int key = key_of(column_of(i) + 2 * quad_lane());
      if (row != nullptr && key >= 0 && row[key * problem_.kept.element_stride] == 0) dropped |= 1ULL << i;
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      if ((dropped >> i & 1) == 0) continue;
      if constexpr (arith::is_half(kType)) {
        weights[i / 2] &= i % 2 == 0 ? 0xFFFF0000 : 0xFFFF;
      } else {
        weights[i] = 0;
      }
    }
  }

  const AttentionParams& params_;
  const AttentionProblem& problem_;
  LineTile<kRows> queries_;
  LineTile<kStep> keys_;
  LineTile<kStep> values_;
  int* step_keys_;
  int first_row_;
};

template <DType kType, int kStep>
__global__ void __launch_bounds__(kThreads, 2)
    portable_attention(const __grid_constant__ AttentionParams params) {
  extern __shared__ __align__(kChunkBytes) char portable_shared[];
  const bool follows_hopper = params.scratch.left_over != nullptr;
  ptx::follow_earlier_grid(follows_hopper);
  if (follows_hopper) {
    bool any = false;
    for (int block = static_cast<int>(threadIdx.x); block < params.plan.sms; block += kThreads) {
      any |= params.scratch.blocks_with_left_over[block] != 0;
    }
    if (__syncthreads_or(any) == 0) return;
  }
  if constexpr (kIsTuring && arith::is_half(kType)) {
    __trap();  // The call has been refused.
  } else {
    PortableAttention<kType, kStep> block(params, ptx::shared_address(portable_shared));
    for (auto index = blockIdx.x; index < params.grid.count(); index += gridDim.x) {
      block.attend_tile(find_tile(params.problem, params.grid, static_cast<int>(index)));
    }
  }
}

template <DType kType, int kStep>
SizedKernel kernel(bool is_turing) {
  return {reinterpret_cast<const void*>(portable_attention<kType, kStep>),
          (kRows + 2 * kStep) * line_bytes(kStep, is_turing) + kStep * static_cast<int>(sizeof(int))};
}

SizedKernel kernel_for(const AttentionProblem& problem, bool is_turing) {
  using enum DType;
  const DType dtype = problem.queries.dtype;
  if (dtype == f64) return kernel<f64, 64>(is_turing);
  if (!problem.uses_tensor_cores()) return kernel<f32, 64>(is_turing);
  if (arith::step_length(problem) == 128)
    return dtype == bf16 ? kernel<bf16, 128>(is_turing) : kernel<f16, 128>(is_turing);
  return dtype == bf16 ? kernel<bf16, 64>(is_turing) : kernel<f16, 64>(is_turing);
}

}  // namespace

cudaError_t prepare_portable_attention(bool is_turing) {
  using enum DType;
  return load_sized_kernels({kernel<bf16, 128>(is_turing), kernel<f16, 128>(is_turing),
                             kernel<bf16, 64>(is_turing), kernel<f16, 64>(is_turing),
                             kernel<f32, 64>(is_turing), kernel<f64, 64>(is_turing)});
}

cudaError_t launch_portable_attention(AttentionParams params, const Queue& queue) {
  params.grid = query_tiles(params.problem, kRows, params.plan.decoded_queries);
  // After Hopper's kernel, only a mask's holes make work likely. Few blocks find that out sooner.
  const int after_hopper =
      params.problem.is_masked() ? 2 * params.plan.sms : arith::ceil_div(params.plan.sms, 8);
  const int blocks = params.scratch.left_over != nullptr ? after_hopper : params.grid.count();
  const SizedKernel chosen = kernel_for(params.problem, params.is_turing);
  return launch_kernel(chosen.function, &params, {blocks, kThreads, chosen.shared_bytes}, queue);
}

}  // namespace repro::cuda
