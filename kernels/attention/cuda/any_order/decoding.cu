// Any-order attention for one query and up to eight heads that share its keys.
//
// No order matters, so each warp streams keys of its own, 32 at a time, and the warps meet only to add up
// their sums. Keys and values are rounded to integers in registers, on their way to the tensor cores.
#include <algorithm>

#include "kernels/attention/cuda/any_order/lines.cuh"
#include "kernels/attention/cuda/any_order/weights.cuh"
#include "kernels/attention/cuda/decoding/items.cuh"
#include "kernels/attention/cuda/scores.cuh"
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/mma.cuh"
#include "kernels/ptx/mma_bytes.cuh"

namespace repro::cuda {
namespace {

constexpr int kHeads = 8;
constexpr int kWarps = 4;
constexpr int kStep = 32;
constexpr int kColumns = kRoundedColumns;  // Wider values take a block for each so many.
constexpr int kSums = kColumns / 4;
constexpr int kSharedBytes = 96 << 10;

struct PartialView {
  __device__ __forceinline__ PartialView(const AttentionParams& params, std::int64_t row, int split)
      : start(static_cast<char*>(params.scratch.partials) +
              (row * params.plan.splits + split) * any_order_partial_bytes(params.problem)) {}

  [[nodiscard]] __device__ __forceinline__ AnyOrderPartial& row() const {
    return *reinterpret_cast<AnyOrderPartial*>(start);
  }
  [[nodiscard]] __device__ __forceinline__ std::int64_t& digit(int number, int column) const {
    return reinterpret_cast<std::int64_t*>(start + sizeof(AnyOrderPartial))[column * kDigits + number];
  }

  char* start;
};

// What one warp has added up.
struct WarpTotals {
  AnyOrderPartial rows[kHeads];
  int digits[kDigits][kHeads][kColumns + 4];
};

// kType is that of the cache, or f16 for e4m3.
template <DType kType, int kWidest>
class WarpStream {
  static constexpr int kChunks = kWidest / 64;
  using Tile = LineTile<kStep>;

 public:
  static constexpr int kTileBytes = kChunks * Tile::kChunkStride;
  static constexpr int kBytes = 3 * kTileBytes;
  static_assert(sizeof(WarpTotals) <= kBytes);

  __device__ __forceinline__ WarpStream(const AttentionParams& params, const DecodedQuery& decoded, int heads,
                                        ptx::SharedAddress shared)
      : params_(params),
        problem_(params.problem),
        decoded_(decoded),
        head_(decoded.first_head + min(lane_index() / 4, heads - 1)),

        shared_(shared) {}

  // Leaves its sums over these keys in its shared memory.
  __device__ __forceinline__ void add_keys(const Unmasked& unmasked, int first, int end) {
    const VisibleRanks ranks = arith::visible_ranks(problem_, decoded_.sequence, decoded_.query, unmasked);
    const arith::MaskRow mask(problem_, decoded_.sequence, decoded_.query, decoded_.first_head);
    const bool needs_ranks = problem_.window != 0 || problem_.alibi_slopes.data != nullptr;
    int rank = unmasked.has_holes() && needs_ranks
                   ? count_unmasked(mask, unmasked.greatest_bias, unmasked.origin, first < end ? first : 0)
                   : first - unmasked.origin;
    const auto next_step = [&] {
      Step step;
      for (; step.visible == 0 && first < end; first += kStep) {
        const int key = first + lane_index();
        const bool is_unmasked =
            key < end && (!unmasked.has_holes() || mask.is_unmasked(key, unmasked.greatest_bias));
        const unsigned bits = __ballot_sync(kWholeWarp, is_unmasked);
        step.rank = rank + __popc(bits & ((1U << lane_index()) - 1));
        const bool sees =
            is_unmasked && (!needs_ranks || (step.rank >= ranks.first && step.rank < ranks.end));
        step.place = KeyPlace(problem_, decoded_.sequence, sees ? key : -1);
        step.visible = __ballot_sync(kWholeWarp, sees);
        rank += __popc(bits);
      }
      return step;
    };
    Tile keys{shared_};
    Tile values{shared_ + kTileBytes};
    Tile next_keys{shared_ + 2 * kTileBytes};
    Step step = next_step();
    Step next = next_step();
    load(keys, step, problem_.keys, problem_.key_width);
    load(values, step, problem_.values, problem_.value_width);
    load(next_keys, next, problem_.keys, problem_.key_width);
    round_query();

    while (step.visible != 0) {
      const Step after_next = next_step();
      float scores[kStep / 4];
      await_tile();
      find_scores(keys, scores);
      load(keys, next, problem_.values, problem_.value_width);
      if (unmasked.is_biased || adjusts_every_score(problem_)) adjust(step, scores);
      await_tile();
      add_values(values, step.visible, scores);
      load(values, after_next, problem_.keys, problem_.key_width);
      const Tile next_values = keys;
      keys = next_keys;
      next_keys = values;
      values = next_values;
      step = next;
      next = after_next;
    }
    __syncwarp();
    put_totals();
  }

