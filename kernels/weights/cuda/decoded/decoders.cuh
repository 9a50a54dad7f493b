// From a thread's words of a tile to its fragments, with the values of kernels/weights/decoding.hpp.
//
// A decoder loads the `Scales` of its thread's two rows, which hold for `kScaleSteps` steps, and decodes a
// step from `kWords` words.
#pragma once

#include "kernels/ptx/pairs.cuh"
#include "kernels/ptx/special.cuh"
#include "kernels/weights/cuda/params.hpp"

namespace repro::cuda {

inline constexpr std::uint32_t kNegativeZeros = 0x80008000;

// A thread's place in each tile.
struct TilePlace {
  __device__ __forceinline__ explicit TilePlace(const weights::Layout& of_weights)
      : layout(of_weights), thread(static_cast<int>(threadIdx.x % weights::kTileThreads)) {}

  // Both rows' entries, in the line for this step.
  template <class Pair>
  [[nodiscard]] __device__ __forceinline__ Pair entries(const std::byte* tile, int lines_at, int step) const {
    const int line = step * weights::kStepDepth >> layout.group_shift;
    return weights::entry_at<Pair>(tile + lines_at, line * (weights::kTileRows / 2) + thread / 4);
  }
  // A byte for each row.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t zero_points(const std::byte* tile, int step,
                                                                     std::uint32_t middle) const {
    return layout.extra == WeightExtra::zero_points ? entries<std::uint16_t>(tile, layout.extras_at, step)
                                                    : middle * 0x101;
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

// In bf16. An e2m1's bits, at the bottom of a bf16's exponent, are its value times 2^-126.
__device__ __forceinline__ std::uint32_t e2m1_values(std::uint32_t word, int pair) {
  const std::uint32_t bits =
      pair < 3 ? word << 3 * pair & 0x81C081C0
               : ptx::masked_into(word << 1, kNegativeZeros,
                                  ptx::masked_into(word >> 3, 0x01800180, word >> 7 & 0x00400040));
  return ptx::fma_pair<DType::bf16>(bits, 0x7E807E80, kNegativeZeros);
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
    std::uint32_t negated_points;
    std::uint32_t offsets;
  };

  __device__ __forceinline__ static Scales scales(const TilePlace& place, const std::byte* tile, int step,
                                                  double2 /*of_rows*/) {
    const weights::Layout& layout = place.layout;
    return {place.entries<std::uint32_t>(tile, layout.scales_at, step),
            WholeUnits<kType>::negated(place.zero_points(tile, step, 8)),
            layout.extra == WeightExtra::offsets ? place.entries<std::uint32_t>(tile, layout.extras_at, step)
                                                 : kNegativeZeros};
  }

  __device__ __forceinline__ static void decode(const std::uint32_t* words, const Scales& of,
                                                std::uint32_t* fragment) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      fragment[pair] = ptx::fma_pair<kType>(WholeUnits<kType>::differences(words[0], pair, of.negated_points),
                                            ptx::half_twice(of.scales, pair % 2 == 1),
                                            ptx::half_twice(of.offsets, pair % 2 == 1));
    }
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
    const int entry = step / kScaleSteps * (weights::kTileRows / 2) + place.thread / 4;
    return powers_of_two(
        weights::entry_at<std::uint16_t>(tile + weights::kTileRows * weights::kTileDepth / 2, entry));
  }

  __device__ __forceinline__ static void decode(const std::uint32_t* words, Scales of,
                                                std::uint32_t* fragment) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair)
      fragment[pair] = ptx::fma_pair<kType>(e2m1_values(words[0], pair), ptx::half_twice(of, pair % 2 == 1),
                                            kNegativeZeros);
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
    if constexpr (kFormat == WeightFormat::mxfp4) {
      return {widened(powers_of_two(place.entries<std::uint16_t>(tile, layout.scales_at, step)), DType::bf16),
              0};
    } else if constexpr (kFormat == WeightFormat::nvfp4) {
      const float2 of_groups = e4m3_values(place.entries<std::uint16_t>(tile, layout.scales_at, step));
      return {{static_cast<float>(of_groups.x * of_rows.x), static_cast<float>(of_groups.y * of_rows.y)}, 0};
    } else {
      return {layout.scale_type == DType::f32
                  ? place.entries<float2>(tile, layout.scales_at, step)
                  : widened(place.entries<std::uint32_t>(tile, layout.scales_at, step), layout.scale_type),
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
