// Any-order attention, on the integer tensor cores of any GPU.
//
// Queries, keys and values are rounded to 16-bit integers on their way into shared memory, and multiplied a
// byte at a time. A weight has four bytes. Products of equal worth share a sum, so a greater weight only
// moves the sums down by whole places. Nothing depends on where a key lies, so all rows share each step of 64
// keys, whatever their masks.
#include "kernels/attention/cuda/any_order_lines.cuh"
#include "kernels/ptx/mma.cuh"
#include "kernels/ptx/mma_bytes.cuh"
#include "kernels/ptx/tma.cuh"

namespace repro::cuda {
namespace {

constexpr int kStep = 64;
// A key adds less than 2^17 to a sum, so this many fit 31 bits beside what a carry leaves.
constexpr int kKeysBetweenCarries = 16384;
constexpr int kCarryBits = 24;
constexpr int kDecodedHeads = 16;

using arith::kNoCut;

struct AnyOrderParams : AttentionParams {
  int heads;  // of a decoded query
};

struct AnyOrderWeight {
  // With kNoCut for a key that is left out.
  __device__ __forceinline__ static AnyOrderWeight of(float y) {
    constexpr float kRounder = 0x1.8p23F;
    constexpr int kGridBits = __builtin_bit_cast(int, arith::kWeightGrid);
    const float rounded = y + kRounder;
    const int rest = __float_as_int((y - (rounded - kRounder)) + arith::kWeightGrid) - kGridBits;
    const float fraction = __int_as_float(kGridBits | (rest & 1023)) - arith::kWeightGrid;
    const int exponent = __float_as_int(rounded) - __builtin_bit_cast(int, kRounder) + (rest >> 10);
    const bool counts = fabsf(y) < arith::kHugeExponent;
    return {counts ? __float_as_uint(ptx::rough_exp2(fraction) + arith::kWeightGrid) & 2047 : 0,
            counts ? exponent : kNoCut};
  }

  std::uint32_t significand;
  int exponent;
};

// Moves the digits down, for a cut that has risen by `bits`.
template <class Digit>
__device__ __forceinline__ void drop_digits(Digit (&digits)[kDigits], int bits) {
  for (int dropped = 0; dropped < min(bits / 8, kDigits); ++dropped) {
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit)
      digits[digit] = digit + 1 < kDigits ? digits[(digit + 1) % kDigits] : 0;
  }
}

__device__ __forceinline__ std::int64_t joined_digits(const std::int64_t (&digits)[kDigits]) {
  return digits[0] + 256 * (digits[1] + 256 * (digits[2] + 256 * digits[3]));
}

// Word d of the result has byte d of each of the four.
__device__ __forceinline__ uint4 split_into_digits(const std::uint32_t (&words)[4]) {
  const std::uint32_t low[2] = {__byte_perm(words[0], words[1], 0x5140),
                                __byte_perm(words[2], words[3], 0x5140)};
  const std::uint32_t high[2] = {__byte_perm(words[0], words[1], 0x7362),
                                 __byte_perm(words[2], words[3], 0x7362)};
  return {__byte_perm(low[0], low[1], 0x5410), __byte_perm(low[0], low[1], 0x7632),
          __byte_perm(high[0], high[1], 0x5410), __byte_perm(high[0], high[1], 0x7632)};
}

// Joins the sink, and stores the log-sum-exp if asked to. Returns what multiplies the numerators.
__device__ __forceinline__ double finish_row(const AttentionProblem& problem, const Sequence& sequence,
                                             const TileRow& at, AnyOrderPartial row, bool stores_logsumexp) {
  arith::AnyOrderTotal total{0, row.denominator_cut, row.numerator_cut, row.is_nan != 0};
  if (problem.sinks.data != nullptr) {
    const float y = arith::load_real<float>(problem.sinks, at.head) * arith::Constants<float>::kLog2E;
    const auto sink = AnyOrderWeight::of(y);
    total.is_nan |= !(y < arith::kHugeExponent);
    total.denominator_cut = max(total.denominator_cut, arith::cut_for(sink.exponent));
    drop_digits(row.denominator, total.denominator_cut - row.denominator_cut);
    total.denominator = arith::weight_in_units(sink.significand, sink.exponent, total.denominator_cut);
  }
  total.denominator += joined_digits(row.denominator);
  if (stores_logsumexp && problem.logsumexp.data != nullptr) {
    static_cast<float*>(problem.logsumexp.data)[at.index(problem.logsumexp, sequence)] = total.logsumexp();
  }
  return total.output_factor(problem.factors);
}

__device__ __forceinline__ void store_output(const StridedHeads<void>& out, std::int64_t row, int column,
                                             const std::int64_t (&digits)[kDigits], double factor) {
  const double value = fma(static_cast<double>(joined_digits(digits)), factor, 0.0);
  arith::store_element(out.data, out.dtype, row + column * out.element_stride,
                       isnan(value) ? __uint_as_float(arith::kF32Nan) : static_cast<float>(value));
}

struct PartialView {
  __device__ __forceinline__ PartialView(const AttentionParams& params, std::int64_t row, int split)
      : start(static_cast<char*>(params.scratch.partials) +
              (row * params.plan.splits + split) * any_order_partial_bytes(params.problem)) {}

