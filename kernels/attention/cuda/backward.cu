// The gradients of attention for any GPU, type, width, layout and mask.
//
// A block owns 64 queries, or 64 keys, and streams the other kind past them. So each gradient is one chain in
// one block, at the price of computing the weights twice.
#include "kernels/arith/dispatch.hpp"
#include "kernels/attention/cuda/products.cuh"
#include "kernels/attention/cuda/results.cuh"
#include "kernels/attention/cuda/scores.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {
namespace {

constexpr int kLines = 64;
constexpr int kThreads = 128;
constexpr int kScores = kLines / 2;
// Wider heads take several loads for their scores, and several passes for their gradients.
REPRO_HOST_DEVICE constexpr int line_bytes(bool is_turing) { return is_turing ? 128 : 256; }
constexpr int kLineBytes = line_bytes(kIsTuring);
constexpr int kTileBytes = kLines * kLineBytes;

// A quad for each query and head. Each lane has eight of the dot product's chains.
template <class Real>
__global__ void __launch_bounds__(kThreads)
    find_row_constants(const __grid_constant__ BackwardParams params) {
  const AttentionProblem& problem = params.problem;
  const GradientViews& gradients = params.gradients;
  ptx::follow_earlier_grid(false);
  const TokenTile tile = find_tile(problem, params.grid, static_cast<int>(blockIdx.x));
  const TileRow at(params.grid, tile, static_cast<int>(threadIdx.x / 4));
  const int width = at.query < tile.end ? problem.value_width : 0;
  const auto element = [&](const auto& view, int column) {
    return arith::load_real<Real>(view.data, view.dtype,
                                  at.index(view, tile.sequence) + column * view.element_stride);
  };
  Real chains[8] = {};
  const DType dtype = problem.out.dtype;
  if (arith::is_half(dtype) && has_aligned_heads(problem.out, width) &&
      has_aligned_heads(gradients.out, width)) {
    const auto pieces_of = [&](const auto& view) {
      return reinterpret_cast<const Elements<std::uint16_t, 8>*>(
          static_cast<const std::uint16_t*>(view.data) + at.index(view, tile.sequence));
    };
#pragma unroll 4
    for (int piece = quad_lane(); 8 * piece < width; piece += 4) {
      const auto gradient = pieces_of(gradients.out)[piece];
      const auto out = pieces_of(problem.out)[piece];
#pragma unroll
      for (int i = 0; i < 8; ++i)
        chains[i] =
            fma(Real{arith::widen(gradient.at[i], dtype)}, Real{arith::widen(out.at[i], dtype)}, chains[i]);
    }
  } else {
    for (int first = 8 * quad_lane(); first < width; first += 32) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (first + i < width)
          chains[i] = fma(element(gradients.out, first + i), element(problem.out, first + i), chains[i]);
      }
    }
  }
  const Real dot = sum_over_quad(((chains[0] + chains[1]) + (chains[2] + chains[3])) +
                                 ((chains[4] + chains[5]) + (chains[6] + chains[7])));
  if (at.query >= tile.end || quad_lane() != 0) return;

  using Rules = arith::AttentionRules<Real>;
  const Real logsumexp = element(problem.logsumexp, 0);
  static_cast<RowConstants<Real>*>(
      params.scratch.row_constants)[row_number(problem, tile.sequence, at.query, at.head)] = {
      Rules::backward_maximum(logsumexp), dot};
  if (gradients.sinks.data == nullptr) return;
  arith::store_real(gradients.sinks.data, gradients.sinks.dtype, at.index(gradients.sinks, tile.sequence),
                    Rules::sink_gradient(arith::load_real<Real>(problem.sinks, at.head), logsumexp, dot));
}

// What the block knows of the 64 lines that are passing.
template <class Real>
struct Passing {
  KeyBits seen[kLines];  // by each query
  RowConstants<Real> constants[kLines];
  int keys[kLines];
};

// One visible pair of a query and a key.
struct Pair {
  int query;
  int head;
  int key;
  int rank;
};

template <DType kType>
class PortableBackward {
  using Real = RealOf<kType>;
  static constexpr int kColumns = kLineBytes / size_of(kType);
  static constexpr int kSums = kColumns / 2;