 private:
  // A key for each lane.
  struct Step {
    KeyPlace place;
    int rank = 0;
    unsigned visible = 0;
  };

  __device__ __forceinline__ void load(Tile tile, const Step& step, const StridedHeads<const void>& view,
                                       int width) const {
    __syncwarp();
    if (step.visible != 0) {
      load_aligned_lines<kType, kStep, kChunks>(tile, 0, step.place.line(problem_, view, decoded_.key_head),
                                                view.dtype, {0, width, kChunks});
    }
    ptx::commit_copies();
  }

  __device__ __forceinline__ static void await_tile() {
    ptx::wait_for_copies<2>();
    __syncwarp();
  }

  __device__ __forceinline__ void round_query() {
    const char* line = line_of(problem_.queries, decoded_.sequence.query_batch,
                               decoded_.sequence.first_query + decoded_.query, head_);
#pragma unroll 1
    for (int first = 0; first < kWidest; first += kRoundedColumns) {
      const RoundedLine rounded(problem_.queries, line, problem_.key_width, first);
#pragma unroll
      for (int group = 0; group < kWidest / 32; ++group) {
        if (group / 4 * kRoundedColumns != first) continue;
        const uint4 bytes = rounded.bytes(group % 4);
        query_[group][0] = bytes.x, query_[group][1] = bytes.z, query_[group][2] = bytes.y,
        query_[group][3] = bytes.w;
      }
      query_unit_ = rounded.exponent.unit();
    }
  }

  // From the quad that has a line of eight, to the lanes whose fragments have that key.
  __device__ __forceinline__ static int of_own_key(int value, int which) {
    return __shfl_sync(kWholeWarp, value, 8 * quad_lane() + 4 * which);
  }

  // The tensor cores' first eight rows are the heads' high bytes, and the others their low ones.
  __device__ __forceinline__ void find_scores(Tile keys, float (&scores)[kStep / 4]) const {
#pragma unroll
    for (int first = 0; first < kStep; first += 8) {
      uint4 pieces[kWidest / 32];
      Greatest<kType> greatest;
#pragma unroll
      for (int group = 0; group < kWidest / 32; ++group) {
        pieces[group] =
            ptx::shared_at<uint4>(keys.piece(lane_index() / 4, own_piece(group)) + first * kChunkBytes);
        greatest.take(pieces[group]);
      }
      const arith::SharedExponent exponent = greatest.exponent();
      const float factor = exponent.to_integers();
      const float factors[4] = {factor, factor, factor, factor};
      // By the query's byte and the key's, with 0 for the high one.
      int dots[2][2][4] = {};
#pragma unroll
      for (int group = 0; group < kWidest / 32; ++group) {
        const uint2 front = integer_bytes<kType>(pieces[group].x, pieces[group].y, factors);
        const uint2 back = integer_bytes<kType>(pieces[group].z, pieces[group].w, factors);
        ptx::mma_bytes<true, true>(dots[0][0], query_[group], front.x, back.x);
        ptx::mma_bytes<true, false>(dots[0][1], query_[group], front.y, back.y);
        ptx::mma_bytes<false, true>(dots[1][0], query_[group], front.x, back.x);
        ptx::mma_bytes<false, false>(dots[1][1], query_[group], front.y, back.y);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        scores[first / 4 + i] =
            rounded_dot(dots[1][1][2 + i], dots[0][1][i] + dots[1][0][2 + i], dots[0][0][i]) * query_unit_ *
            __int_as_float(of_own_key(__float_as_int(exponent.unit()), i));
      }
    }
  }

