// Any-order attention for tiles of 64 rows, on the integer tensor cores of any GPU.
//
// Queries, keys and values are rounded to 16-bit integers on their way into shared memory, and multiplied a
// byte at a time. Nothing depends on where a key lies, so all rows share each step of 64 keys, whatever their
// masks.
#include "kernels/arith/dispatch.hpp"
#include "kernels/attention/cuda/any_order/lines.cuh"
#include "kernels/attention/cuda/any_order/weights.cuh"
#include "kernels/attention/cuda/products.cuh"
#include "kernels/attention/cuda/results.cuh"
#include "kernels/attention/cuda/scores.cuh"
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/mma_bytes.cuh"

namespace repro::cuda {
namespace {

constexpr int kStep = 64;
constexpr int kCarryBits = 24;

// Each tile of 16 rows has kShares warps. They share out the keys for the scores, and the columns for the
// sums.
class TileBlock {
  static constexpr int kRowTiles = 4;
  static constexpr int kShares = 2;
  static constexpr int kRows = 16 * kRowTiles;
  static constexpr int kWarps = kRowTiles * kShares;
  static constexpr int kScores = kStep / kShares / 2;
  static constexpr int kSums = kRoundedColumns / kShares / 2;

 public:
  static constexpr int kThreads = 32 * kWarps;

  // A lane's operand for each digit, of each share's 32 keys.
  using StepWeights = uint4[kRowTiles][kShares][kDigits][32];

  struct Shared {
    KeyBits seen[kRows];  // by each token
    int2 cuts[kRows][kShares];
    arith::SharedExponent query_exponents[kRows];
    arith::SharedExponent key_exponents[kStep];
    arith::SharedExponent value_exponents[kStep];
    int denominators[kRows][kDigits];
    int is_nan[kRows];
    // These are here, since registers are scarce.
    TokenTile tile;
    int key_head;
    alignas(kChunkBytes) std::int16_t queries[kRows * kRoundedColumns];
    std::int16_t keys[kStep * kRoundedColumns];
    std::int16_t values[2][kStep * kRoundedColumns];  // by turns, so that the next can be on their way
    StepWeights weights;
  };

  // Turing fetches nothing ahead. So it has one tile of values, and a step's weights replace its keys.
  static int shared_bytes(bool is_turing) {
    static_assert(sizeof(StepWeights) <= sizeof(Shared::keys));
    return is_turing ? offsetof(Shared, values) + sizeof(Shared::values) / 2 : sizeof(Shared);
  }

  __device__ __forceinline__ TileBlock(const AttentionParams& params, Shared& shared, const TokenTile& tile)
      : params_(params),
        problem_(params.problem),
        shared_(shared),
        grid_(params.grid),
        tile_(tile),

        row_tile_(warp_index() / kShares),
        share_(warp_index() % kShares),
        first_row_(16 * row_tile_ + lane_index() / 4) {}

  __device__ __forceinline__ void attend() {
    int first = INT_MAX;
    int end = 0;
    int2 common{0, INT_MAX};  // the keys that every query sees
    bool adjusts = adjusts_every_score(problem_);
    for (int query = tile_.first + lane_index(); query < tile_.end; query += 32) {
      const Unmasked unmasked = unmasked_keys(params_, tile_.sequence, query, tile_.first_head);
      const int2 keys = visible_span(problem_, tile_.sequence, query, unmasked);
      adjusts |= unmasked.is_biased;
      common = {max(common.x, keys.x), unmasked.has_holes() ? 0 : min(common.y, keys.y)};
      if (keys.x < keys.y) first = min(first, keys.x), end = max(end, keys.y);
    }
    adjusts_ = __any_sync(kWholeWarp, adjusts) != 0;
    common = {ptx::greatest_in_warp(common.x), adjusts_ ? 0 : ptx::least_in_warp(common.y)};
    end = ptx::greatest_in_warp(end);
    first = min(ptx::least_in_warp(first), end);

    for (int column = 0; column == 0 || column < problem_.value_width; column += kRoundedColumns) {
      Sums sums;
      Carries carries;
      bool holds_queries = false;
      for (int key = first; key < end; key += kStep) {
        if (key > first && (key - first) % kKeysBetweenCarries == 0) carry(sums, carries);
        // Either barrier also ends the last step's use of the tiles. `seen` may still be right from that
        // step.
        if (key > max(first, common.x + kStep - 1) && key + kStep <= common.y) {
          if (!has_half_lines_) __syncthreads();
        } else if (!find_seen(key)) {
          continue;
        }
        float scores[kScores];
        find_scores(key, column, holds_queries, scores);
        holds_queries = problem_.key_width <= kRoundedColumns;
        weigh(key, key + kStep < end, scores, sums);
        // Of the two warps that share a tensor core, one multiplies while the other rounds the next step.
#pragma unroll 1
        for (int turn = 0; turn < 2; ++turn) {
          if (turn == row_tile_ / 2) {
            add_values(value_tile(key), sums);
          } else if (fetched_key_ == key + kStep) {
            round_halves(key + kStep);
          }
        }
      }
      finish(column, sums, carries);
    }
  }

