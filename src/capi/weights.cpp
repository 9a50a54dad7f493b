#include "repro/weights.hpp"

#include "src/capi/gemm.hpp"

namespace repro::capi {
namespace {

static_assert(REPRO_WEIGHTS_GGUF_MXFP4 == static_cast<int>(WeightFormat::gguf_mxfp4) + 1);
static_assert(REPRO_CODES_ONE_EACH == static_cast<int>(CodeOrder::one_each));

WeightFormat weight_format_from(std::int64_t format) {
  return static_cast<WeightFormat>(in_range(format, REPRO_WEIGHTS_INT4, REPRO_WEIGHTS_GGUF_MXFP4, "format") -
                                   1);
}

CodeOrder code_order_from(std::int64_t order, const char* name) {
  return static_cast<CodeOrder>(in_range(order, REPRO_CODES_ALONG_ROWS, REPRO_CODES_ONE_EACH, name));
}

QuantisedWeights quantised_weights_of(const repro_pack_weights_args& args) {
  const auto if_present = [](const repro_rows& rows, const char* name) {
    return is_present(rows.first) ? std::optional<ConstMatrixBatch>(rows_of(rows, name)) : std::nullopt;
  };
  const bool is_signed = in_range(args.signed_codes, 0, 1, "signed_codes") == 1;
  QuantisedWeights weights{
      .format = weight_format_from(args.format),
      .rows = args.rows,
      .cols = args.cols,
      .codes = {rows_of(args.codes, "codes"), code_order_from(args.code_order, "code_order"), is_signed},
      .scales = if_present(args.scales, "scales"),
      .group = args.group,
      .rows_per_scale = args.rows_per_scale == 0 ? 1 : args.rows_per_scale,
      .zero_points_less_one = in_range(args.zero_points_less_one, 0, 1, "zero_points_less_one") == 1,
      .offsets = if_present(args.offsets, "offsets"),
      .row_scales = if_present(args.row_scales, "row_scales"),
      .row_scales_divide = in_range(args.row_scales_divide, 0, 1, "row_scales_divide") == 1};
  if (const auto points = if_present(args.zero_points, "zero_points"))
    weights.zero_points =
        Codes{*points, code_order_from(args.zero_point_order, "zero_point_order"), is_signed};
  return weights;
}

WeightLayout weight_layout_from(const repro_weight_layout& layout) {
  return {weight_format_from(layout.format),
          layout.rows,
          layout.cols,
          layout.count,
          layout.group,
          dtype_from(layout.scale_type, "scale_type"),
          static_cast<WeightExtra>(
              in_range(layout.extra, 0, static_cast<int>(WeightExtra::row_divisors), "extra"))};
}

void require_packed_size(std::uint64_t bytes, const WeightLayout& layout, const char* name) {
  const std::size_t wanted = packed_size(layout);
  if (bytes != wanted)
    refuse(name, " is " + std::to_string(bytes) + ", but these weights pack into " + std::to_string(wanted));
}

PackedWeights packed_weights_of(const repro_packed_weights& weights) {
  const WeightLayout layout = weight_layout_from(weights.layout);
  require_packed_size(weights.bytes, layout, "weights.bytes");
  return {weights.data, layout};
}

}  // namespace
}  // namespace repro::capi

using namespace repro::capi;

repro_status repro_layout_of(const repro_pack_weights_args* args, repro_weight_layout* layout) {
  return guarded([&] {
    const auto [format, rows, cols, count, group, scale_type, extra] =
        repro::layout_of(quantised_weights_of(read(args)));
    required(layout, "layout") = {
        static_cast<int>(format) + 1, rows, cols, count, group, static_cast<int>(scale_type) + 1,
        static_cast<int>(extra)};
  });
}

repro_status repro_packed_size(const repro_weight_layout* layout, uint64_t* bytes) {
  return guarded(
      [&] { required(bytes, "bytes") = repro::packed_size(weight_layout_from(required(layout, "layout"))); });
}

repro_status repro_pack_weights(const repro_context* context, const repro_pack_weights_args* args) {
  return guarded([&] {
    const auto given = read(args);
    const repro::QuantisedWeights weights = quantised_weights_of(given);
    require_packed_size(given.out_bytes, repro::layout_of(weights), "out_bytes");
    repro::pack_weights(context_of(context), weights, given.out);
  });
}

repro_status repro_decode_weights(const repro_context* context, const repro_decode_weights_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_decode_weights_args, indices));
    const repro::PackedWeights weights = packed_weights_of(given.weights);
    const repro::MatrixView out = view_of(given.out, "out");
    if (!is_present(given.indices)) {
      require_unset(given.zero_outside, "zero_outside", " is set, but there are no indices");
      return repro::decode_weights(context_of(context), weights, out);
    }
    repro::gather_rows(context_of(context), weights, indices_of(given.indices, "indices"), out,
                       {in_range(given.zero_outside, 0, 1, "zero_outside") == 1});
  });
}

repro_status repro_packed_gemm(const repro_context* context, const repro_packed_gemm_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_packed_gemm_args, mode));
    const repro::MatrixView a = view_of(given.a, "a");
    const repro::PackedWeights weights = packed_weights_of(given.weights);
    const repro::MatrixView c = view_of(given.c, "c");
    repro::GemmOptions options{.mode = mode_from(given.mode), .alpha = given.alpha, .beta = given.beta};
    options.split_k = split_k_from(given.split_k);
    options.arithmetic = arithmetic_from(given.arithmetic);
    options.bias = optional_view_of(given.bias, "bias");
    options.bias_batch_stride = given.bias_batch_stride;
    if (!is_present(given.group_ends)) return repro::gemm(context_of(context), a, weights, c, options);
    repro::gemm(context_of(context), a, weights, c, view_of(given.group_ends, "group_ends"), options);
  });
}

repro_status repro_packed_gemm_scratch_size(const repro_context* context, const repro_packed_gemm_args* args,
                                            uint64_t* minimum_bytes, uint64_t* preferred_bytes) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_packed_gemm_args, mode));
    store(
        repro::gemm_scratch_size(context_of(context), given.a.rows, weight_layout_from(given.weights.layout)),
        minimum_bytes, preferred_bytes);
  });
}