  __device__ __forceinline__ void adjust(const Step& step, float (&scores)[kStep / 4]) const {
    const ScoreAdjuster<float> adjuster(params_, decoded_.sequence, decoded_.query, head_);
    in_turns<2>(
        [&](int i, int first) {
          const int owner = 4 * first + 2 * quad_lane() + i;
          scores[i] = adjuster.biased(problem_, ScoreAdjuster<float>::capped(problem_.factors, scores[i]),
                                      __shfl_sync(kWholeWarp, step.place.key, owner),
                                      __shfl_sync(kWholeWarp, step.rank, owner));
        },
        scores);
  }

  // The values' columns are the tensor cores' rows, and the heads their columns.
  __device__ __forceinline__ void add_values(Tile values, unsigned visible,
                                             const float (&scores)[kStep / 4]) {
    RowWeights<kStep / 4> weights;
    float factors[kStep / 4];
#pragma unroll
    for (int first = 0; first < kStep; first += 8) {
      Greatest<kType> greatest;
#pragma unroll
      for (int group = 0; group < kWidest / 32; ++group) {
        greatest.take(
            ptx::shared_at<uint4>(values.piece(lane_index() / 4, own_piece(group)) + first * kChunkBytes));
      }
      const int of_quad = greatest.exponent().exponent;
#pragma unroll
      for (int i = first / 4; i < first / 4 + 2; ++i) {
        const arith::SharedExponent exponent{of_own_key(of_quad, i % 2)};
        factors[i] = exponent.to_integers();
        weights.weigh(i, (visible >> 2 * quad_lane() >> (i / 2 * 8 + i % 2) & 1) != 0,
                      scores[i] * static_cast<float>(problem_.factors.to_exponent), exponent, is_nan_);
      }
    }
    const int2 needed = weights.cuts();
    if (__any_sync(kWholeWarp, needed.x > cuts_.x || needed.y > cuts_.y)) {
      const int2 cuts{max(cuts_.x, needed.x), max(cuts_.y, needed.y)};
      drop_digits(denominator_, cuts.x - cuts_.x);
#pragma unroll
      for (int which = 0; which < 2; ++which) {
        drop_digits_of(
            numerators_, [which](int i) { return i % 2 == which; }, of_own_key(cuts_.y, which),
            of_own_key(cuts.y, which));
      }
      cuts_ = cuts;
    }
    const uint4 front = weights.add_four(0, cuts_, denominator_);
    const uint4 back = weights.add_four(4, cuts_, denominator_);
    const uint2 digits[kDigits] = {
        {front.x, back.x}, {front.y, back.y}, {front.z, back.z}, {front.w, back.w}};

    const Tile own{values.start + blockIdx.y * (kColumns / 64) * Tile::kChunkStride};
#pragma unroll
    for (int i = 0; i < kSums; i += 4) {
      std::uint32_t high[4];
      std::uint32_t low[4];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        std::uint32_t pairs[4];
        ptx::load_matrices(pairs, own.piece(lane_index(), i / 2 + half), true);
        const uint2 first_keys = integer_bytes<kType>(pairs[0], pairs[1], factors);
        const uint2 last_keys = integer_bytes<kType>(pairs[2], pairs[3], factors + 4);
        high[half] = first_keys.x, high[2 + half] = last_keys.x;
        low[half] = first_keys.y, low[2 + half] = last_keys.y;
      }
#pragma unroll
      for (int digit = 0; digit < kDigits; ++digit)
        ptx::mma_bytes<true, false>(numerators_[digit] + i, high, digits[digit].x, digits[digit].y);
#pragma unroll
      for (int digit = 1; digit < kDigits; ++digit)
        ptx::mma_bytes<false, false>(numerators_[digit - 1] + i, low, digits[digit].x, digits[digit].y);
    }
  }

  __device__ __forceinline__ void put_totals() const {
    // nvcc 13.0 never finishes if it can see where these two come from.
    auto start = static_cast<int>(shared_);
    int quad = lane_index() / 4;
    ptx::compute_now(start);
    ptx::compute_now(quad);
    auto& totals = ptx::shared_at<WarpTotals>(start);
    totals.rows[quad] = {{sum_over_quad(denominator_[0]), sum_over_quad(denominator_[1]),
                          sum_over_quad(denominator_[2]), sum_over_quad(denominator_[3])},
                         cuts_.x,
                         cuts_.y,
                         sum_over_quad(is_nan_ ? 1 : 0)};
#pragma unroll
    for (int i = 0; i < kSums * kDigits; ++i) {
      totals.digits[i / kSums][2 * quad_lane() + i % 2][i % kSums / 2 * 8 + quad] =
          numerators_[i / kSums][i % kSums];
    }
  }