  // The addresses of a lane's line in the two views that a side has: queries and the output's gradient, or
  // keys and values.
  struct Side {
    const StridedHeads<const void>& first_view;
    const StridedHeads<const void>& second_view;
    const char* first;
    const char* second;
  };

 public:
  __device__ __forceinline__ PortableBackward(const BackwardParams& params, ptx::SharedAddress shared)
      : params_(params),
        problem_(params.problem),
        own_{{shared}, {shared + kTileBytes}},
        other_{{shared + 2 * kTileBytes}, {shared + 3 * kTileBytes}},
        passing_(ptx::shared_at<Passing<Real>>(shared + 4 * kTileBytes)),
        own_line_(16 * warp_index() + lane_index() % 16),
        first_row_(16 * warp_index() + lane_index() / 4) {}

  __device__ __forceinline__ void of_queries(const TokenTile& tile) {
    for (int query = tile.first; query < tile.end;) {
      const Run run = find_run(params_, tile.sequence, tile.first_head, query, tile.end);
      for (int column = 0; column == 0 || column < problem_.key_width; column += kColumns)
        of_run(tile, run, column);
      query = run.end;
    }
  }

  __device__ __forceinline__ void of_keys(const TokenTile& tile) {
    for (int column = 0; column < max(problem_.key_width, problem_.value_width); column += kColumns) {
      Real key_sums[kSums] = {};
      Real value_sums[kSums] = {};
      holds_own_ = false;
      for (int head = tile.first_head * problem_.group(); head < (tile.first_head + 1) * problem_.group();
           ++head) {
        for (int query = 0; query < tile.sequence.queries;)
          query = add_queries(tile, query, head, column, key_sums, value_sums);
      }
      const auto store = [&](const StridedHeads<void>& view, int width, double factor, Real(&sums)[kSums]) {
        std::int64_t rows[2];
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          const int key = tile.first + first_row_ + 8 * row;
          const arith::KeySlot slot = arith::find_slot(problem_, tile.sequence, key);
          rows[row] = key < tile.end ? view.index(slot.batch, slot.token, tile.first_head) : kNoRow;
        }
        store_rows<kType>(view, width, column, rows, {static_cast<Real>(factor), static_cast<Real>(factor)},
                          sums);
      };
      store(params_.gradients.keys, problem_.key_width, problem_.factors.scale, key_sums);
      store(params_.gradients.values, problem_.value_width, problem_.factors.value_scale, value_sums);
    }
  }

 private:
  [[nodiscard]] __device__ __forceinline__ bool is_wide() const {
    return max(problem_.key_width, problem_.value_width) > kColumns;
  }

  [[nodiscard]] __device__ __forceinline__ Side query_side(const Sequence& sequence, int query, int head,
                                                           bool exists) const {
    const auto line = [&](const StridedHeads<const void>& view) {
      return exists ? line_of(view, sequence.query_batch, sequence.first_query + query, head) : nullptr;
    };
    return {problem_.queries, params_.gradients.out, line(problem_.queries), line(params_.gradients.out)};
  }

  [[nodiscard]] __device__ __forceinline__ Side key_side(const Sequence& sequence, int key,
                                                         int key_head) const {
    return {problem_.keys, problem_.values, key_line(problem_, problem_.keys, sequence, key, key_head),
            key_line(problem_, problem_.values, sequence, key, key_head)};
  }

  [[nodiscard]] __device__ __forceinline__ RowConstants<Real> constants_of(const Sequence& sequence,
                                                                           int query, int head) const {
    return static_cast<const RowConstants<Real>*>(
        params_.scratch.row_constants)[row_number(problem_, sequence, query, head)];
  }

  // Takes both dot products of every pair, and leaves the other side's lines from `column` on in its tiles.
  __device__ __forceinline__ void multiply(const Side& own, const Side& other, int column,
                                           Real (&scores)[kScores], Real (&gradients)[kScores]) {
    const int depths = max(arith::ceil_div(max(problem_.key_width, problem_.value_width), kColumns), 1);
    for (int round = 0; round < depths + (is_wide() ? 1 : 0); ++round) {
      const int first = round < depths ? round * kColumns : column;
      if (round > 0) __syncthreads();
#pragma unroll 1
      for (int which = round < depths && !holds_own_ ? 0 : 2; which < 4; ++which) {
        const bool is_second = which % 2 == 1;
        const StridedHeads<const void>& view = which < 2 ? (is_second ? own.second_view : own.first_view)
                                                         : (is_second ? other.second_view : other.first_view);
        const char* line =
            which < 2 ? (is_second ? own.second : own.first) : (is_second ? other.second : other.first);
        load_lines<kType>(
            LineTile<kLines>{own_[0].start + which * kTileBytes}, line, view,
            columns_from<kType>(first, is_second ? problem_.value_width : problem_.key_width, kColumns));
      }
      ptx::commit_copies();
      ptx::wait_for_copies<0>();
      __syncthreads();
      if (round == depths) break;
      add_dot_products<kType>(scores, own_[0], other_[0], min(problem_.key_width - first, kColumns));
      add_dot_products<kType>(gradients, own_[1], other_[1], min(problem_.value_width - first, kColumns));
    }
    holds_own_ = !is_wide();
  }

  [[nodiscard]] __device__ __forceinline__ Real weight_of(Real score, Real maximum) const {
    const auto to_exponent = static_cast<Real>(problem_.factors.to_exponent);
    if constexpr (arith::is_half(kType)) {
      return unpack_pair<kType>(
                 pack_pair<kType>(power_on_grid(score, to_exponent, arith::kWeightGrid - maximum), 0))
          .x;
    } else {
      return arith::AttentionRules<Real>::exp2(score * to_exponent - maximum);
    }
  }

  // Turns a pair's two dot products into the factors of dO, and of the query or key.
  __device__ __forceinline__ void differentiate(const Sequence& sequence, const Pair& pair,
                                                const RowConstants<Real>& constants, bool stores_bias,
                                                Real& score, Real& gradient) const {
    const auto at = [&](const auto& view) {
      return view.index(sequence.query_batch, sequence.first_query + pair.query, pair.head) +
             pair.key * view.element_stride;
    };
    const Real capped = ScoreAdjuster<Real>::capped(problem_.factors, score);
    const Real weight = weight_of(ScoreAdjuster<Real>(params_, sequence, pair.query, pair.head)
                                      .biased(problem_, capped, pair.key, pair.rank),
                                  constants.maximum);
    const bool is_kept =
        problem_.kept.data == nullptr || static_cast<const char*>(problem_.kept.data)[at(problem_.kept)] != 0;
    gradient = weight * fma(is_kept ? gradient : 0, static_cast<Real>(problem_.factors.value_scale),
                            -constants.row_dot);
    if (const StridedHeads<void>& bias = params_.gradients.bias; stores_bias && bias.data != nullptr) {
      arith::store_real(bias.data, bias.dtype, at(bias), gradient + 0);
    }
    if (problem_.factors.capped) gradient *= fma(-capped, capped, Real{1});
    score = is_kept ? weight : 0;
  }

  // `sees`, `pair_of` and `constants_at` take a lane's row, 0 or 1, and a column.
  __device__ __forceinline__ void differentiate_all(const Sequence& sequence, bool is_plain, bool stores_bias,
                                                    const auto& sees, const auto& pair_of,
                                                    const auto& constants_at, Real (&scores)[kScores],
                                                    Real (&gradients)[kScores]) const {
    if (is_plain && problem_.kept.data == nullptr) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) {
        const int column = column_of(i) + 2 * quad_lane();
        const RowConstants<Real> constants = constants_at(row_of(i), column);
        const Real weight = weight_of(scores[i], constants.maximum);
        const Real gradient =
            weight * fma(gradients[i], static_cast<Real>(problem_.factors.value_scale), -constants.row_dot);
        const bool seen = sees(row_of(i), column);
        scores[i] = seen ? weight : 0;
        gradients[i] = seen ? gradient : 0;
      }
      return;
    }
    for_each_element<4>(
        [&](int i, int column) {
          if (sees(row_of(i), column)) {
            differentiate(sequence, pair_of(row_of(i), column), constants_at(row_of(i), column), stores_bias,
                          scores[i], gradients[i]);
          } else {
            scores[i] = gradients[i] = 0;
          }
        },
        scores, gradients);
  }

  __device__ __forceinline__ void add_lines(Real (&sums)[kSums], const Real (&factors)[kScores], int which,
                                            int column, int width) const {
    Weights<kType, kScores> weights;
    round_weights<kType>(factors, weights);
    add_weighted_lines<kType>(sums, weights, other_[which],
                              columns_from<kType>(column, width, kColumns).chunks);
  }

  __device__ __forceinline__ void of_run(const TokenTile& tile, const Run& run, int column) {
    const Sequence& sequence = tile.sequence;
    const TileRow loaded(params_.grid, tile, own_line_);
    const Side own = query_side(sequence, loaded.query, loaded.head, run.holds(loaded.query));
    const TileRow rows[2] = {{params_.grid, tile, first_row_}, {params_.grid, tile, first_row_ + 8}};
    VisibleColumns visible = find_visible(params_, tile, run, first_row_);
    RowConstants<Real> constants[2] = {};
    std::int64_t stored[2] = {kNoRow, kNoRow};
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      if (run.holds(rows[row].query)) {
        constants[row] = constants_of(sequence, rows[row].query, rows[row].head);
        stored[row] = rows[row].index(params_.gradients.queries, sequence);
      } else {
        visible.end[row] = visible.first[row];
      }
    }
    KeyFinder finder(run);
    Real sums[kSums] = {};
    holds_own_ = false;
    for (int rank = step_start(sequence, run.first_rank, kLines);
         run.first_rank < run.end_rank && rank < run.end_rank; rank += kLines) {
      const int key = finder.find(params_, sequence, tile.first_head, run, rank + 16 * warp_index(), 16);
      __syncthreads();
      if (lane_index() < 16) passing_.keys[own_line_] = key;
      Real scores[kScores] = {};
      Real gradients[kScores] = {};
      multiply(own, key_side(sequence, key, tile.first_head / problem_.group()), column, scores, gradients);
      differentiate_all(
          sequence, !run.adjusts && params_.gradients.bias.data == nullptr, true,
          [&](int row, int at) { return visible.sees(row, rank + at); },
          [&](int row, int at) {
            return Pair{rows[row].query, rows[row].head, passing_.keys[at], rank + at};
          },
          [&](int row, int /*at*/) { return constants[row]; }, scores, gradients);
      add_lines(sums, gradients, 0, column, problem_.key_width);
    }
    const auto scale = static_cast<Real>(problem_.factors.scale);
    store_rows<kType>(params_.gradients.queries, problem_.key_width, column, stored, {scale, scale}, sums);
  }

  // Adds up to 64 queries of one run, from `first` on, and returns where the next start.
  __device__ __forceinline__ int add_queries(const TokenTile& tile, int first, int head, int column,
                                             Real (&key_sums)[kSums], Real (&value_sums)[kSums]) {
    const Sequence& sequence = tile.sequence;
    const Unmasked leader = unmasked_keys(params_, sequence, first, head);
    int end = first;
    bool is_biased = false;
    bool may_see = false;
    for (int joined = 32; joined == 32 && end < first + kLines; end += joined) {
      const int query = min(end + lane_index(), sequence.queries - 1);
      const Unmasked unmasked = unmasked_keys(params_, sequence, query, head);
      const bool joins = end + lane_index() < sequence.queries && unmasked.origin == leader.origin &&
                         (unmasked.count == 0) == (leader.count == 0);
      joined = leading_lanes(joins);
      const int2 keys = visible_span(problem_, sequence, query, unmasked);
      is_biased |= __any_sync(kWholeWarp, joins && unmasked.is_biased) != 0;
      may_see |= __any_sync(kWholeWarp, joins && keys.x < tile.end && keys.y > tile.first) != 0;
    }
    if (!may_see) return end;

    const int query = first + own_line_;
    const bool exists = query < end && lane_index() < 16;
    const KeyBits bits = find_key_bits(params_, sequence, exists ? query : -1, head, tile.first);
    if (__syncthreads_or(bits.visible != 0) == 0) return end;
    if (lane_index() < 16) {
      passing_.seen[own_line_] = bits;
      passing_.constants[own_line_] = exists ? constants_of(sequence, query, head) : RowConstants<Real>{};
    }
    const int key = tile.first + own_line_;
    Real scores[kScores] = {};
    Real gradients[kScores] = {};
    multiply(key_side(sequence, key < tile.end ? key : -1, tile.first_head),
             query_side(sequence, query, head, bits.visible != 0), column, scores, gradients);
    differentiate_all(
        sequence, !is_biased && !adjusts_every_score(problem_), false,
        [&](int row, int at) { return passing_.seen[at].sees(first_row_ + 8 * row); },
        [&](int row, int at) {
          const int own = first_row_ + 8 * row;
          return Pair{first + at, head, tile.first + own, passing_.seen[at].rank_of(own)};
        },
        [&](int /*row*/, int at) { return passing_.constants[at]; }, scores, gradients);
    add_lines(key_sums, gradients, 0, column, problem_.key_width);
    add_lines(value_sums, scores, 1, column, problem_.value_width);
    return end;
  }

  const BackwardParams& params_;
  const AttentionProblem& problem_;
  LineTile<kLines> own_[2];
  LineTile<kLines> other_[2];
  Passing<Real>& passing_;
  int own_line_;
  int first_row_;
  bool holds_own_ = false;
};