 private:
  struct Sums {
    int numerators[kDigits][kSums] = {};
    int denominators[2][kDigits] = {};
    int numerator_cuts[2] = {kNoCut, kNoCut};
    int denominator_cuts[2] = {kNoCut, kNoCut};
    bool is_nan[2] = {};
    bool has_carries = false;
  };

  // The upper bits of the numerators' digits, and last their cuts. Only long rows have any, so they lie in
  // local memory.
  using Carries = int4[kSums + 1];

  // As of the cut that the sums have now.
  __device__ __forceinline__ static void get_carries(const Sums& sums, const Carries& carries, int i,
                                                     int (&digits)[kDigits]) {
    const int4 stored = sums.has_carries ? carries[hidden(i)] : int4{};
    digits[0] = stored.x, digits[1] = stored.y, digits[2] = stored.z, digits[3] = stored.w;
    if (sums.has_carries)
      drop_digits(digits,
                  sums.numerator_cuts[row_of(i)] - (row_of(i) == 0 ? carries[kSums].x : carries[kSums].y));
  }

  __device__ __forceinline__ static void carry(Sums& sums, Carries& carries) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      int digits[kDigits];
      get_carries(sums, carries, i, digits);
#pragma unroll
      for (int digit = 0; digit < kDigits; ++digit) {
        digits[digit] += sums.numerators[digit][i] >> kCarryBits;
        sums.numerators[digit][i] &= (1 << kCarryBits) - 1;
      }
      carries[hidden(i)] = {digits[0], digits[1], digits[2], digits[3]};
    }
    carries[kSums] = {sums.numerator_cuts[0], sums.numerator_cuts[1], 0, 0};
    sums.has_carries = true;
  }

  [[nodiscard]] __device__ __forceinline__ LineTile<kRows> query_tile() const {
    return {ptx::shared_address(shared_.queries)};
  }
  [[nodiscard]] __device__ __forceinline__ LineTile<kStep> key_tile() const {
    return {ptx::shared_address(shared_.keys)};
  }
  [[nodiscard]] __device__ __forceinline__ LineTile<kStep> value_tile(int first_key) const {
    return {
        ptx::shared_address(shared_.values[kIsTuring ? 0 : static_cast<unsigned>(first_key) / kStep % 2])};
  }
  [[nodiscard]] __device__ __forceinline__ StepWeights& step_weights() const {
    return kIsTuring ? reinterpret_cast<StepWeights&>(shared_.keys) : shared_.weights;
  }

  // Returns whether any query sees any of the step's keys.
  __device__ __forceinline__ bool find_seen(int first_key) const {
    const int token = warp_index() + kWarps * lane_index();
    const int query = token < tile_.end - tile_.first ? tile_.first + token : -1;
    const KeyBits bits = find_key_bits(params_, tile_.sequence, query, tile_.first_head, first_key);
    if (__syncthreads_or(bits.visible != 0) == 0) return false;
    if (token < kRows) shared_.seen[token] = bits;
    return true;
  }

  // A quad rounds one line of each tile.
  __device__ __forceinline__ static int own_line() { return static_cast<int>(threadIdx.x / 4); }

  __device__ __forceinline__ static auto storing_to(LineTile<kStep> tile) {
    return [tile](int group, uint4 piece) {
      ptx::shared_at<uint4>(tile.piece(own_line(), own_piece(group))) = piece;
    };
  }

  // A group's four pieces are the quad's first high bytes, its other high bytes, and the same of its low
  // bytes.
  __device__ __forceinline__ void round_queries(int depth) const {
    const TileRow at(grid_, tile_, own_line());
    const Sequence& sequence = tile_.sequence;
    const RoundedLine rounded(problem_.queries,
                              at.query < tile_.end ? line_of(problem_.queries, sequence.query_batch,
                                                             sequence.first_query + at.query, at.head)
                                                   : nullptr,
                              problem_.key_width, depth);
#pragma unroll
    for (int group = 0; group < kRoundedColumns / 32; ++group) {
      const uint4 bytes = rounded.bytes(group);
      const std::uint32_t words[4] = {bytes.x, bytes.y, bytes.z, bytes.w};
#pragma unroll
      for (int i = 0; i < 4; ++i)
        ptx::shared_at<std::uint32_t>(query_tile().piece(own_line(), 4 * group + i) + 4 * quad_lane()) =
            words[i];
    }
    shared_.query_exponents[own_line()] = rounded.exponent;
  }

