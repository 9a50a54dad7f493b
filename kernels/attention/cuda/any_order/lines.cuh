// Rounds queries, keys and values to 16-bit integers with a shared exponent, on their way to shared memory.
#pragma once

#include "kernels/attention/cuda/any_order/weights.cuh"
#include "kernels/attention/cuda/fragments.cuh"
#include "kernels/cuda/elements.cuh"

namespace repro::cuda {

// Of a line, so many are in a tile at once.
inline constexpr int kRoundedColumns = 128;

// Each group of 32 columns gives every lane of a quad one piece. Any columns would serve, and with these two
// neighbouring lines meet no bank twice.
__device__ __forceinline__ int own_piece(int group) {
  return group / 2 * kChunkPieces + 2 * quad_lane() + group % 2;
}

// Rounds two 16-bit floats to integers, and picks from their bytes.
template <DType kType>
__device__ __forceinline__ std::uint32_t rounded_pair(std::uint32_t pair, const float* factors,
                                                      std::uint32_t selector) {
  const float2 wide = unpack_pair<kType>(pair);
  return __byte_perm(__float_as_uint(fmaf(wide.x, factors[0], kRounder)),
                     __float_as_uint(fmaf(wide.y, factors[1], kRounder)), selector);
}

// The high bytes and the low bytes of four.
template <DType kType>
__device__ __forceinline__ uint2 integer_bytes(std::uint32_t first_pair, std::uint32_t second_pair,
                                               const float* factors) {
  const std::uint32_t first = rounded_pair<kType>(first_pair, factors, 0x5140);
  const std::uint32_t second = rounded_pair<kType>(second_pair, factors + 2, 0x5140);
  return {__byte_perm(first, second, 0x7632), __byte_perm(first, second, 0x5410)};
}

// The greatest magnitude in a line that a quad shares.
template <DType kType>
class Greatest {
 public:
  __device__ __forceinline__ void take(uint4 piece) {
    pairs_[0] = greater(greater(pairs_[0], piece.x), piece.y);
    pairs_[1] = greater(greater(pairs_[1], piece.z), piece.w);
  }

  [[nodiscard]] __device__ __forceinline__ arith::SharedExponent exponent() const {
    std::uint32_t pair = greater(pairs_[0], pairs_[1]);
    pair = greater(pair, __shfl_xor_sync(kWholeWarp, pair, 1));
    pair = greater(pair, __shfl_xor_sync(kWholeWarp, pair, 2));
    return arith::SharedExponent::of(__float_as_uint(unpack_pair<kType>(greater(pair, pair >> 16)).x));
  }

 private:
  __device__ __forceinline__ static std::uint32_t greater(std::uint32_t magnitudes, std::uint32_t pair) {
    return ptx::greater_magnitudes<(kType == DType::bf16)>(magnitudes, pair);
  }

  std::uint32_t pairs_[2] = {};
};

// Four neighbouring lanes hold some columns of one line.
class RoundedLine {
  static constexpr int kPieces = kRoundedColumns / 8 / 4;

 public:
  // A null source gives zeros.
  __device__ __forceinline__ RoundedLine(const StridedHeads<const void>& view, const char* source, int width,
                                         int first_column) {
    if (source == nullptr) width = 0;
    float chains[4] = {};
    // The columns that are wanted come last, and stay.
    for (int first = 0, end = max(width, first_column + 1); first < end + kRoundedColumns;
         first += kRoundedColumns) {
      if (first == first_column) continue;
      load(view, source, width, first < end ? first : first_column);
#pragma unroll
      for (int i = 0; i < 8 * kPieces; ++i)
        chains[i % 4] = ptx::greater_or_nan(chains[i % 4], fabsf(values_[i / 8][i % 8]));
    }
    float greatest = ptx::greater_or_nan(ptx::greater_or_nan(chains[0], chains[1]),
                                         ptx::greater_or_nan(chains[2], chains[3]));
    greatest = ptx::greater_or_nan(greatest, __shfl_xor_sync(kWholeWarp, greatest, 1));
    greatest = ptx::greater_or_nan(greatest, __shfl_xor_sync(kWholeWarp, greatest, 2));
    exponent = arith::SharedExponent::of(__float_as_uint(greatest));
  }

  // The eight integers of the lane's piece in a group.
  [[nodiscard]] __device__ __forceinline__ uint4 integers(int group) const {
    const auto rounded = [&](int i) {
      return __float_as_uint(
          fminf(fmaf(values_[group][i], exponent.to_integers(), kRounder), kRounder + 32767));
    };
    const auto pair = [&](int i) { return __byte_perm(rounded(i), rounded(i + 1), 0x5410); };
    return {pair(0), pair(2), pair(4), pair(6)};
  }