template <DType kType, bool kOfKeys>
__global__ void __launch_bounds__(kThreads, 2)
    portable_backward(const __grid_constant__ BackwardParams params) {
  extern __shared__ __align__(kChunkBytes) char portable_backward_shared[];
  ptx::follow_earlier_grid(false);
  const TokenTile tile = find_tile(params.problem, params.grid, static_cast<int>(blockIdx.x));
  if (tile.first >= tile.end) return;
  if constexpr (kIsTuring && arith::is_half(kType)) {
    __trap();  // The call has been refused.
  } else {
    PortableBackward<kType> block(params, ptx::shared_address(portable_backward_shared));
    if constexpr (kOfKeys) {
      block.of_keys(tile);
    } else {
      block.of_queries(tile);
    }
  }
}

template <bool kOfKeys>
SizedKernel backward_kernel(DType tiles, bool is_turing) {
  return arith::with_dtype(tiles, [is_turing](auto type) {
    constexpr DType kType = decltype(type)::value;
    return SizedKernel{reinterpret_cast<const void*>(portable_backward<kType, kOfKeys>),
                       4 * kLines * line_bytes(is_turing) + static_cast<int>(sizeof(Passing<RealOf<kType>>))};
  });
}

const void* constants_kernel(DType working) {
  return working == DType::f64 ? reinterpret_cast<const void*>(find_row_constants<double>)
                               : reinterpret_cast<const void*>(find_row_constants<float>);
}

}  // namespace