  [[nodiscard]] __device__ __forceinline__ KeyPlace own_place(int first_key) const {
    return {problem_, tile_.sequence,
            first_key + own_line() < tile_.sequence.keys ? first_key + own_line() : -1};
  }

  // The keys' tile must be free.
  __device__ __forceinline__ void fetch_halves(int first_key) {
    const KeyPlace place = own_place(first_key);
    HalfLine::fetch(key_tile(), own_line(), place.line(problem_, problem_.keys, shared_.key_head),
                    problem_.key_width);
    HalfLine::fetch(value_tile(first_key), own_line(),
                    place.line(problem_, problem_.values, shared_.key_head), problem_.value_width);
    ptx::commit_copies();
    fetched_key_ = first_key;
  }

  __device__ __forceinline__ void round_halves(int first_key) {
    ptx::wait_for_copies<0>();
    [[maybe_unused]] const auto round = [&](auto type) {
      constexpr DType kType = decltype(type)::value;
      const HalfLine key(key_tile(), own_line());
      const HalfLine value(value_tile(first_key), own_line());
      shared_.key_exponents[own_line()] = key.round<kType, true>(storing_to(key_tile()));
      shared_.value_exponents[own_line()] = value.round<kType, false>(storing_to(value_tile(first_key)));
    };
    if constexpr (!kIsTuring) {
      problem_.keys.dtype == DType::bf16 ? round(arith::Constant<DType::bf16>{})
                                         : round(arith::Constant<DType::f16>{});
    }
  }

  // The values come with the keys' first columns.
  __device__ __forceinline__ void round_keys(int first_key, int depth, int column) {
    if (has_half_lines_) {
      if (fetched_key_ == first_key) return;
      fetch_halves(first_key);
      return round_halves(first_key);
    }
    const KeyPlace place = own_place(first_key);
#pragma unroll 1
    for (int of_values = 0; of_values < (depth == 0 ? 2 : 1); ++of_values) {
      const StridedHeads<const void>& view = of_values != 0 ? problem_.values : problem_.keys;
      const RoundedLine rounded(view, place.line(problem_, view, shared_.key_head),
                                of_values != 0 ? problem_.value_width : problem_.key_width,
                                of_values != 0 ? column : depth);
#pragma unroll
      for (int group = 0; group < kRoundedColumns / 32; ++group) {
        storing_to(of_values != 0 ? value_tile(first_key) : key_tile())(
            group, of_values != 0 ? rounded.integers(group) : rounded.bytes(group));
      }
      (of_values != 0 ? shared_.value_exponents : shared_.key_exponents)[own_line()] = rounded.exponent;
    }
  }

