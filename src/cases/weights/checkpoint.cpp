#include "src/cases/weights/checkpoint.hpp"

#include <algorithm>
#include <cstring>

namespace repro::cases {
namespace {

// The padding gets them too, which is quicker and still shows a stray read.
void fill_with_random_bytes(HostMatrix& matrix, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  const std::span<std::byte> bytes = matrix.bytes();
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= bytes.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t bits = engine();
    std::memcpy(&bytes[at], &bits, sizeof bits);
  }
}

// The bits of seeded scales. An i8 is the exponent of a power of two.
class RandomScales {
 public:
  // Usual scales are made smaller by `halvings`, to suit the codes that they multiply.
  RandomScales(Values values, DType dtype, int halvings, std::uint64_t seed)
      : random_(values, dtype == DType::i8 ? DType::f32 : dtype, seed),
        is_exponent_(dtype == DType::i8),
        fraction_bits_(dtype == DType::bf16  ? 7
                       : dtype == DType::f16 ? 10
                                             : 23),
        halvings_(values == Values::full_precision && dtype != DType::e4m3 ? halvings : 0) {}

  std::uint64_t next() {
    const std::uint64_t bits = random_.next() - (halvings_ << fraction_bits_);
    return is_exponent_ ? bits >> fraction_bits_ & 255 : bits;
  }

  void fill(HostMatrix& matrix) {
    const std::int64_t cols = matrix.view().cols;
    for (std::int64_t row = 0; row < matrix.all_rows(); ++row) {
      for (std::int64_t col = 0; col < cols; ++col) matrix.set_bits(row, col, next());
    }
  }

 private:
  support::RandomValues random_;
  bool is_exponent_;
  int fraction_bits_;
  std::uint64_t halvings_;
};

HostMatrix checkpoint_tensor(const WeightsSpec& spec, DType dtype, std::int64_t rows, std::int64_t cols) {
  return {dtype, rows, cols, spec.codes.storage, 0, {spec.matrices}};
}

HostMatrix random_blocks(const WeightsSpec& spec) {
  const weights::FormatTraits format = spec.traits();
  const std::int64_t row_bytes = spec.k / format.block * format.block_bytes;
  HostMatrix blocks = checkpoint_tensor(spec, DType::i8, spec.n, row_bytes);
  fill_with_random_bytes(blocks, 8 * spec.seed);
  const bool is_exponent = spec.format == WeightFormat::gguf_mxfp4;
  // Q4_K and Q5_K start with two scales.
  const int scale_bytes = format.scale_bytes() == 0 ? 4 : format.scale_bytes();
  RandomScales scales(spec.scale_values, is_exponent ? DType::i8 : DType::f16, format.block == 32 ? 4 : 10,
                      8 * spec.seed + 1);
  for (std::int64_t row = 0; row < blocks.all_rows(); ++row) {
    for (std::int64_t at = format.scale_at; at < row_bytes; at += format.block_bytes) {
      for (int first = 0; first < scale_bytes; first += 2) {
        const std::uint64_t bits = scales.next();
        blocks.set_bits(row, at + first, bits);
        if (!is_exponent) blocks.set_bits(row, at + first + 1, bits >> 8);
      }
    }
  }
  return blocks;
}

HostMatrix random_codes(const WeightsSpec& spec, CodeOrder order, std::int64_t cols, std::uint64_t seed) {
  const std::int64_t in_element = 8 * size_of(spec.codes.element) / spec.traits().code_bits;
  const bool shares_rows = order == CodeOrder::along_cols || order == CodeOrder::awq;
  HostMatrix codes =
      checkpoint_tensor(spec, spec.codes.element, shares_rows ? arith::ceil_div(spec.n, in_element) : spec.n,
                        order == CodeOrder::along_rows ? arith::ceil_div(cols, in_element) : cols);
  fill_with_random_bytes(codes, seed);
  if (spec.format != WeightFormat::fp8 || spec.scale_values == Values::any_bits) return codes;
  std::int64_t nans = 0;
  for (std::byte& code : codes.bytes()) {
    const bool is_nan = (code & std::byte{0x7F}) == std::byte{0x7F};
    if (is_nan && (spec.scale_values != Values::special || ++nans % 32 != 0)) code ^= std::byte{1};
  }
  return codes;
}

std::int64_t groups_in_row(const WeightsSpec& spec) {
  const std::int64_t group = layout_of(spec).group;
  return group == 0 ? 1 : arith::ceil_div(spec.k, group);
}

HostMatrix random_group_scales(const WeightsSpec& spec, int halvings, std::uint64_t seed) {
  const DType dtype = layout_of(spec).scale_type;
  HostMatrix scales = checkpoint_tensor(spec, dtype, arith::ceil_div(spec.n, spec.rows_per_scale),
                                        spec.traits().is_gguf() ? 0 : groups_in_row(spec));
  RandomScales(spec.scale_values, dtype, halvings, seed).fill(scales);
  return scales;
}

// GPTQ and compressed-tensors pack their codes along K, but their zero points along N.
CodeOrder order_of_zero_points(const CodeStyle& style) {
  const bool turns = style.order == CodeOrder::along_rows && style.element == DType::i32;
  return turns ? CodeOrder::along_cols : style.order;
}

HostMatrix random_extras(const WeightsSpec& spec) {
  const std::uint64_t seed = 8 * spec.seed + 2;
  if (spec.extra == WeightExtra::zero_points)
    return random_codes(spec, order_of_zero_points(spec.codes), groups_in_row(spec), seed);
  if (spec.extra == WeightExtra::offsets) return random_group_scales(spec, 2, seed);
  HostMatrix of_rows = checkpoint_tensor(spec, DType::f32, spec.extra == WeightExtra::none ? 0 : spec.n, 1);
  RandomScales(spec.scale_values, DType::f32, 0, seed).fill(of_rows);
  return of_rows;
}

QuantisedWeights described_weights(const WeightsSpec& spec, const ConstMatrixBatch& codes,
                                   const ConstMatrixBatch& scales, const ConstMatrixBatch& extras) {
  QuantisedWeights given{spec.format, spec.n, spec.k, {codes, spec.codes.order, spec.codes.is_signed}};
  if (spec.traits().is_gguf()) return given;
  given.scales = scales;
  given.group = spec.chooses_scales() ? spec.group : 0;
  given.rows_per_scale = spec.rows_per_scale;
  if (spec.extra == WeightExtra::zero_points) {
    given.zero_points = {extras, order_of_zero_points(spec.codes), spec.codes.is_signed};
    given.zero_points_less_one = spec.codes.zero_points_less_one;
  } else if (spec.extra == WeightExtra::offsets) {
    given.offsets = extras;
  } else if (spec.extra != WeightExtra::none) {
    given.row_scales = extras;
    given.row_scales_divide = spec.extra == WeightExtra::row_divisors;
  }
  return given;
}

}  // namespace

