#include "src/core/backend.hpp"
#include "src/core/weights/call.hpp"

namespace repro {
namespace {

constexpr core::ViewChecks kPackChecks = core::PackCall::kChecks;

// Each field belongs to some formats only.
void check_fields_suit_format(const QuantisedWeights& given) {
  const WeightFormat format = given.format;
  const bool is_gguf = weights::traits(format).is_gguf();
  const bool is_integer = format == WeightFormat::int4 || format == WeightFormat::int8;
  const auto only_if = [&](bool is_allowed, bool is_given, const char* what) {
    if (is_given && !is_allowed) kPackChecks.refuse(name(format), " weights have no ", what);
  };
  only_if(!is_gguf, given.scales || given.group != 0 || given.rows_per_scale != 1, "separate scales");
  only_if(!is_gguf, given.codes.order != CodeOrder::along_rows, "other order than along_rows");
  only_if(is_integer, given.codes.is_signed, "signed codes");
  only_if(is_integer, given.zero_points.has_value(), "zero points");
  only_if(format == WeightFormat::int4, given.offsets.has_value(), "offsets");
  only_if(format == WeightFormat::nvfp4, given.row_scales.has_value(), "row scales");
  if (!is_gguf && !given.scales) kPackChecks.refuse(name(format), " weights need scales");
  if (given.zero_points && given.offsets)
    kPackChecks.refuse("weights cannot have both zero points and offsets");
  if (given.zero_points && given.zero_points->is_signed != given.codes.is_signed)
    kPackChecks.refuse("the codes and the zero points must both be signed, or neither");
  if (given.rows_per_scale < 1)
    kPackChecks.refuse("rows_per_scale is ", given.rows_per_scale, " but must be at least 1");
}

WeightLayout layout_as_given(const QuantisedWeights& given) {
  WeightLayout layout{given.format, given.rows, given.cols, given.codes.elements.count};
  if (!given.scales) return layout;
  layout.scale_type = given.scales->first.dtype;
  if (given.format == WeightFormat::mxfp4 || given.format == WeightFormat::nvfp4) {
    layout.group = given.group == 0 ? weights::traits(given.format).block : given.group;
  } else {
    layout.group = given.group >= given.cols ? 0 : given.group;
  }
  if (given.zero_points) layout.extra = WeightExtra::zero_points;
  if (given.offsets) layout.extra = WeightExtra::offsets;
  if (given.row_scales)
    layout.extra = given.row_scales_divide ? WeightExtra::row_divisors : WeightExtra::row_factors;
  return layout;
}

class PackCallMaker {
 public:
  PackCallMaker(const QuantisedWeights& given, void* out) {
    if (core::exists(given.format)) check_fields_suit_format(given);
    weights::PackProblem& problem = call_.problem;
    problem.layout = core::checked_layout(kPackChecks, layout_as_given(given));
    problem.rows_per_scale = given.rows_per_scale;
    problem.zero_points_less_one = given.zero_points_less_one;
    problem.out = static_cast<std::byte*>(out);
    call_.output = core::packed_bytes("out", out, layout());
    if (weights::traits(given.format).is_gguf()) {
      problem.codes = take_blocks(given.codes.elements);
      return;
    }

    const std::int64_t groups = layout().group == 0 ? 1 : (given.cols + layout().group - 1) / layout().group;
    const std::int64_t scale_rows = given.rows == 0 ? 0 : (given.rows - 1) / given.rows_per_scale + 1;
    problem.codes = take_codes("the codes", given.codes, given.cols);
    problem.scales = take("the scales", *given.scales, layout().scale_type, scale_rows, groups);
    if (given.zero_points) problem.extras = take_codes("the zero points", *given.zero_points, groups);
    if (given.offsets)
      problem.extras = take("the offsets", *given.offsets, layout().scale_type, scale_rows, groups);
    if (given.row_scales)
      problem.extras = take("the row scales", *given.row_scales, DType::f32, given.rows, 1);
  }

  [[nodiscard]] const core::PackCall& call() const { return call_; }
  [[nodiscard]] const weights::Layout& layout() const { return call_.problem.layout; }

 private:
  weights::Stored take(const char* what, const ConstMatrixBatch& batch, DType dtype, std::int64_t rows,
                       std::int64_t cols) {
    const core::NamedView& named = call_.inputs[taken_++] = {what, batch};
    if (batch.pointers != nullptr) kPackChecks.refuse(what, " must have a stride, not an array of pointers");
    kPackChecks.check_layout(named);
    if (batch.first.dtype != dtype)
      kPackChecks.refuse(what, " are ", name(batch.first.dtype), " but must be ", name(dtype));
    if (batch.count != layout().count)
      kPackChecks.refuse(what, " have ", batch.count, " matrices, but the codes have ", layout().count);
    if (batch.first.rows != rows || batch.first.cols != cols) {
      const std::string groups =
          layout().group == 0 ? "" : core::concatenate(" in groups of ", layout().group);
      kPackChecks.refuse(what, " are ", batch.first.rows, "x", batch.first.cols, " of ", name(dtype),
                         ", but ", layout().rows, "x", layout().cols, " ", name(layout().format), " weights",
                         groups, " need ", rows, "x", cols);
    }
    return {core::without_sizes(batch.first), named.batch_stride};
  }

  weights::Stored take_blocks(const ConstMatrixBatch& bytes) {
    const int block_bytes = weights::traits(layout().format).block_bytes;
    if (bytes.first.col_stride != 1) kPackChecks.refuse("each row of GGUF's blocks must be contiguous");
    return take("the blocks", bytes, DType::i8, layout().rows, layout().tiles_in_strip * block_bytes);
  }

  weights::Stored take_codes(const char* what, const Codes& codes, std::int64_t cols) {
    const DType dtype = codes.elements.first.dtype;
    const bool is_fp8 = layout().format == WeightFormat::fp8;
    if (!arith::is_integer(dtype) && (!is_fp8 || dtype != DType::e4m3))
      kPackChecks.refuse(what, " are ", name(dtype), " but must be ", is_fp8 ? "e4m3, " : "", "i8 or i32");
    const std::int64_t in_element = 8 * size_of(dtype) / weights::traits(layout().format).code_bits;
    std::int64_t rows = layout().rows;
    if (codes.order == CodeOrder::along_rows) {
      cols = arith::ceil_div(cols, in_element);
    } else if (codes.order == CodeOrder::along_cols || (codes.order == CodeOrder::awq && in_element == 8)) {
      rows = arith::ceil_div(rows, in_element);
    } else if (codes.order == CodeOrder::awq) {
      kPackChecks.refuse(what, " have AWQ's order, which is for 4-bit codes in i32");
    } else if (codes.order != CodeOrder::one_each) {
      kPackChecks.refuse("there is no order of codes ", static_cast<int>(codes.order));
    }
    weights::Stored stored = take(what, codes.elements, dtype, rows, cols);
    stored.order = codes.order;
    stored.is_signed = codes.is_signed;
    return stored;
  }

  core::PackCall call_;
  int taken_ = 0;
};

}  // namespace

WeightLayout layout_of(const QuantisedWeights& weights) {
  const PackCallMaker maker(weights, nullptr);
  return static_cast<const WeightLayout&>(maker.layout());
}

PackedWeights pack_weights(const Context& context, const QuantisedWeights& weights, void* out) {
  core::Backend& backend = core::Backend::of(context);
  const PackCallMaker maker(weights, out);
  if (!maker.call().output.empty() && weights.cols > 0) backend.run(maker.call());
  return {out, static_cast<const WeightLayout&>(maker.layout())};
}

}  // namespace repro