  __device__ __forceinline__ void find_scores(int first_key, int column, bool holds_queries,
                                              float (&scores)[kScores]) {
    int dots[3][kScores] = {};  // of the low bytes, the mixed ones and the high ones
    for (int depth = 0; depth == 0 || depth < problem_.key_width; depth += kRoundedColumns) {
      if (depth > 0) __syncthreads();
      if (!holds_queries) round_queries(depth);
      round_keys(first_key, depth, column);
      __syncthreads();
#pragma unroll
      for (int group = 0; group < kRoundedColumns / 32; ++group) {
        if (group % 2 == 0 && depth + 32 * group >= problem_.key_width) break;
        std::uint32_t high[4];
        std::uint32_t low[4];
        load_down(high, query_tile(), 16 * row_tile_, 4 * group, false);
        load_down(low, query_tile(), 16 * row_tile_, 4 * group + 2, false);
#pragma unroll
        for (int i = 0; i < kScores; i += 4) {
          const auto key = ptx::shared_at<uint4>(key_tile().piece(lane_index() / 4, own_piece(group)) +
                                                 (first_own_key() + column_of(i)) * kChunkBytes);
          ptx::mma_bytes<false, true>(dots[1] + i, low, key.x, key.y);
          ptx::mma_bytes<false, false>(dots[0] + i, low, key.z, key.w);
          ptx::mma_bytes<true, true>(dots[2] + i, high, key.x, key.y);
          ptx::mma_bytes<true, false>(dots[1] + i, high, key.z, key.w);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      const float dot = rounded_dot(dots[0][i], dots[1][i], dots[2][i]);
      scores[i] = dot * shared_.query_exponents[first_row_ + 8 * row_of(i)].unit() *
                  shared_.key_exponents[own_key(i)].unit();
    }
  }

  [[nodiscard]] __device__ __forceinline__ int first_own_key() const { return share_ * 2 * kScores; }
  [[nodiscard]] __device__ __forceinline__ int own_key(int i) const {
    return first_own_key() + column_of(i) + 2 * quad_lane();
  }

  __device__ __forceinline__ void weigh(int first_key, bool has_next, float (&scores)[kScores], Sums& sums) {
    const TileRow rows[2] = {{grid_, tile_, first_row_}, {grid_, tile_, first_row_ + 8}};
    const KeyBits* seen[2] = {shared_.seen + (rows[0].query - tile_.first),
                              shared_.seen + (rows[1].query - tile_.first)};
    if (adjusts_) {
      ScoreAdjuster<float> adjusters[2];
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        if (rows[row].query < tile_.end)
          adjusters[row] = ScoreAdjuster<float>(params_, tile_.sequence, rows[row].query, rows[row].head);
      }
      for_each_element<4>(
          [&](int i, int column) {
            const KeyBits& bits = *seen[row_of(i)];
            const int key = first_own_key() + column;
            scores[i] = adjusters[row_of(i)].biased(problem_,
                                                    ScoreAdjuster<float>::capped(problem_.factors, scores[i]),
                                                    bits.sees(key) ? first_key + key : -1, bits.rank_of(key));
          },
          scores);
    }
    const std::uint32_t visible[2] = {static_cast<std::uint32_t>(seen[0]->visible >> own_key(0)),
                                      static_cast<std::uint32_t>(seen[1]->visible >> own_key(0))};
    RowWeights<kScores / 2> weights[2];
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      weights[row_of(i)].weigh(i / 4 * 2 + i % 2, (visible[row_of(i)] >> column_of(i) & 1) != 0,
                               scores[i] * static_cast<float>(problem_.factors.to_exponent),
                               shared_.value_exponents[own_key(i)], sums.is_nan[row_of(i)]);
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) shared_.cuts[first_row_ + 8 * row][share_] = weights[row].cuts();
    __syncthreads();
    if (has_half_lines_ && has_next) fetch_halves(first_key + kStep);
    uint4 digits[4];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      int2 cuts{sums.denominator_cuts[row], sums.numerator_cuts[row]};
#pragma unroll
      for (const int2 of_share : shared_.cuts[first_row_ + 8 * row])
        cuts = {max(cuts.x, of_share.x), max(cuts.y, of_share.y)};
      if (cuts.x != sums.denominator_cuts[row] || cuts.y != sums.numerator_cuts[row]) [[unlikely]] {
        drop_digits(sums.denominators[row], cuts.x - sums.denominator_cuts[row]);
        drop_digits_of(
            sums.numerators, [row](int i) { return row_of(i) == row; }, sums.numerator_cuts[row], cuts.y);
        sums.denominator_cuts[row] = cuts.x;
        sums.numerator_cuts[row] = cuts.y;
      }
      digits[row] = weights[row].add_four(0, cuts, sums.denominators[row]);
      digits[2 + row] = weights[row].add_four(4, cuts, sums.denominators[row]);
    }
    auto& operands = step_weights()[row_tile_][share_];
    operands[0][lane_index()] = {digits[0].x, digits[1].x, digits[2].x, digits[3].x};
    operands[1][lane_index()] = {digits[0].y, digits[1].y, digits[2].y, digits[3].y};
    operands[2][lane_index()] = {digits[0].z, digits[1].z, digits[2].z, digits[3].z};
    operands[3][lane_index()] = {digits[0].w, digits[1].w, digits[2].w, digits[3].w};
    ptx::meet_at(1 + row_tile_, 32 * kShares);
  }

  __device__ __forceinline__ void add_values(LineTile<kStep> values, Sums& sums) const {
#pragma unroll
    for (int first = 0; first < kStep; first += 32) {
      std::uint32_t weights[kDigits][4];
#pragma unroll
      for (int digit = 0; digit < kDigits; ++digit) {
        const uint4 words = step_weights()[row_tile_][first / 32][digit][lane_index()];
        weights[digit][0] = words.x, weights[digit][1] = words.y, weights[digit][2] = words.z,
        weights[digit][3] = words.w;
      }
#pragma unroll
      for (int i = 0; i < kSums; i += 4) {
        std::uint32_t pairs[4];
        ptx::load_matrices(pairs, values.piece(first + lane_index(), (share_ * kSums + i) / 4), true);
        const std::uint32_t high[2] = {__byte_perm(pairs[0], pairs[1], 0x7531),
                                       __byte_perm(pairs[2], pairs[3], 0x7531)};
        const std::uint32_t low[2] = {__byte_perm(pairs[0], pairs[1], 0x6420),
                                      __byte_perm(pairs[2], pairs[3], 0x6420)};
#pragma unroll
        for (int digit = 0; digit < kDigits; ++digit)
          ptx::mma_bytes<false, true>(sums.numerators[digit] + i, weights[digit], high[0], high[1]);
#pragma unroll
        for (int digit = 1; digit < kDigits; ++digit)
          ptx::mma_bytes<false, false>(sums.numerators[digit - 1] + i, weights[digit], low[0], low[1]);
      }
    }
  }

  __device__ __forceinline__ void finish(int first_column, Sums& sums, const Carries& carries) const {
    __syncthreads();
    for (auto i = static_cast<int>(threadIdx.x); i < kRows * kDigits; i += kThreads) {
      shared_.denominators[i / kDigits][i % kDigits] = 0;
      if (i < kRows) shared_.is_nan[i] = 0;
    }
    __syncthreads();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int digit = 0; digit < kDigits; ++digit)
        atomicAdd(&shared_.denominators[first_row_ + 8 * row][digit], sums.denominators[row][digit]);
      if (sums.is_nan[row]) atomicOr(&shared_.is_nan[first_row_ + 8 * row], 1);
    }
    __syncthreads();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int number = first_row_ + 8 * row;
      const TileRow at(grid_, tile_, number);
      if (at.query >= tile_.end) continue;
      const int* denominator = shared_.denominators[number];
      const AnyOrderPartial found{{denominator[0], denominator[1], denominator[2], denominator[3]},
                                  sums.denominator_cuts[row],
                                  sums.numerator_cuts[row],
                                  shared_.is_nan[number]};
      const bool leads = share_ == 0 && quad_lane() == 0;
      const double factor = finish_row(problem_, tile_.sequence, at, found, leads);
      const std::int64_t start = at.index(problem_.out, tile_.sequence);
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        const int column = first_column + 2 * share_ * kSums + column_of(i) + 2 * quad_lane();
        if (row_of(i) != row || column >= problem_.value_width) continue;
        int upper[kDigits];
        get_carries(sums, carries, i, upper);
        const auto digits = Elements<std::int64_t, kDigits>::from([&](int digit) {
          return std::int64_t{upper[digit]} * (1 << kCarryBits) + sums.numerators[digit][i];
        });
        store_output(problem_.out, start, column, joined_digits(digits.at), factor);
      }
    }
  }

  const AttentionParams& params_;
  const AttentionProblem& problem_;
  Shared& shared_;
  const TileGrid& grid_;
  const TokenTile& tile_;

  int row_tile_;
  int share_;
  int first_row_;
  bool adjusts_ = false;
  int fetched_key_ = -1;
  bool has_half_lines_ = !kIsTuring && arith::is_half(problem_.keys.dtype) &&
                         problem_.keys.dtype == problem_.values.dtype &&
                         max(problem_.key_width, problem_.value_width) <= kRoundedColumns &&
                         has_aligned_heads(problem_.keys, problem_.key_width) &&
                         has_aligned_heads(problem_.values, problem_.value_width);
};

