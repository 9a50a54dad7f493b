// From a thread's words of a tile to its fragments, with the values of kernels/weights/decoding.hpp.
//
// A decoder loads the `Scales` of its thread's two rows, which hold for `kScaleSteps` steps, and decodes a
// step from `kWords` words.
//
// The quick decoders also have a shortcut, with the same values. It reads a code as a subnormal number, and
// makes the scale so much larger. It holds unless `bars_shortcut` sets a bit, as it does for a large scale.
#pragma once

#include "kernels/ptx/pairs.cuh"
#include "kernels/ptx/special.cuh"
#include "kernels/weights/cuda/params.hpp"

namespace repro::cuda {

inline constexpr std::uint32_t kNegativeZeros = 0x80008000;

// A thread's place in each tile.
struct TilePlace {
  __device__ __forceinline__ explicit TilePlace(const weights::Layout& of_weights)
      : layout(of_weights),
        thread(static_cast<int>(threadIdx.x % weights::kTileThreads)),
        points_at(layout.extra == WeightExtra::zero_points ? layout.extras_at + thread / 4 * 2 : 0),
        offsets_at(layout.extra == WeightExtra::offsets ? layout.extras_at + thread / 4 * 4 : 0) {
    ptx::compute_now(thread);
    ptx::compute_now(points_at);
    ptx::compute_now(offsets_at);
  }

  // The first pair of rows in the line for this step.
  [[nodiscard]] __device__ __forceinline__ int line(int step) const {
    return (step * weights::kStepDepth >> layout.group_shift) * (weights::kTileRows / 2);
  }
  // Each of these has both rows' entries. The scales follow codes of `kWords` to a step.
  template <class Pair, int kWords = 1>
  [[nodiscard]] __device__ __forceinline__ Pair scales(const std::byte* tile, int first_pair) const {
    return weights::entry_at<Pair>(tile + weights::kTileRows * weights::kTileDepth / 2 * kWords,
                                   first_pair + thread / 4);
  }
  [[nodiscard]] __device__ __forceinline__ std::uint32_t zero_points(const std::byte* tile, int step,
                                                                     std::uint32_t middle) const {
    return points_at != 0 ? weights::entry_at<std::uint16_t>(tile + points_at, line(step)) : middle * 0x101;
  }
  [[nodiscard]] __device__ __forceinline__ std::uint32_t offsets(const std::byte* tile, int step) const {
    return offsets_at != 0 ? weights::entry_at<std::uint32_t>(tile + offsets_at, line(step)) : kNegativeZeros;
  }
  [[nodiscard]] __device__ __forceinline__ uint4 piece(const std::byte* tile, int index) const {
    return weights::entry_at<uint4>(tile, index * weights::kTileThreads + thread);
  }
  [[nodiscard]] __device__ __forceinline__ std::uint32_t word(const std::byte* tile, int index) const {
    return weights::entry_at<std::uint32_t>(tile,
                                            (index / 4 * weights::kTileThreads + thread) * 4 + index % 4);
  }

  const weights::Layout& layout;
  int thread;
  int points_at;  // or 0 if there are none
  int offsets_at;
};

// In the fraction of 128 in bf16, or of 1024 in f16, a code counts whole units.
template <DType kType>
struct WholeUnits {
  static constexpr std::uint32_t kBase = kType == DType::bf16 ? 0x43004300 : 0x64006400;
  static constexpr std::uint32_t kOne = kType == DType::bf16 ? 0x3F803F80 : 0x3C003C00;