  const AttentionParams& params_;
  const AttentionProblem& problem_;
  const DecodedQuery& decoded_;
  int head_;

  ptx::SharedAddress shared_;
  std::uint32_t query_[kWidest / 32][4] = {};
  float query_unit_ = 0;
  int numerators_[kDigits][kSums] = {};
  int denominator_[kDigits] = {};
  int2 cuts_{kNoCut, kNoCut};
  bool is_nan_ = false;
};

// The digit of a sum with another cut that is worth `digit` at this one. Past the last, it is zero.
__device__ __forceinline__ int digit_at(int digit, int cut, int its_cut) {
  return digit + min((cut - its_cut) / 8, kDigits);
}

// Joins some parts of a row. A whole warp calls it.
__device__ __forceinline__ AnyOrderPartial joined_row(int parts, const auto& row_of_part) {
  AnyOrderPartial total{{}, kNoCut, kNoCut, 0};
  for (int part = lane_index(); part < parts; part += 32) {
    const AnyOrderPartial& row = row_of_part(part);
    total.denominator_cut = max(total.denominator_cut, row.denominator_cut);
    total.numerator_cut = max(total.numerator_cut, row.numerator_cut);
    total.is_nan |= row.is_nan;
  }
  total.denominator_cut = __reduce_max_sync(kWholeWarp, total.denominator_cut);
  total.numerator_cut = __reduce_max_sync(kWholeWarp, total.numerator_cut);
  total.is_nan = __any_sync(kWholeWarp, total.is_nan);
#pragma unroll
  for (int digit = 0; digit < kDigits; ++digit) {
    int sum = 0;
    for (int part = lane_index(); part < parts; part += 32) {
      const int from = digit_at(digit, total.denominator_cut, row_of_part(part).denominator_cut);
      if (from < kDigits) sum += row_of_part(part).denominator[from];
    }
    total.denominator[digit] = static_cast<int>(__reduce_add_sync(kWholeWarp, sum));
  }
  return total;
}

template <DType kType, int kWidest>
__global__ void __launch_bounds__(32 * kWarps, 2)
    any_order_decoding(const __grid_constant__ AttentionParams params) {
  using Stream = WarpStream<kType, kWidest>;
  extern __shared__ __align__(kChunkBytes) char stream_shared[];
  const ptx::SharedAddress shared = ptx::shared_address(stream_shared);
  const AttentionProblem& problem = params.problem;
  const int heads = params.grid.heads;
  const int splits = params.plan.splits;
  const DecodingItem item(params, heads);
  item.await_earlier_grid(problem);
  const DecodedQuery decoded = item.query(params);
  if (!decoded.exists) return;
  const Unmasked unmasked = unmasked_keys(params, decoded.sequence, decoded.query, decoded.first_head);
  const int2 keys = visible_span(problem, decoded.sequence, decoded.query, unmasked);
  // Wide heads leave shared memory for fewer warps.
  constexpr int kStreams = kSharedBytes / Stream::kBytes;
  const int warp = warp_index();
  const int share = arith::round_up(arith::ceil_div(keys.y - keys.x, splits * kStreams), kStep);
  const int first = keys.x + (decoded.split * kStreams + warp) * share;

  if (warp < kStreams) {
    Stream(params, decoded, heads, shared + warp * Stream::kBytes)
        .add_keys(unmasked, first, min(first + share, keys.y));
  }
  __syncthreads();

  const auto totals_of = [shared](int stream) -> const WarpTotals& {
    return ptx::shared_at<WarpTotals>(shared + stream * Stream::kBytes);
  };
  for (int head = warp; head < heads; head += kWarps) {
    const AnyOrderPartial row = joined_row(
        kStreams, [&](int stream) -> const AnyOrderPartial& { return totals_of(stream).rows[head]; });
    const TileRow at(decoded.query, decoded.first_head + head);
    const PartialView partial(params, decoded.first_row + head, decoded.split);
    const bool leads = blockIdx.y == 0 && lane_index() == 0;
    if (splits > 1 && leads) partial.row() = row;
    const double factor = splits > 1 ? 0 : finish_row(problem, decoded.sequence, at, row, leads);
#pragma unroll 1
    for (int own = lane_index(); own < kColumns; own += 32) {
      const int column = static_cast<int>(blockIdx.y) * kColumns + own;
      if (column >= problem.value_width) break;
      Elements<std::int64_t, kDigits> digits{};
#pragma unroll
      for (int i = 0; i < kStreams * kDigits; ++i) {
        const WarpTotals& totals = totals_of(i / kDigits);
        const int from = digit_at(i % kDigits, row.numerator_cut, totals.rows[head].numerator_cut);
        if (from < kDigits) digits.at[i % kDigits] += totals.digits[from][head][own];
      }
      if (splits > 1) {
        reinterpret_cast<decltype(digits)&>(partial.digit(0, column)) = digits;
      } else {
        store_output(problem.out, at.index(problem.out, decoded.sequence), column, joined_digits(digits.at),
                     factor);
      }
    }
  }
}

constexpr int kJoiningWarps = 8;

// A block for each query, head and 32 columns. Its warps share out the splits.
__global__ void __launch_bounds__(32 * kJoiningWarps)
    join_splits(const __grid_constant__ AttentionParams params) {
  __shared__ std::int64_t of_warps[kJoiningWarps][32];
  const AttentionProblem& problem = params.problem;
  // The decoding kernel has waited for all that came before it, so only its own results are still to come.
  ptx::let_next_grid_start();
  const DecodedQuery decoded = DecodingItem(params, 1).query(params);
  ptx::wait_for_earlier_grid();
  if (!decoded.exists) return;
  const auto partial = [&](int split) { return PartialView(params, decoded.first_row, split); };
  const AnyOrderPartial row = joined_row(
      params.plan.splits, [&](int split) -> const AnyOrderPartial& { return partial(split).row(); });
  const int column = static_cast<int>(blockIdx.y) * 32 + lane_index();
  std::int64_t digits[kDigits] = {};
#pragma unroll 4
  for (int split = warp_index(); split < params.plan.splits; split += kJoiningWarps) {
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit) {
      const int from = digit_at(digit, row.numerator_cut, partial(split).row().numerator_cut);
      const std::int64_t found =
          partial(split).digit(min(from, kDigits - 1), min(column, problem.value_width - 1));
      digits[digit] += from < kDigits ? found : 0;
    }
  }
  of_warps[threadIdx.x / 32][lane_index()] = joined_digits(digits);
  __syncthreads();
  if (threadIdx.x >= 32 || column >= problem.value_width) return;
  std::int64_t numerator = 0;
  for (const auto& of_warp : of_warps) numerator += of_warp[lane_index()];
  const TileRow at(decoded.query, decoded.first_head);
  store_output(problem.out, at.index(problem.out, decoded.sequence), column, numerator,
               finish_row(problem, decoded.sequence, at, row, column == 0));
}