cudaError_t prepare_portable_backward(bool is_turing) {
  for (const DType dtype : arith::kAllTypes) {
    const cudaError_t status = load_sized_kernels({backward_kernel<true>(dtype, is_turing),
                                                   backward_kernel<false>(dtype, is_turing),
                                                   {constants_kernel(dtype), 0}});
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_row_constants(BackwardParams params, const Queue& queue) {
  params.grid = query_tiles(params.problem, kThreads / 4);
  if (params.grid.count() == 0) return cudaSuccess;
  return launch_kernel(constants_kernel(params.problem.logsumexp.dtype), &params,
                       {params.grid.count(), kThreads}, queue);
}

cudaError_t launch_portable_backward(BackwardParams params, const Queue& queue) {
  const AttentionProblem& problem = params.problem;
  const auto launch = [&](const SizedKernel& kernel, const TileGrid& grid) {
    params.grid = grid;
    if (grid.count() == 0) return cudaSuccess;
    return launch_kernel(kernel.function, &params, {grid.count(), kThreads, kernel.shared_bytes}, queue);
  };
  const DType tiles = problem.uses_tensor_cores() ? problem.queries.dtype : problem.logsumexp.dtype;
  const cudaError_t status =
      launch(backward_kernel<true>(tiles, params.is_turing), key_tiles(problem, kLines));
  return status != cudaSuccess
             ? status
             : launch(backward_kernel<false>(tiles, params.is_turing), query_tiles(problem, kLines));
}

}  // namespace repro::cuda