  __device__ __forceinline__ static std::uint32_t negated(std::uint32_t zero_points) {
    return __byte_perm(zero_points, kBase | kNegativeZeros, 0x5150);
  }
  // Code less zero point, exactly.
  __device__ __forceinline__ static std::uint32_t differences(std::uint32_t word, int pair,
                                                              std::uint32_t negated_points) {
    return ptx::fma_pair<kType>(ptx::masked_into(word >> 4 * pair, 0x000F000F, kBase), kOne,
                                ptx::half_twice(negated_points, pair % 2 == 1));
  }
};

// At the bottom of a bf16's exponent, an e2m1's bits are its value times 2^-126.
__device__ __forceinline__ std::uint32_t tiny_e2m1_values(std::uint32_t word, int pair) {
  // One multiplication takes the last pair's bits 3, 4, 0 and 1 to 6, 7, 8 and 15, and carries nothing.
  return (pair < 3 ? word << 3 * pair : (word >> 10 & 0x001B001B) * 0x4108) & 0x81C081C0;
}

__device__ __forceinline__ std::uint32_t e2m1_values(std::uint32_t word, int pair) {
  return ptx::fma_pair<DType::bf16>(tiny_e2m1_values(word, pair), 0x7E807E80, kNegativeZeros);
}

// Two bytes of MXFP4's scales, in bf16.
__device__ __forceinline__ std::uint32_t powers_of_two(std::uint32_t exponents) {
  const std::uint32_t powers = __vmaxu2(__byte_perm(exponents, 0, 0x4140) << 7, 0x00400040);
  return ptx::fma_pair<DType::bf16>(powers, 0, powers);  // infinity becomes NaN
}

// For scales of a's own type. The product is exact in f32, so rounding it at once gives the same.
template <DType kInto, int kSteps>
struct Int4Decoder {
  static constexpr DType kType = kInto;
  static constexpr bool kIsQuick = true;
  static constexpr int kWords = 1;
  static constexpr int kScaleSteps = kSteps;

  struct Scales {
    std::uint32_t scales;
    std::uint32_t points;
    std::uint32_t offsets;
  };

  __device__ __forceinline__ static Scales scales(const TilePlace& place, const std::byte* tile, int step,
                                                  double2 /*of_rows*/) {
    return {place.scales<std::uint32_t>(tile, place.line(step)), place.zero_points(tile, step, 8),
            place.offsets(tile, step)};
  }

  __device__ __forceinline__ static void decode(const std::uint32_t* words, const Scales& of,
                                                std::uint32_t* fragment) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      fragment[pair] = ptx::fma_pair<kType>(
          WholeUnits<kType>::differences(words[0], pair, WholeUnits<kType>::negated(of.points)),
          ptx::half_twice(of.scales, pair % 2 == 1), ptx::half_twice(of.offsets, pair % 2 == 1));
    }
  }

  // Only for a zero point of 8 is its product with the scale exact. Infinity times zero is not zero.
  __device__ __forceinline__ static std::uint32_t bars_shortcut(const Scales& of) {
    return ptx::fma_pair<kType>(enlarged(of), 0, 0) | (of.points ^ 0x0808) | (of.offsets ^ kNegativeZeros);
  }

  __device__ __forceinline__ static void decode_by_shortcut(const std::uint32_t* words, const Scales& of,
                                                            std::uint32_t* fragment) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      // Shifts to the left can be multiplications, whose pipe is less busy.
      const std::uint32_t low_bytes = pair < 2 ? words[0] : __byte_perm(words[0], 0, 0x4321);
      const std::uint32_t codes = low_bytes << (kCodeAt - pair % 2 * 4) & 0x000F000F << kCodeAt;
      fragment[pair] = ptx::fma_pair<kType>(codes, ptx::half_twice(enlarged(of), pair % 2 == 1),
                                            ptx::half_twice(times_minus_eight(of), pair % 2 == 1));
    }
  }

 private:
  // A code's top bit is then the exponent's lowest, and it counts units of 2^-129, or in f16 of 2^-17.
  static constexpr int kCodeAt = kType == DType::bf16 ? 4 : 7;

  __device__ __forceinline__ static std::uint32_t times_minus_eight(const Scales& of) {
    return ptx::fma_pair<kType>(of.scales, kType == DType::bf16 ? 0xC100C100 : 0xC800C800, kNegativeZeros);
  }
  // The scales over that unit. From 1/2 up they overflow.
  __device__ __forceinline__ static std::uint32_t enlarged(const Scales& of) {
    return ptx::fma_pair<kType>(times_minus_eight(of), kType == DType::bf16 ? 0xFE80FE80 : 0xF400F400,
                                kNegativeZeros);
  }
};