template <DType kType>
SizedKernel stream_kernel(int width) {
  return {width <= 128 ? reinterpret_cast<const void*>(any_order_decoding<kType, 128>)
                       : reinterpret_cast<const void*>(any_order_decoding<kType, 256>),
          kSharedBytes};
}

}  // namespace

cudaError_t prepare_any_order_decoding() {
  return load_sized_kernels({stream_kernel<DType::bf16>(128),
                             stream_kernel<DType::bf16>(256),
                             stream_kernel<DType::f16>(128),
                             stream_kernel<DType::f16>(256),
                             {reinterpret_cast<const void*>(join_splits), 0}});
}

cudaError_t launch_any_order_decoding(AttentionParams params, const Queue& queue) {
  const AttentionProblem& problem = params.problem;
  if (params.plan.splits < fewest_splits(problem)) return cudaErrorInvalidValue;
  params.grid = {.heads = heads_together(problem, kHeads)};
  const int width = std::max(problem.key_width, problem.value_width);
  const SizedKernel kernel = problem.keys.dtype == DType::bf16 ? stream_kernel<DType::bf16>(width)
                                                               : stream_kernel<DType::f16>(width);
  const cudaError_t status =
      launch_kernel(kernel.function, &params,
                    {.blocks = decoding_blocks(params, params.grid.heads, params.plan.splits),
                     .threads = 32 * kWarps,
                     .shared_bytes = kernel.shared_bytes,
                     .layers = arith::ceil_div(problem.value_width, kColumns)},
                    queue);
  if (status != cudaSuccess || params.plan.splits == 1) return status;
  return launch_kernel(reinterpret_cast<const void*>(join_splits), &params,
                       {.blocks = decoding_blocks(params, 1, 1),
                        .threads = 32 * kJoiningWarps,
                        .layers = arith::ceil_div(problem.value_width, 32)},
                       queue);
}

}  // namespace repro::cuda