  // Their eight high bytes, and then their eight low ones.
  [[nodiscard]] __device__ __forceinline__ uint4 bytes(int group) const {
    const uint4 pairs = integers(group);
    return {__byte_perm(pairs.x, pairs.y, 0x7531), __byte_perm(pairs.z, pairs.w, 0x7531),
            __byte_perm(pairs.x, pairs.y, 0x6420), __byte_perm(pairs.z, pairs.w, 0x6420)};
  }

  arith::SharedExponent exponent{};

 private:
  template <DType kType>
  __device__ __forceinline__ void load_aligned(const char* source, int width, int first_column) {
    using Words = Elements<std::uint32_t, 2 * size_of(kType)>;
    Words words[kPieces] = {};
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const int column = first_column + 8 * own_piece(piece);
      if (column < width) words[piece] = *reinterpret_cast<const Words*>(source + column * size_of(kType));
    }
#pragma unroll
    for (int i = 0; i < 8 * kPieces; i += 2) {
      const std::uint32_t* own = words[i / 8].at;
      float2 pair{};
      if constexpr (kType == DType::f32) {
        pair = {__uint_as_float(own[i % 8]), __uint_as_float(own[i % 8 + 1])};
      } else if constexpr (kType == DType::e4m3) {
        pair = unpack_pair<DType::f16>(widen_e4m3_pair<DType::f16>(own[i % 8 / 4] >> i % 4 * 8));
      } else {
        pair = unpack_pair<kType>(own[i % 8 / 2]);
      }
      values_[i / 8][i % 8] = pair.x;
      values_[i / 8][i % 8 + 1] = pair.y;
    }
  }

  __device__ __forceinline__ void load(const StridedHeads<const void>& view, const char* source, int width,
                                       int first_column) {
    if (view.element_stride == 1 &&
        (width % 8 | reinterpret_cast<std::uintptr_t>(source) % kPieceBytes) == 0) {
      if (view.dtype == DType::bf16) return load_aligned<DType::bf16>(source, width, first_column);
      if (view.dtype == DType::f16) return load_aligned<DType::f16>(source, width, first_column);
      if (view.dtype == DType::f32) return load_aligned<DType::f32>(source, width, first_column);
      return load_aligned<DType::e4m3>(source, width, first_column);
    }
    // Shifting them in keeps them in registers, with one copy of the code.
#pragma unroll 1
    for (int i = 0; i < 8 * kPieces; ++i) {
      const int column = first_column + 8 * own_piece(i / 8) + i % 8;
#pragma unroll
      for (int j = 1; j < 8 * kPieces; ++j) values_[(j - 1) / 8][(j - 1) % 8] = values_[j / 8][j % 8];
      values_[kPieces - 1][7] =
          column < width ? arith::load_element(source, view.dtype, column * view.element_stride) : 0;
    }
  }

  float values_[kPieces][8] = {};
};

// The same in fewer instructions, for a whole line of aligned 16-bit floats. It passes through its place in a
// tile.
class HalfLine {
 public:
  template <int kLines>
  __device__ __forceinline__ static void fetch(LineTile<kLines> tile, int line, const char* source,
                                               int width) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      ptx::copy_async_or_zeros(source != nullptr && 8 * own_piece(group) < width,
                               tile.piece(line, own_piece(group)), source + own_piece(group) * kPieceBytes);
    }
  }

  // The lane's own copies must have landed.
  template <int kLines>
  __device__ __forceinline__ HalfLine(LineTile<kLines> tile, int line) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group)
      pieces_[group] = ptx::shared_at<uint4>(tile.piece(line, own_piece(group)));
  }

  // Calls store(group, piece) with what RoundedLine's `bytes` or `integers` would give.
  template <DType kType, bool kInBytes>
  __device__ __forceinline__ arith::SharedExponent round(const auto& store) const {
    Greatest<kType> greatest;
#pragma unroll
    for (const uint4& piece : pieces_) greatest.take(piece);
    const arith::SharedExponent exponent = greatest.exponent();
    const float factor = exponent.to_integers();
    const float factors[4] = {factor, factor, factor, factor};
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const uint4& piece = pieces_[group];
      if constexpr (kInBytes) {
        const uint2 front = integer_bytes<kType>(piece.x, piece.y, factors);
        const uint2 back = integer_bytes<kType>(piece.z, piece.w, factors);
        store(group, uint4{front.x, back.x, front.y, back.y});
      } else {
        const auto integers = [&](std::uint32_t pair) { return rounded_pair<kType>(pair, factors, 0x5410); };
        store(group, uint4{integers(piece.x), integers(piece.y), integers(piece.z), integers(piece.w)});
      }
    }
    return exponent;
  }

 private:
  static constexpr int kGroups = kRoundedColumns / 32;

  uint4 pieces_[kGroups] = {};
};

}  // namespace repro::cuda