// Into bf16, which holds every scale.
struct Mxfp4Decoder {
  static constexpr DType kType = DType::bf16;
  static constexpr bool kIsQuick = true;
  static constexpr int kWords = 1;
  static constexpr int kScaleSteps = 2;

  using Scales = std::uint32_t;

  __device__ __forceinline__ static Scales scales(const TilePlace& place, const std::byte* tile, int step,
                                                  double2 /*of_rows*/) {
    return place.scales<std::uint16_t>(tile, step / kScaleSteps * (weights::kTileRows / 2));
  }

  __device__ __forceinline__ static void decode(const std::uint32_t* words, Scales of,
                                                std::uint32_t* fragment) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair)
      fragment[pair] = ptx::fma_pair<kType>(
          e2m1_values(words[0], pair), ptx::half_twice(powers_of_two(of), pair % 2 == 1), kNegativeZeros);
  }

  // Scales above 1.
  __device__ __forceinline__ static std::uint32_t bars_shortcut(Scales of) { return of & 0x8080; }

  __device__ __forceinline__ static void decode_by_shortcut(const std::uint32_t* words, Scales of,
                                                            std::uint32_t* fragment) {
    const std::uint32_t enlarged = (__byte_perm(of, 0, 0x4140) + 126 * 0x10001) << 7;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair)
      fragment[pair] = ptx::fma_pair<kType>(tiny_e2m1_values(words[0], pair),
                                            ptx::half_twice(enlarged, pair % 2 == 1), kNegativeZeros);
  }
};

// For the rest, which multiply in f32.
template <DType kInto, WeightFormat kFormat>
struct WideDecoder {
  static constexpr DType kType = kInto;
  static constexpr bool kIsQuick = false;
  static constexpr int kWords = weights::traits(kFormat).code_bits / 4;
  static constexpr int kScaleSteps = kFormat == WeightFormat::nvfp4 ? 1 : 2;

  struct Scales {
    float2 scales;
    std::uint32_t points;
  };

  __device__ __forceinline__ static Scales scales(const TilePlace& place, const std::byte* tile, int step,
                                                  double2 of_rows) {
    const weights::Layout& layout = place.layout;
    const int line = place.line(step);
    if constexpr (kFormat == WeightFormat::mxfp4) {
      return {widened(powers_of_two(place.scales<std::uint16_t>(tile, line)), DType::bf16), 0};
    } else if constexpr (kFormat == WeightFormat::nvfp4) {
      const float2 of_groups = e4m3_values(place.scales<std::uint16_t>(tile, line));
      return {{static_cast<float>(of_groups.x * of_rows.x), static_cast<float>(of_groups.y * of_rows.y)}, 0};
    } else {
      return {layout.scale_type == DType::f32
                  ? place.scales<float2, kWords>(tile, line)
                  : widened(place.scales<std::uint32_t, kWords>(tile, line), layout.scale_type),
              place.zero_points(tile, step, kWords == 1 ? 8 : 128)};
    }
  }

