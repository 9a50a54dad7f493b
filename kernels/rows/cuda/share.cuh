// The elements of a row that one thread holds.
#pragma once

#include "kernels/arith/row_rules.hpp"
#include "kernels/batch.hpp"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/words.cuh"
#include "kernels/rows/cuda/team.cuh"

namespace repro::cuda {

// kWidth elements as they lie in memory.
template <DType kType, int kWidth>
struct StoredChunk {
  static constexpr int kBytes = kWidth * size_of(kType);
  static constexpr int kWords = (kBytes + 3) / 4;

  __device__ __forceinline__ void fill_with_minus_infinity() {
    constexpr std::uint32_t kHighWord = kType == DType::f16    ? 0xFC00FC00
                                        : kType == DType::bf16 ? 0xFF80FF80
                                        : kType == DType::f32  ? 0xFF800000
                                                               : 0xFFF00000;
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = kType == DType::f64 && i % 2 == 0 ? 0 : kHighWord;
  }

  // Arithmetic in f32 has given each NaN the contract's bits.
  __device__ __forceinline__ void set(const float* values) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (kType == DType::f32) {
        words[i] = __float_as_uint(values[i]);
      } else {
        const float high = kWidth > 1 ? values[2 * i + 1] : 0;
        words[i] =
            kType == DType::f16 ? ptx::pack_f16(values[2 * i], high) : ptx::pack_bf16(values[2 * i], high);
      }
    }
  }

  __device__ __forceinline__ void set(const double* value) {
    static_assert(kWidth == 1);
    const std::uint64_t bits = arith::round_to_bits(*value, kType);
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = static_cast<std::uint32_t>(bits >> 32 * i);
  }

  __device__ __forceinline__ auto operator[](int i) const {
    if constexpr (kType == DType::f64) {
      return __builtin_bit_cast(double, std::uint64_t{words[1]} << 32 | words[0]);
    } else if constexpr (kType == DType::f32) {
      return __uint_as_float(words[i]);
    } else if constexpr (kType == DType::bf16) {
      return __uint_as_float(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xFFFF0000);
    } else {
      return arith::widen(static_cast<std::uint16_t>(words[i / 2] >> i % 2 * 16), kType);
    }
  }

  std::uint32_t words[kWords];
};

// Types are chosen at run time, once for all the chunks: a kernel for each mix would take too long to
// compile.
template <class Real, RowTile kTile>
class RowShare {
 public:
  static constexpr int kWidth = kTile.width;
  static constexpr int kChunks = kTile.chunks;

  __device__ RowShare(const RowsParams& params, const RowSeat& seat)
      : params_(params),
        place_(params.problem.place_of(seat.row)),
        step_(params.plan.lanes * kWidth),
        block_start_(std::int64_t{seat.block} * (params.plan.warps * params.warp_cols)),
        offset_(seat.warp * params.warp_cols + seat.member * kWidth),
        has_row_(seat.row < params.problem.rows) {
    go_to_round(0);
  }

  __device__ __forceinline__ void go_to_round(std::int64_t round) {
    constexpr std::int64_t kPlenty = 1 << 30;
    const std::int64_t start = block_start_ + round * params_.plan.span();
    first_ = start + offset_;
    left_ = has_row_ ? static_cast<int>(min(params_.problem.length - start, kPlenty)) - offset_ : 0;
  }

  [[nodiscard]] __device__ __forceinline__ bool has(int chunk) const { return chunk * step_ < left_; }

  // value = combine(value, element), where elements past the row's end are minus infinity.
  template <class Combine>
  __device__ __forceinline__ void read(const StridedRows<const void>& rows, const Combine& combine) {
    const std::int64_t first = first_index(rows);
    with_type(rows.dtype, [&]<DType kType>() {
      using Stored = StoredChunk<kType, kWidth>;
      Stored chunks[kChunks];
      for_each_chunk(rows, first, size_of(kType), [&](int chunk, const void* address) {
        chunks[chunk].fill_with_minus_infinity();
        ptx::load_words_if<Stored::kBytes>(has(chunk), address, chunks[chunk].words);
      });
#pragma unroll
      for (int i = 0; i < kTile.elements(); ++i)
        values[i] = combine(values[i], chunks[i / kWidth][i % kWidth]);
    });
  }