  [[nodiscard]] __device__ __forceinline__ AnyOrderPartial& row() const {
    return *reinterpret_cast<AnyOrderPartial*>(start);
  }
  [[nodiscard]] __device__ __forceinline__ auto& digits(int column) const {
    return reinterpret_cast<Elements<std::int64_t, kDigits>*>(start + sizeof(AnyOrderPartial))[column];
  }

  char* start;
};

// Each tile of 16 rows has kShares warps. They share out the keys for the scores, and the columns for the
// sums.
template <int kRowTiles, int kShares>
class AnyOrderBlock {
  static constexpr int kRows = 16 * kRowTiles;
  static constexpr int kWarps = kRowTiles * kShares;
  static constexpr int kScores = kStep / kShares / 2;
  static constexpr int kSums = kRoundedColumns / kShares / 2;

 public:
  static constexpr int kThreads = 32 * kWarps;

  struct Shared {
    alignas(kChunkBytes) std::int16_t queries[kRows * kRoundedColumns];
    std::int16_t keys[kStep * kRoundedColumns];
    std::int16_t values[kStep * kRoundedColumns];
    // For each 16 keys of a row tile, and each of a lane's two rows: the four digits of its four weights.
    uint4 weights[kRowTiles][kStep / 16][2][32];
    KeyBits seen[kRows];            // by each token
    int2 greatest[kRows][kShares];  // exponents, for the denominator and for the numerators
    arith::SharedExponent query_exponents[kRows];
    arith::SharedExponent key_exponents[kStep];
    arith::SharedExponent value_exponents[kStep];
    int denominators[kRows][kDigits];
    int is_nan[kRows];
  };

  __device__ __forceinline__ AnyOrderBlock(const AttentionParams& params, Shared& shared,
                                           const TileGrid& grid, const TokenTile& tile)
      : params_(params),
        problem_(params.problem),
        shared_(shared),
        grid_(grid),
        tile_(tile),
        row_tile_(warp_index() / kShares),
        share_(warp_index() % kShares),
        first_row_(16 * row_tile_ + lane_index() / 4) {}