  __device__ __forceinline__ static void decode(const std::uint32_t* words, const Scales& of,
                                                std::uint32_t* fragment) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const float2 plain = values(words, pair, of.points);
      const float scale = pair % 2 == 0 ? of.scales.x : of.scales.y;
      fragment[pair] = kType == DType::bf16 ? ptx::pack_bf16(plain.x * scale, plain.y * scale)
                                            : ptx::pack_f16(plain.x * scale, plain.y * scale);
    }
  }

 private:
  __device__ __forceinline__ static float2 widened(std::uint32_t pair, DType dtype) {
    return {arith::widen(pair & 0xFFFF, dtype), arith::widen(pair >> 16, dtype)};
  }
  __device__ __forceinline__ static float2 e4m3_values(std::uint16_t bytes) {
    return widened(ptx::e4m3_pair_to_f16(bytes), DType::f16);
  }
  // 2^23 plus the byte.
  __device__ __forceinline__ static float above_base(std::uint32_t word, int byte) {
    return __uint_as_float(__byte_perm(word, 0x4B000000, 0x7440 + byte));
  }

  __device__ __forceinline__ static float2 values(const std::uint32_t* words, int pair,
                                                  std::uint32_t points) {
    if constexpr (kFormat == WeightFormat::int4) {
      using Units = WholeUnits<DType::bf16>;
      return widened(Units::differences(words[0], pair, Units::negated(points)), DType::bf16);
    } else if constexpr (kFormat == WeightFormat::int8) {
      const float point = above_base(points, pair % 2);
      return {above_base(words[pair / 2], pair % 2 * 2) - point,
              above_base(words[pair / 2], pair % 2 * 2 + 1) - point};
    } else if constexpr (kFormat == WeightFormat::fp8) {
      return e4m3_values(static_cast<std::uint16_t>(words[pair / 2] >> pair % 2 * 16));
    } else {
      return widened(e2m1_values(words[0], pair), DType::bf16);
    }
  }
};

// NVFP4's factors of a thread's rows. A quotient of 4 bits by 24 is never within 2^-50 of a tie in f32, so
// multiplying by the reciprocal in f64 rounds as dividing does.
__device__ __forceinline__ double2 row_factors(const weights::Packed& packed, std::int64_t matrix,
                                               std::int64_t strip) {
  const weights::Layout& layout = packed.layout;
  if (!layout.has_row_scales()) return {1, 1};
  const auto pair =
      weights::entry_at<float2>(packed.data + layout.row_scales_at(matrix),
                                strip * (weights::kTileRows / 2) + threadIdx.x % weights::kTileThreads / 4);
  if (layout.extra == WeightExtra::row_factors) return {pair.x, pair.y};
  return {1.0 / pair.x, 1.0 / pair.y};
}

template <DType kType>
cudaError_t with_decoder_into(const weights::Layout& layout, const auto& use) {
  if (layout.format == WeightFormat::int4 && decodes_quickly(layout, kType)) {
    return 1 << layout.group_shift == weights::kTileDepth ? use(Int4Decoder<kType, 8>{})
                                                          : use(Int4Decoder<kType, 2>{});
  }
  if (layout.format == WeightFormat::mxfp4)
    return use(std::conditional_t < kType == DType::bf16, Mxfp4Decoder, WideDecoder < kType,
               WeightFormat::mxfp4 >> {});
  if (layout.format == WeightFormat::int4) return use(WideDecoder<kType, WeightFormat::int4>{});
  if (layout.format == WeightFormat::int8) return use(WideDecoder<kType, WeightFormat::int8>{});
  if (layout.format == WeightFormat::fp8) return use(WideDecoder<kType, WeightFormat::fp8>{});
  return use(WideDecoder<kType, WeightFormat::nvfp4>{});
}

// Calls `use` with the call's decoder.
cudaError_t with_decoder(const WeightsParams& params, const auto& use) {
  if (params.a.dtype == DType::bf16) return with_decoder_into<DType::bf16>(params.weights.layout, use);
  return with_decoder_into<DType::f16>(params.weights.layout, use);
}

// Up to the first failure. Some come more than once.
cudaError_t for_each_decoder(const auto& use) {
  for (const WeightLayout& given : std::initializer_list<WeightLayout>{
           {.format = WeightFormat::int4},
           {.format = WeightFormat::int4, .group = 32},
           {.format = WeightFormat::int4, .scale_type = DType::f16},
           {.format = WeightFormat::int4, .group = 32, .scale_type = DType::f16},
           {.format = WeightFormat::int8},
           {.format = WeightFormat::fp8},
           {.format = WeightFormat::mxfp4},
           {.format = WeightFormat::nvfp4}}) {
    cudaError_t status = with_decoder_into<DType::bf16>(weights::Layout(given), use);
    if (status == cudaSuccess) status = with_decoder_into<DType::f16>(weights::Layout(given), use);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

}  // namespace repro::cuda
