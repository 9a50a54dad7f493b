#include "src/cases/weights/weights.hpp"

namespace repro::cases {

std::vector<Golden<WeightsSpec>> golden_weight_products(Arithmetic arithmetic) {
  using enum DType;
  using enum Storage;
  using enum Values;
  using enum WeightExtra;
  using enum WeightFormat;
  constexpr WeightsUse kGrouped = WeightsUse::grouped;
  constexpr CodeStyle kSigned{.is_signed = true};
  struct Row {
    WeightsSpec spec;
    std::uint64_t fingerprint;
    std::uint64_t on_ampere = 0;
  };
  // clang-format off
  static constexpr std::array kRows = std::to_array<Row>({
      {{int4, 1, 130, 1024}, 0x8655a012a1f13d5c, 0xe1e5f321f829b74d},
      {{int4, 9, 72, 400, 128, f16, zero_points, f16, f16, kGptqCodes},
       0x082ecf9d33799d28, 0x082ecf9d33799d28},
      {{int4, 33, 40, 256, 64, f16, zero_points, bf16, f32, kAwqCodes},
       0x9e80acdfd372b11c, 0x4c50a1c50970b4a0},
      {{int4, 5, 70, 224, 32, bf16, offsets}, 0xd0051f05f967d6f3, 0x6235b02ea7c7cd1d},
      {{int8, 17, 33, 272, 0, f32, none, bf16, f32, kSigned}, 0xb19ed3ac25a02850, 0x62e2fd16904ec42d},
      {{int8, 3, 65, 272, 16, bf16, zero_points, f16, f32, kCompressedTensorsCodes},
       0x3530b973ae7be66a, 0xed1cbb775f7ccb54},
      {{fp8, 4, 130, 384, 128, f32, none, bf16, f32, {.element = e4m3}, 128},
       0xffff0a626ec78b08, 0xa6ed6e6bee046235},
      {{mxfp4, 70, 20, 160}, 0xbad213195e3ab2ad, 0x2787b0934f187254},
      {{.format = nvfp4, .m = 8, .n = 66, .k = 208, .extra = row_factors},
       0x0edc6076ac2aaf6d, 0x63c91e7f2f7e3123},
      {{.format = nvfp4, .m = 2, .n = 66, .k = 208, .extra = row_divisors, .input = f16},
       0x3c242c3105e7c17c, 0x596610e4f4e5d9a8},
      {{.format = int4, .m = 7, .n = 40, .k = 592, .output = bf16, .split_k = 8, .alpha = 0.3, .beta = -1.7,
        .bias = f32, .a = misaligned_rows, .c = columns}, 0xee8912f9fcbef5cb, 0xee8912f9fcbef5cb},
      {{.format = mxfp4, .m = 5, .n = 70, .k = 128, .scale_values = special, .values = special},
       0x3733a2f5aec94100, 0x3733a2f5aec94100},
      {{.format = int4, .m = 1, .n = 3, .k = 65'680}, 0x8f1fb9158a8d5f3c, 0x9906a7cd9266c444},
      {{.format = int4, .m = 40, .n = 24, .k = 144, .bias = bf16, .use = kGrouped, .matrices = 5},
       0x5f4857a4668d79cd, 0xed655903d0b75f26},
      {{.format = int8, .m = 20, .n = 24, .k = 144, .use = kGrouped, .matrices = 3},
       0x49c3353c49707c4a, 0xd7f24009ee1a93a2},
      {{.format = fp8, .m = 20, .n = 24, .k = 144, .input = f16, .use = kGrouped, .matrices = 3},
       0x9f990cf59376db5b, 0x708536b7e8052751},
      {{.format = mxfp4, .m = 40, .n = 24, .k = 160, .split_k = 2, .use = kGrouped, .matrices = 5},
       0xbee8e89f52abe696, 0xe3a63c65cd5a8039},
      {{.format = nvfp4, .m = 20, .n = 24, .k = 144, .extra = row_factors, .use = kGrouped, .matrices = 3},
       0x36c491babba5fdba, 0x97050f00a236f6db},
      // GGUF
      {{.format = q8_0, .m = 1, .n = 130, .k = 1056, .input = f32}, 0xe3636dc84bf7ae09},
      {{.format = q4_0, .m = 9, .n = 40, .k = 608, .input = f32}, 0x14ea0095a717f241},
      {{.format = q5_0, .m = 33, .n = 17, .k = 288, .input = f16}, 0x0a3266b851df9576},
      {{.format = q4_k, .m = 70, .n = 33, .k = 768, .input = f32}, 0x7dda167ce339968b},
      {{.format = q5_k, .m = 3, .n = 70, .k = 768, .input = bf16}, 0x28cc0f846fce9a31},
      {{.format = q6_k, .m = 17, .n = 40, .k = 768, .input = f32}, 0xc3d5f2ec3604f71b},
      {{.format = gguf_mxfp4, .m = 5, .n = 70, .k = 608, .input = f32}, 0x553c0c1001ef4838},
      {{.format = q8_0, .m = 7, .n = 40, .k = 1312, .input = f32, .split_k = 4, .alpha = 0.3, .beta = -1.7,
        .bias = f32, .a = misaligned_rows, .c = columns}, 0x33858f18ce4fe26f},
      {{.format = q4_k, .m = 9, .n = 40, .k = 256, .input = f32, .output = f16, .scale_values = special},
       0x70579384489c58c8},
      {{.format = q4_0, .m = 20, .n = 20, .k = 64, .input = f32, .values = special}, 0x74486e9bf9dcdcab},
      {{.format = q6_k, .m = 9, .n = 20, .k = 512, .input = f32, .values = least}, 0x6764a364bd34a77c},
      {{.format = q4_k, .m = 1, .n = 3, .k = 66'304, .input = f32}, 0xe823f1a2639e32b3},
      {{.format = q8_0, .m = 20, .n = 24, .k = 288, .input = f32, .bias = f32, .use = kGrouped, .matrices = 3},
       0x72c5757dff484385},
      {{.format = q4_0, .m = 20, .n = 24, .k = 288, .use = kGrouped, .matrices = 3}, 0x52b18decf478b4a2},
      {{.format = q5_0, .m = 20, .n = 24, .k = 288, .use = kGrouped, .matrices = 3}, 0x72218f67c99d903b},
      {{.format = q4_k, .m = 40, .n = 24, .k = 512, .input = f32, .split_k = 2, .use = kGrouped, .matrices = 5},
       0xc466e817fb49314e},
      {{.format = q5_k, .m = 20, .n = 24, .k = 256, .use = kGrouped, .matrices = 3}, 0xe66f23dc678691ca},
      {{.format = q6_k, .m = 20, .n = 24, .k = 256, .use = kGrouped, .matrices = 3}, 0xbdec07bf4a518e63},
      {{.format = gguf_mxfp4, .m = 40, .n = 24, .k = 288, .input = f32, .use = kGrouped, .matrices = 5},
       0xbf0f9b4091af325d},
  });
  // clang-format on
  std::vector<Golden<WeightsSpec>> results;
  for (const Row& row : kRows) {
    if (row.spec.traits().is_gguf() != (arithmetic == Arithmetic::integer)) continue;
    results.push_back({row.spec, arithmetic == Arithmetic::ampere ? row.on_ampere : row.fingerprint});
    results.back().spec.arithmetic = arithmetic;
  }
  return results;
}

std::vector<Golden<WeightsSpec>> golden_weight_decodings() {
  using enum DType;
  using enum WeightExtra;
  using enum WeightFormat;
  struct Row {
    WeightFormat format;
    DType scale_type;
    WeightExtra extra;
    DType gathered_as;
    std::uint64_t decoded;  // into f32
    std::uint64_t gathered;
  };
  // clang-format off
  static constexpr std::array kRows = std::to_array<Row>({
      {int4, f16, zero_points, bf16, 0xfce53cde936aed25, 0x52124902518d1010},
      {int4, f32, offsets, f16, 0xad03213b8225e681, 0x21f471d601eb7275},
      {int8, bf16, none, f16, 0x61ea7c474f112af1, 0x5d22d4574e973426},
      {fp8, f32, none, bf16, 0x5e9c1ea7279e6b19, 0x24d0eda6583d4ab3},
      {mxfp4, i8, none, bf16, 0x522f143b7ec5c1d0, 0x767673f9c909102e},
      {nvfp4, e4m3, row_divisors, bf16, 0x7756f7267a4c1c0f, 0xed1d0995ea055630},
      {q8_0, f16, none, f16, 0x5659d45bc64d9e9b, 0xc911a220b4c5c6fc},
      {q4_0, f16, none, bf16, 0x634f3f4190dcc83b, 0xbeed0149c8ab88c2},
      {q5_0, f16, none, f32, 0x8b2904e0f2394fe2, 0x1b16e0176c20df7f},
      {q4_k, f16, none, bf16, 0xf9a3debb8c8029f1, 0xd178654cae3042b1},
      {q5_k, f16, none, f16, 0xaafbdb0affc1e1c3, 0xa92e53305e666e65},
      {q6_k, f16, none, f32, 0x80c361cc02b74522, 0x7b4d2d6d63490b0a},
      {gguf_mxfp4, i8, none, bf16, 0xa05ce71ebe3e2073, 0xbf4180937574074b},
  });
  // clang-format on
  std::vector<Golden<WeightsSpec>> results;
  for (const Row& row : kRows) {
    WeightsSpec spec{.format = row.format,
                     .m = 15,
                     .n = 19,
                     .k = 256,
                     .group = 32,
                     .scale_type = row.scale_type,
                     .extra = row.extra,
                     .scale_values = Values::any_bits,
                     .use = WeightsUse::decode,
                     .matrices = 2};
    results.push_back({spec, row.decoded});
    spec.use = WeightsUse::gather;
    spec.output = row.gathered_as;
    spec.scale_values = Values::full_precision;
    results.push_back({spec, row.gathered});
  }
  return results;
}

}  // namespace repro::cases
