// Rounds queries, keys and values to 16-bit integers with a shared exponent, on their way to shared memory.
#pragma once

#include "kernels/attention/cuda/softmax.cuh"
#include "kernels/cuda/elements.cuh"

namespace repro::cuda {

// Of a line, so many are in a tile at once.
inline constexpr int kRoundedColumns = 128;

// Four neighbouring lanes hold some columns of one line.
class RoundedLine {
  static constexpr int kPieces = kRoundedColumns / 8 / 4;

 public:
  // A null source gives zeros.
  __device__ __forceinline__ RoundedLine(const StridedHeads<const void>& view, const char* source, int width,
                                         int first_column) {
    if (source == nullptr) width = 0;
    float greatest = 0;
    // The columns that are wanted come last, and stay.
    for (int first = 0, end = max(width, first_column + 1); first < end + kRoundedColumns;
         first += kRoundedColumns) {
      if (first == first_column) continue;
      load(view, source, width, first < end ? first : first_column);
#pragma unroll
      for (int i = 0; i < 8 * kPieces; ++i)
        greatest = ptx::greater_or_nan(greatest, fabsf(values_[i / 8][i % 8]));
    }
    greatest = ptx::greater_or_nan(greatest, __shfl_xor_sync(kWholeWarp, greatest, 1));
    greatest = ptx::greater_or_nan(greatest, __shfl_xor_sync(kWholeWarp, greatest, 2));
    exponent = arith::SharedExponent::of(__float_as_uint(greatest));
  }

  // Each piece gets eight integers, or else their eight high bytes and then their eight low ones.
  template <int kLines>
  __device__ __forceinline__ void store(LineTile<kLines> tile, int line, bool in_bytes) const {
    constexpr float kRounder = 0x1.8p23F;
    const float factor = exponent.to_integers();
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      std::uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto rounded = [&](float value) {
          return __float_as_uint(fminf(fmaf(value, factor, kRounder), kRounder + 32767));
        };
        pairs[i] = __byte_perm(rounded(values_[piece][2 * i]), rounded(values_[piece][2 * i + 1]), 0x5410);
      }
      const std::uint32_t first = in_bytes ? 0x7531 : 0x3210;
      const std::uint32_t second = in_bytes ? 0x6420 : 0x7654;
      const uint4 words{__byte_perm(pairs[0], pairs[1], first), __byte_perm(pairs[2], pairs[3], first),
                        __byte_perm(pairs[0], pairs[1], second), __byte_perm(pairs[2], pairs[3], second)};
      ptx::shared_at<uint4>(tile.piece(line, own_piece(piece))) = {words.x, in_bytes ? words.y : words.z,
                                                                   in_bytes ? words.z : words.y, words.w};
    }
  }

  arith::SharedExponent exponent{};

 private:
  // Neighbouring lines then store to different banks.
  __device__ __forceinline__ static int own_piece(int piece) {
    return 4 * (piece ^ static_cast<int>(threadIdx.x / 4 % 2)) + quad_lane();
  }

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

}  // namespace repro::cuda
