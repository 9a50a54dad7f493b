// The description of seeded quantised weights, and of a call on them.
#pragma once

#include <array>
#include <optional>

#include "kernels/weights/layout.hpp"
#include "src/cases/case.hpp"

namespace repro::cases {

inline constexpr std::array kWeightFormats{
    WeightFormat::int4,  WeightFormat::int8, WeightFormat::fp8,  WeightFormat::mxfp4,
    WeightFormat::nvfp4, WeightFormat::q8_0, WeightFormat::q4_0, WeightFormat::q5_0,
    WeightFormat::q4_k,  WeightFormat::q5_k, WeightFormat::q6_k, WeightFormat::gguf_mxfp4};

// How a checkpoint lays out its codes and zero points.
struct CodeStyle {
  CodeOrder order = CodeOrder::along_rows;
  DType element = DType::i8;
  Storage storage = Storage::rows;  // of all its tensors
  bool is_signed = false;
  bool zero_points_less_one = false;
};

inline constexpr CodeStyle kGptqCodes{CodeOrder::along_rows, DType::i32, Storage::packed_columns, false,
                                      true};
inline constexpr CodeStyle kAwqCodes{CodeOrder::awq, DType::i32, Storage::packed_columns};
inline constexpr CodeStyle kCompressedTensorsCodes{CodeOrder::along_rows, DType::i32, Storage::packed_rows};

enum class WeightsUse : std::uint8_t {
  product,
  grouped,  // the groups are uneven, some are empty, and rows are left over
  decode,
  gather,  // of m rows. Every seventh index is outside the table, and gives zeros.
};

struct WeightsSpec {
  WeightFormat format = WeightFormat::int4;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  // These two count for int4, int8 and fp8.
  std::int64_t group = 128;
  DType scale_type = DType::bf16;
  WeightExtra extra = WeightExtra::none;
  DType input = DType::bf16;
  DType output = DType::f32;
  CodeStyle codes = {};
  std::int64_t rows_per_scale = 1;
  // The default gives weights of about 1. The codes are random bytes, but only `special` and `any_bits` leave
  // NaNs among fp8's.
  Values scale_values = Values::full_precision;
  int scale_halvings = 0;  // makes such scales of groups smaller: with 0, a weight is about 1
  Values values = Values::fine_normal;
  std::int64_t split_k = 1;
  double alpha = 1;
  double beta = 0;                           // if zero, c starts as NaNs
  std::optional<DType> bias = std::nullopt;  // each group has its own
  Storage a = Storage::rows;
  Storage c = Storage::rows;
  WeightsUse use = WeightsUse::product;
  std::int64_t matrices = 1;
  IndexType index_type = IndexType::i64;
  std::optional<Arithmetic> arithmetic = std::nullopt;
  std::uint64_t seed = 1;

  [[nodiscard]] weights::FormatTraits traits() const { return weights::traits(format); }
  [[nodiscard]] bool chooses_scales() const { return format <= WeightFormat::fp8; }
  [[nodiscard]] bool multiplies() const { return use <= WeightsUse::grouped; }
};

}  // namespace repro::cases