__global__ void __launch_bounds__(TileBlock::kThreads)
    any_order_tiles(const __grid_constant__ AttentionParams params) {
  extern __shared__ __align__(kChunkBytes) char any_order_shared[];
  ptx::follow_earlier_grid(false);
  const TokenTile tile = find_tile(params.problem, params.grid, static_cast<int>(blockIdx.x));
  if (tile.first >= tile.end) return;
  auto& shared = *reinterpret_cast<TileBlock::Shared*>(any_order_shared);
  if (threadIdx.x == 0) {
    shared.tile = tile;
    shared.key_head = tile.first_head / params.problem.group();
  }
  __syncthreads();
  TileBlock(params, shared, shared.tile).attend();
}

}  // namespace

cudaError_t prepare_any_order_tiles(bool is_turing) {
  return load_sized_kernels(
      {{reinterpret_cast<const void*>(any_order_tiles), TileBlock::shared_bytes(is_turing)}});
}

cudaError_t launch_any_order_tiles(AttentionParams params, const Queue& queue) {
  params.grid = query_tiles(params.problem, 64, params.plan.decoded_queries);
  return launch_kernel(reinterpret_cast<const void*>(any_order_tiles), &params,
                       {params.grid.count(), TileBlock::kThreads, TileBlock::shared_bytes(params.is_turing)},
                       queue);
}

}  // namespace repro::cuda