  __device__ __forceinline__ void read(const StridedRows<const void>& rows) {
    read(rows, [](const Real&, Real element) { return element; });
  }

  __device__ __forceinline__ void write(const StridedRows<void>& rows) const {
    const std::int64_t first = first_index(rows);
    with_type(rows.dtype, [&]<DType kType>() {
      for_each_chunk(rows, first, size_of(kType), [&](int chunk, void* address) {
        StoredChunk<kType, kWidth> stored;
        stored.set(values + chunk * kWidth);
        ptx::store_words_if<decltype(stored)::kBytes>(has(chunk), address, stored.words);
      });
    });
  }

  // Not by with_type, whose branches make the norms' fat tile spill.
  __device__ __forceinline__ void round_into(DType dtype) {
    if (dtype == DType::bf16) round_into<DType::bf16>();
    if (dtype == DType::f16) round_into<DType::f16>();
    if constexpr (sizeof(Real) == 8) {
      if (dtype == DType::f32) round_into<DType::f32>();
    }
  }

  __device__ __forceinline__ void prefetch(const StridedRows<const void>& rows) const {
    if (!rows.exists()) return;
    for_each_chunk(rows, first_index(rows), size_of(rows.dtype), [&](int chunk, const void* address) {
      if (has(chunk)) ptx::prefetch_line_to_l2(address);
    });
  }

  template <class Function>
  __device__ __forceinline__ void transform(const Function& function) {
#pragma unroll
    for (Real& value : values) value = function(value);
  }

  // Of term(value), over the whole team. kMasks is needed unless the term of minus infinity is zero.
  template <bool kMasks, class Term>
  __device__ __forceinline__ Real sum(RowTeam& team, const Term& term) {
    Real sums[kChunks];
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      Real terms[kWidth];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) terms[i] = term(values[chunk * kWidth + i]);
      const Real all = join_neighbours<kWidth>(terms, [](Real left, Real right) { return left + right; });
      sums[chunk] = !kMasks || has(chunk) ? all : 0;
    }
    return team.sum(sums);
  }

  [[nodiscard]] __device__ __forceinline__ Real greatest() const {
    return join_neighbours<kTile.elements()>(
        values, [](Real left, Real right) { return arith::OneLane<Real>::greater(left, right); });
  }

  // The first column that holds it.
  [[nodiscard]] __device__ __forceinline__ std::int64_t find(Real greatest) const {
    int found = 0;
#pragma unroll
    for (int i = kTile.elements() - 1; i >= 0; --i) {
      if (arith::RowRules<Real>::attains(values[i], greatest)) found = i;
    }
    return first_ + found / kWidth * step_ + found % kWidth;
  }

  Real values[kTile.elements()];

 private:
  template <DType kType>
  __device__ __forceinline__ void round_into() {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      StoredChunk<kType, kWidth> stored;
      stored.set(values + chunk * kWidth);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values[chunk * kWidth + i] = stored[i];
    }
  }

  template <class Work>
  __device__ __forceinline__ static void with_type(DType dtype, const Work& work) {
    if (dtype == DType::bf16) return work.template operator()<DType::bf16>();
    if constexpr (sizeof(Real) == 8) {
      if (dtype == DType::f64) return work.template operator()<DType::f64>();
    }
    if constexpr (kWidth <= 4) {
      if (dtype == DType::f32) return work.template operator()<DType::f32>();
    }
    work.template operator()<DType::f16>();
  }

  template <class Void>
  [[nodiscard]] __device__ __forceinline__ std::int64_t first_index(const StridedRows<Void>& rows) const {
    return kTile.general ? rows.index(place_, first_) : rows.index(place_, 0) + first_;
  }

  template <class Void, class Visit>
  __device__ __forceinline__ void for_each_chunk(const StridedRows<Void>& rows, std::int64_t first, int size,
                                                 const Visit& visit) const {
    const std::int64_t step_bytes = kTile.general ? step_ * size * rows.col_stride : step_ * size;
    Void* address = moved_by(rows.data, first * size);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk, address = moved_by(address, step_bytes))
      visit(chunk, address);
  }

  const RowsParams& params_;
  RowPlace place_;
  int step_;  // from one chunk's column to the next's
  std::int64_t block_start_;
  int offset_;
  bool has_row_;
  std::int64_t first_;
  int left_;
};

}  // namespace repro::cuda