  // Takes one of `splits` equal shares of the keys. With more than one, the results go to `partial_row` and
  // on.
  __device__ __forceinline__ void attend(int split, int splits, std::int64_t partial_row) {
    int first = INT_MAX;
    int end = 0;
    bool adjusts = adjusts_every_score(problem_);
    for (int query = tile_.first + lane_index(); query < tile_.end; query += 32) {
      const Unmasked unmasked = unmasked_keys(params_, tile_.sequence, query, tile_.first_head);
      const int2 keys = visible_span(problem_, tile_.sequence, query, unmasked);
      adjusts |= unmasked.is_biased;
      if (keys.x < keys.y) first = min(first, keys.x), end = max(end, keys.y);
    }
    adjusts_ = __any_sync(kWholeWarp, adjusts) != 0;
    end = __reduce_max_sync(kWholeWarp, end);
    first = min(__reduce_min_sync(kWholeWarp, first), end);
    const int share = arith::round_up(arith::ceil_div(end - first, splits), kStep);
    first = min(first + split * share, end);
    end = min(first + share, end);

    for (int column = 0; column == 0 || column < problem_.value_width; column += kRoundedColumns) {
      Sums sums;
      Carries carries;
      bool holds_queries = false;
      for (int key = first; key < end; key += kStep) {
        if (key > first && (key - first) % kKeysBetweenCarries == 0) carry(sums, carries);
        // The barrier also ends the last step's use of the tiles.
        const int token = warp_index() + kWarps * lane_index();
        const bool exists = token < tile_.end - tile_.first;
        const KeyBits bits =
            find_key_bits(params_, tile_.sequence, exists ? tile_.first + token : -1, tile_.first_head, key);
        if (__syncthreads_or(bits.visible != 0) == 0) continue;
        if (token < kRows) shared_.seen[token] = bits;
        prefetch(key + kStep, end, column);
        float scores[kScores];
        find_scores(key, column, holds_queries, scores);
        holds_queries = problem_.key_width <= kRoundedColumns;
        weigh(key, scores, sums);
        add_values(sums);
      }
      finish(column, sums, carries, split, splits, partial_row);
    }
  }

 private:
  struct Sums {
    int numerators[kDigits][kSums] = {};
    int denominators[2][kDigits] = {};
    int numerator_cuts[2] = {kNoCut, kNoCut};
    int denominator_cuts[2] = {kNoCut, kNoCut};
    bool is_nan[2] = {};
  };

  // The upper bits of the numerators' digits. Only long rows have any, so they lie in local memory.
  struct Carries {
    __device__ __forceinline__ Carries() { ptx::compute_now(zero); }

    // As of the cut that the sums have now.
    __device__ __forceinline__ void get(const Sums& sums, int i, int (&digits)[kDigits]) const {
      const int4 stored = exist ? of_sums[zero + i] : int4{};
      digits[0] = stored.x, digits[1] = stored.y, digits[2] = stored.z, digits[3] = stored.w;
      if (exist) drop_digits(digits, sums.numerator_cuts[row_of(i % 4)] - cuts[row_of(i % 4)]);
    }

    int4 of_sums[kSums];
    int cuts[2] = {};
    int zero = 0;
    bool exist = false;
  };

