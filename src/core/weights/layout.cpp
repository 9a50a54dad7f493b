#include <climits>

#include "src/core/weights/call.hpp"

namespace repro {
namespace core {
namespace {

bool format_has_extra(WeightFormat format, WeightExtra extra) {
  switch (extra) {
    case WeightExtra::none: return true;
    case WeightExtra::zero_points: return format == WeightFormat::int4 || format == WeightFormat::int8;
    case WeightExtra::offsets: return format == WeightFormat::int4;
    case WeightExtra::row_factors:
    case WeightExtra::row_divisors: return format == WeightFormat::nvfp4;
  }
  return false;
}

void check_weight_scales(const ViewChecks& checks, const WeightLayout& layout) {
  const std::string_view format = name(layout.format);
  if (layout.format == WeightFormat::mxfp4 || layout.format == WeightFormat::nvfp4) {
    const DType wanted = layout.format == WeightFormat::mxfp4 ? DType::i8 : DType::e4m3;
    const int block = weights::traits(layout.format).block;
    if (layout.scale_type != wanted)
      checks.refuse("the scales are ", name(layout.scale_type), ", but ", format, " has ", name(wanted));
    if (layout.group != block) checks.refuse("the group is ", layout.group, ", but ", format, " has ", block);
    return;
  }
  if (!arith::is_half_or_f32(layout.scale_type))
    checks.refuse("the scales are ", name(layout.scale_type), ", but ", format, " has bf16, f16 or f32");
  const std::int64_t group = layout.group;
  if (group < 0 || (group % weights::kTileDepth != 0 && group != 16 && group != 32 && group != 64)) {
    fail(Status::unsupported, checks.operation, ": the group is ", group,
         ", but must be 16, 32, 64, a multiple of 128, or 0 for a whole row");
  }
}

}  // namespace

weights::Layout checked_layout(const ViewChecks& checks, const WeightLayout& layout) {
  if (!exists(layout.format)) checks.refuse("there is no weight format ", static_cast<int>(layout.format));
  // Kernels count rows and k in an int, with room for a last tile.
  constexpr std::int64_t kMost = 1 << 30;
  constexpr double kMostWeights = 0x1p56;
  const auto [format, rows, cols, count, group, scale_type, extra] = layout;
  if (std::min({rows, cols, count}) < 0 || std::max({rows, cols, count}) > kMost ||
      static_cast<double>((rows + std::int64_t{weights::kBandStrips} * weights::kTileRows) *
                          (cols + weights::kTileDepth)) *
              static_cast<double>(count) >
          kMostWeights) {
    checks.refuse("the weights are ", count, "x", rows, "x", cols,
                  ", but each size must be from 0 to 2^30, and their product at most 2^56");
  }
  const weights::FormatTraits traits = weights::traits(format);
  if (cols % traits.block != 0)
    checks.refuse("K is ", cols, ", but ", traits.name, " weights need a multiple of ", traits.block);
  if (traits.is_gguf()) return weights::Layout({format, rows, cols, count});
  check_weight_scales(checks, layout);
  if (!format_has_extra(format, extra))
    checks.refuse(traits.name, " weights cannot have the extra ", static_cast<int>(extra));
  return weights::Layout(layout);
}

NamedView packed_bytes(const char* what, const void* data, const weights::Layout& layout) {
  return {what, ConstVectorView{data, DType::i8, layout.count * layout.matrix_bytes}};
}

void check_packed_alignment(const ViewChecks& checks, const NamedView& packed) {
  if (reinterpret_cast<std::uintptr_t>(packed.view.data) % weights::kThreadPieceBytes == 0) return;
  checks.refuse(packed.name, " is at ", packed.view.data, ", but packed weights need a multiple of 16");
}

}  // namespace core

std::string_view name(WeightFormat format) { return weights::traits(format).name; }

std::size_t packed_size(const WeightLayout& layout) {
  return layout.count * core::checked_layout({"packed_size"}, layout).matrix_bytes;
}

}  // namespace repro