WeightLayout layout_of(const WeightsSpec& spec) {
  WeightLayout layout{spec.format, spec.n, spec.k, spec.matrices};
  if (spec.traits().is_gguf()) return layout;
  layout.extra = spec.extra;
  if (spec.chooses_scales()) {
    layout.group = spec.group >= spec.k ? 0 : spec.group;
    layout.scale_type = spec.scale_type;
  } else {
    layout.group = spec.traits().block;
    layout.scale_type = spec.format == WeightFormat::mxfp4 ? DType::i8 : DType::e4m3;
  }
  return layout;
}

Checkpoint::Checkpoint(const WeightsSpec& description)
    : spec(description),
      codes(spec.traits().is_gguf() ? random_blocks(spec)
                                    : random_codes(spec, spec.codes.order, spec.k, 8 * spec.seed)),
      scales(random_group_scales(spec, spec.traits().code_bits - 2 + spec.scale_halvings, 8 * spec.seed + 1)),
      extras(random_extras(spec)) {}

QuantisedWeights Checkpoint::on_host() const {
  const auto batch = [](const HostMatrix& stack) {
    return strided_batch(stack.view(), stack.count(), stack.batch_stride());
  };
  return described_weights(spec, batch(codes), batch(scales), batch(extras));
}

PlacedCheckpoint::PlacedCheckpoint(const Checkpoint& checkpoint, Device device)
    : spec_(checkpoint.spec),
      codes_(checkpoint.codes, device),
      scales_(checkpoint.scales, device),
      extras_(checkpoint.extras, device) {}

QuantisedWeights PlacedCheckpoint::weights() const {
  return described_weights(spec_, codes_.batch(), scales_.batch(), extras_.batch());
}

}  // namespace repro::cases