  __device__ __forceinline__ static void carry(Sums& sums, Carries& carries) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      int digits[kDigits];
      carries.get(sums, i, digits);
#pragma unroll
      for (int digit = 0; digit < kDigits; ++digit) {
        digits[digit] += sums.numerators[digit][i] >> kCarryBits;
        sums.numerators[digit][i] &= (1 << kCarryBits) - 1;
      }
      carries.of_sums[carries.zero + i] = {digits[0], digits[1], digits[2], digits[3]};
    }
    carries.cuts[0] = sums.numerator_cuts[0];
    carries.cuts[1] = sums.numerator_cuts[1];
    carries.exist = true;
  }

  [[nodiscard]] __device__ __forceinline__ const char* line_of_key(const StridedHeads<const void>& view,
                                                                   int key) const {
    return key_line(problem_, view, tile_.sequence, key < tile_.sequence.keys ? key : -1,
                    tile_.first_head / problem_.group());
  }

  __device__ __forceinline__ void prefetch(int first, int end, int column) const {
    const auto thread = static_cast<int>(threadIdx.x);
    if (thread >= 2 * kStep || first + thread % kStep >= end) return;
    const bool of_values = thread >= kStep;
    const StridedHeads<const void>& view = of_values ? problem_.values : problem_.keys;
    if (view.element_stride != 1) return;
    const char* line = line_of_key(view, first + thread % kStep);
    const int last = of_values ? min(problem_.value_width, column + kRoundedColumns) : problem_.key_width;
    for (int byte = of_values ? column * size_of(view.dtype) : 0; byte < last * size_of(view.dtype);
         byte += kChunkBytes) {
      ptx::prefetch_line_to_l2(line + byte);
    }
  }

  __device__ __forceinline__ void find_scores(int first_key, int column, bool holds_queries,
                                              float (&scores)[kScores]) {
    const LineTile<kRows> queries{ptx::shared_address(shared_.queries)};
    const LineTile<kStep> keys{ptx::shared_address(shared_.keys)};
    int dots[3][kScores] = {};  // of the low bytes, the mixed ones and the high ones
    for (int depth = 0; depth == 0 || depth < problem_.key_width; depth += kRoundedColumns) {
      if (depth > 0) __syncthreads();
      // Keys, then values, then queries: four lanes to a line.
      const int lines = holds_queries ? 2 * kStep : 2 * kStep + kRows;
#pragma unroll 1
      for (auto number = static_cast<int>(threadIdx.x / 4); number < lines; number += kThreads / 4) {
        const int kind = number / kStep;
        const int line = number % kStep;
        if (kind == 1 && depth > 0) continue;
        const StridedHeads<const void>& view = kind == 0   ? problem_.keys
                                               : kind == 1 ? problem_.values
                                                           : problem_.queries;
        const char* source = nullptr;
        if (kind < 2) {
          source = line_of_key(view, first_key + line);
        } else if (const TileRow at(grid_, tile_, line); at.query < tile_.end) {
          source = line_of(view, tile_.sequence.query_batch, tile_.sequence.first_query + at.query, at.head);
        }
        const RoundedLine rounded(view, source, kind == 1 ? problem_.value_width : problem_.key_width,
                                  kind == 1 ? column : depth);
        if (kind == 2) {
          rounded.store(queries, line, true);
        } else {
          rounded.store(LineTile<kStep>{keys.start + kind * static_cast<int>(sizeof shared_.keys)}, line,
                        kind == 0);
        }
        (kind == 0   ? shared_.key_exponents
         : kind == 1 ? shared_.value_exponents
                     : shared_.query_exponents)[line] = rounded.exponent;
      }
      __syncthreads();
#pragma unroll
      for (int group = 0; group < kRoundedColumns / 32; ++group) {
        if (group % 2 == 0 && depth + 32 * group >= problem_.key_width) break;
        // Any order of the columns serves, and this one meets no bank twice.
        const int piece = group / 2 * kChunkPieces + 2 * quad_lane() + group % 2;
        const auto upper = ptx::shared_at<uint4>(queries.piece(first_row_, piece));
        const auto lower = ptx::shared_at<uint4>(queries.piece(first_row_ + 8, piece));
        const std::uint32_t high[4] = {upper.x, lower.x, upper.y, lower.y};
        const std::uint32_t low[4] = {upper.z, lower.z, upper.w, lower.w};
#pragma unroll
        for (int i = 0; i < kScores; i += 4) {
          const auto key =
              ptx::shared_at<uint4>(keys.piece(first_own_key() + column_of(i) + lane_index() / 4, piece));
          ptx::mma_bytes<false, false>(dots[0] + i, low, key.z, key.w);
          ptx::mma_bytes<false, true>(dots[1] + i, low, key.x, key.y);
          ptx::mma_bytes<true, true>(dots[2] + i, high, key.x, key.y);
          ptx::mma_bytes<true, false>(dots[1] + i, high, key.z, key.w);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      // Both parts are exact in f32, so the fma rounds the whole sum once.
      const int middle = dots[1][i] + (dots[0][i] >> 8);
      const auto low = static_cast<int>(__byte_perm(dots[0][i], middle, 0x40) & 0xFFFF);
      const float dot =
          fmaf(static_cast<float>(dots[2][i] + (middle >> 8)), 65536.0F, static_cast<float>(low));
      scores[i] = dot * shared_.query_exponents[first_row_ + 8 * row_of(i)].unit() *
                  shared_.key_exponents[own_key(i)].unit();
    }
  }

  [[nodiscard]] __device__ __forceinline__ int first_own_key() const { return share_ * 2 * kScores; }
  [[nodiscard]] __device__ __forceinline__ int own_key(int i) const {
    return first_own_key() + column_of(i) + 2 * quad_lane();
  }

  __device__ __forceinline__ void weigh(int first_key, float (&scores)[kScores], Sums& sums) {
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
      in_turns<4>(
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
    AnyOrderWeight weights[kScores];
    int value_exponents[kScores];
    int2 greatest[2] = {{kNoCut, kNoCut}, {kNoCut, kNoCut}};
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      const int row = row_of(i);
      const arith::SharedExponent value = shared_.value_exponents[own_key(i)];
      const float finite_y =
          value.is_finite() ? scores[i] * static_cast<float>(problem_.factors.to_exponent) : NAN;
      const float y = (visible[row] >> column_of(i) & 1) != 0 ? finite_y : -INFINITY;
      sums.is_nan[row] |= !(y < arith::kHugeExponent);
      weights[i] = AnyOrderWeight::of(y);
      value_exponents[i] = weights[i].exponent == kNoCut ? kNoCut : weights[i].exponent + value.exponent;
      greatest[row] = {max(greatest[row].x, weights[i].exponent), max(greatest[row].y, value_exponents[i])};
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int bit = 1; bit <= 2; bit *= 2) {
        greatest[row] = {max(greatest[row].x, __shfl_xor_sync(kWholeWarp, greatest[row].x, bit)),
                         max(greatest[row].y, __shfl_xor_sync(kWholeWarp, greatest[row].y, bit))};
      }
      if (quad_lane() == 0) shared_.greatest[first_row_ + 8 * row][share_] = greatest[row];
    }
    __syncthreads();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      raise_cuts(row, sums);
#pragma unroll
      for (int group = 0; group < kScores / 8; ++group) {
        std::uint32_t for_numerators[4];
        std::uint32_t for_denominator[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int i = 8 * group + j / 2 * 4 + 2 * row + j % 2;
          for_numerators[j] =
              arith::weight_in_units(weights[i].significand, value_exponents[i], sums.numerator_cuts[row]);
          for_denominator[j] =
              arith::weight_in_units(weights[i].significand, weights[i].exponent, sums.denominator_cuts[row]);
        }
        shared_.weights[row_tile_][first_own_key() / 16 + group][row][lane_index()] =
            split_into_digits(for_numerators);
        const uint4 split = split_into_digits(for_denominator);
        const std::uint32_t digits[kDigits] = {split.x, split.y, split.z, split.w};
#pragma unroll
        for (int digit = 0; digit < kDigits; ++digit) {
          int& sum = sums.denominators[row][digit];
          sum = static_cast<int>(__dp4a(digits[digit], 0x01010101U, static_cast<unsigned>(sum)));
        }
      }
    }
    __syncthreads();
  }

  __device__ __forceinline__ void raise_cuts(int row, Sums& sums) const {
    int2 cuts{sums.denominator_cuts[row], sums.numerator_cuts[row]};
#pragma unroll
    for (int share = 0; share < kShares; ++share) {
      const int2 greatest = shared_.greatest[first_row_ + 8 * row][share];
      cuts = {max(cuts.x, arith::cut_for(greatest.x)), max(cuts.y, arith::cut_for(greatest.y))};
    }
    drop_digits(sums.denominators[row], cuts.x - sums.denominator_cuts[row]);
#pragma unroll 1
    for (int places =
             sums.numerator_cuts[row] == kNoCut ? 0 : min((cuts.y - sums.numerator_cuts[row]) / 8, kDigits);
         places > 0; --places) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
#pragma unroll
        for (int digit = 0; digit < kDigits; ++digit) {
          if (row_of(i) == row)
            sums.numerators[digit][i] = digit + 1 < kDigits ? sums.numerators[(digit + 1) % kDigits][i] : 0;
        }
      }
    }
    sums.denominator_cuts[row] = cuts.x;
    sums.numerator_cuts[row] = cuts.y;
  }

  __device__ __forceinline__ void add_values(Sums& sums) const {
    const LineTile<kStep> values{ptx::shared_address(shared_.values)};
#pragma unroll
    for (int first = 0; first < kStep; first += 32) {
      std::uint32_t weights[kDigits][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint4 digits = shared_.weights[row_tile_][first / 16 + i / 2][i % 2][lane_index()];
        weights[0][i] = digits.x, weights[1][i] = digits.y, weights[2][i] = digits.z,
        weights[3][i] = digits.w;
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

  __device__ __forceinline__ void finish(int first_column, Sums& sums, const Carries& carries, int split,
                                         int splits, std::int64_t partial_row) const {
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
      const PartialView partial(params_, partial_row + number, split);
      if (splits > 1 && leads) partial.row() = found;
      const double factor = splits > 1 ? 0 : finish_row(problem_, tile_.sequence, at, found, leads);
      const std::int64_t start = at.index(problem_.out, tile_.sequence);
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        const int column = first_column + 2 * share_ * kSums + column_of(i) + 2 * quad_lane();
        if (row_of(i) != row || column >= problem_.value_width) continue;
        int upper[kDigits];
        carries.get(sums, i, upper);
        const auto digits = Elements<std::int64_t, kDigits>::from([&](int digit) {
          return std::int64_t{upper[digit]} * (1 << kCarryBits) + sums.numerators[digit][i];
        });
        if (splits > 1) {
          partial.digits(column) = digits;
        } else {
          store_output(problem_.out, start, column, digits.at, factor);
        }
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
};

using TileBlock = AnyOrderBlock<4, 2>;
using DecodingBlock = AnyOrderBlock<1, 4>;

__global__ void __launch_bounds__(TileBlock::kThreads)
    any_order_tiles(const __grid_constant__ AnyOrderParams params) {
  extern __shared__ __align__(kChunkBytes) char any_order_shared[];
  ptx::follow_earlier_grid(false);
  const TokenTile tile = find_tile(params.problem, params.grid, static_cast<int>(blockIdx.x));
  if (tile.first >= tile.end) return;
  TileBlock(params, *reinterpret_cast<TileBlock::Shared*>(any_order_shared), params.grid, tile)
      .attend(0, 1, 0);
}

__global__ void __launch_bounds__(DecodingBlock::kThreads, 3)
    any_order_decoding(const __grid_constant__ AnyOrderParams params) {
  __shared__ DecodingBlock::Shared shared;
  ptx::follow_earlier_grid(false);
  const DecodedQuery decoded = find_decoded(params, params.heads, params.plan.splits);
  if (!decoded.exists) return;
  const TileGrid grid{.heads = params.heads};
  const TokenTile tile{decoded.sequence, decoded.query, decoded.query + 1, decoded.first_head};
  DecodingBlock(params, shared, grid, tile).attend(decoded.split, params.plan.splits, decoded.first_row);
}

constexpr int kJoiningWarps = 8;

// A block for each query, head and 32 columns. Its warps share out the splits.
__global__ void __launch_bounds__(32 * kJoiningWarps)
    join_splits(const __grid_constant__ AnyOrderParams params) {
  __shared__ std::int64_t of_warps[kJoiningWarps][2][kDigits][32];
  const AttentionProblem& problem = params.problem;
  ptx::follow_earlier_grid(true);
  const DecodedQuery decoded = find_decoded(params, 1, 1);
  if (!decoded.exists) return;
  const auto partial = [&](int split) { return PartialView(params, decoded.first_row, split); };
  AnyOrderPartial total{{}, kNoCut, kNoCut, 0};
  for (int split = lane_index(); split < params.plan.splits; split += 32) {
    const AnyOrderPartial& row = partial(split).row();
    total.denominator_cut = max(total.denominator_cut, row.denominator_cut);
    total.numerator_cut = max(total.numerator_cut, row.numerator_cut);
    total.is_nan |= row.is_nan;
  }
  total.denominator_cut = __reduce_max_sync(kWholeWarp, total.denominator_cut);
  total.numerator_cut = __reduce_max_sync(kWholeWarp, total.numerator_cut);
  total.is_nan = __any_sync(kWholeWarp, total.is_nan);

  const int column = static_cast<int>(blockIdx.y) * 32 + lane_index();
  std::int64_t numerator[kDigits] = {};
#pragma unroll 4
  for (int split = warp_index(); split < params.plan.splits; split += kJoiningWarps) {
    AnyOrderPartial row = partial(split).row();
    auto digits =
        column < problem.value_width ? partial(split).digits(column) : Elements<std::int64_t, kDigits>{};
    drop_digits(row.denominator, total.denominator_cut - row.denominator_cut);
    drop_digits(digits.at, total.numerator_cut - row.numerator_cut);
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit) {
      total.denominator[digit] += row.denominator[digit];
      numerator[digit] += digits.at[digit];
    }
  }
#pragma unroll
  for (int digit = 0; digit < kDigits; ++digit) {
    of_warps[warp_index()][0][digit][lane_index()] = total.denominator[digit];
    of_warps[warp_index()][1][digit][lane_index()] = numerator[digit];
  }
  __syncthreads();
  if (threadIdx.x >= 32) return;
  for (int warp = 1; warp < kJoiningWarps; ++warp) {
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit) {
      total.denominator[digit] += of_warps[warp][0][digit][lane_index()];
      numerator[digit] += of_warps[warp][1][digit][lane_index()];
    }
  }
  const TileRow at({}, {decoded.sequence, decoded.query, decoded.query + 1, decoded.first_head}, 0);
  const double factor = finish_row(problem, decoded.sequence, at, total, column == 0);
  if (column < problem.value_width)
    store_output(problem.out, at.index(problem.out, decoded.sequence), column, numerator, factor);
}

}  // namespace

cudaError_t prepare_any_order() {
  return load_sized_kernels({{reinterpret_cast<const void*>(any_order_tiles), sizeof(TileBlock::Shared)},
                             {reinterpret_cast<const void*>(any_order_decoding), 0},
                             {reinterpret_cast<const void*>(join_splits), 0}});
}

cudaError_t launch_any_order(AttentionParams common, const Queue& queue) {
  const AttentionProblem& problem = common.problem;
  const AttentionPlan& plan = common.plan;
  common.grid = query_tiles(problem, 64, plan.decoded_queries);
  const AnyOrderParams params{common, heads_together(problem, kDecodedHeads)};
  cudaError_t status = cudaSuccess;
  const auto launch = [&](auto kernel, const LaunchShape& shape) {
    if (status == cudaSuccess)
      status = launch_kernel(reinterpret_cast<const void*>(kernel), &params, shape, queue);
  };
  if (plan.has_tiles(problem))
    launch(any_order_tiles, {params.grid.count(), TileBlock::kThreads, sizeof(TileBlock::Shared)});
  if (!plan.decodes(problem)) return status;
  launch(any_order_decoding, {decoding_blocks(params, params.heads, plan.splits), DecodingBlock::kThreads});
  if (plan.splits > 1) {
    launch(join_splits, {.blocks = decoding_blocks(params, 1, 1),
                         .threads = 32 * kJoiningWarps,
                         .layers = arith::ceil_div(arith::greater(problem.value_width, 1), 32)});
  }
  return status;
}

}  // namespace repro::cuda
