#include "src/core/partials/combine_call.hpp"

#include "kernels/arith/float_environment.hpp"
#include "src/core/gemm/types.hpp"
#include "src/core/partials/partial_call.hpp"

namespace repro {
namespace {

using core::CombineCall;
using core::NamedView;

constexpr core::ViewChecks kCombineChecks{"combine_partials", core::Types::of_products};
enum CombineInput : std::uint8_t { kPartials, kCombinedBias, kRowScales, kColumnScales };

void check_partials(const ConstMatrixBatch& partials, const NamedView& c) {
  const NamedView one{"each partial", partials.first};
  kCombineChecks.check_layout(partials.pointers != nullptr ? one : NamedView{"the partials", partials});
  kCombineChecks.check_output_layout(c);
  if (partials.count < 1 || partials.count > kMaxPartials) {
    kCombineChecks.refuse("there are ", partials.count, " partials, but must be from 1 to ", kMaxPartials);
  }
  if (one.view.rows != c.view.rows || one.view.cols != c.view.cols) {
    kCombineChecks.refuse("each partial is ", one.shape(), " but c is ", c.shape());
  }
}

void check_combined_types(DType partial, DType c, const GemmOptions& options) {
  if (!arith::is_half_to_f64(partial) && partial != DType::i32) {
    kCombineChecks.refuse("the partials are ", name(partial), " but must be f16, bf16, f32, f64 or i32");
  }
  const bool wide = partial == DType::f64;
  if (wide ? c != DType::f64 : !arith::is_half_or_f32(c) && (c != DType::i32 || partial != DType::i32)) {
    kCombineChecks.refuse("c is ", name(c), " but must be ", partial == DType::i32 ? "i32, " : "",
                          wide ? "f64" : "f32, bf16 or f16", " for ", name(partial), " partials");
  }
  const bool is_plain =
      options.alpha == 1 && options.beta == 0 && !options.bias && !options.scale_a && !options.scale_b;
  if (!is_plain && (c == DType::i32 || options.mode == Mode::exact)) {
    core::fail(Status::unsupported, "combine_partials: alpha, beta, a bias and scales are not offered ",
               c == DType::i32 ? "for an i32 c; the nearest is an f32 c"
                               : "in exact mode; the nearest is ordered mode");
  }
  if (wide && (options.scale_a || options.scale_b)) {
    core::fail(Status::unsupported, "combine_partials: scales are not offered for f64; the nearest is alpha");
  }
}

void take_bias(CombineCall& call, const ConstVectorView& bias) {
  Output& out = call.problem.product.out;
  call.inputs[kCombinedBias] = {"the bias", bias};
  kCombineChecks.check_layout(call.inputs[kCombinedBias]);
  if (bias.size != out.cols) {
    kCombineChecks.refuse("the bias has ", bias.size, " values but c is ", call.output.shape());
  }
  if (bias.dtype == DType::i32 || (bias.dtype == DType::f64) != (out.c.dtype == DType::f64)) {
    kCombineChecks.refuse("the bias is ", name(bias.dtype), ", which does not go with an ", name(out.c.dtype),
                          " c");
  }
  out.bias = {bias.data, bias.dtype, 0, bias.stride};
}

Scales take_scales(NamedView& input, const char* what, const std::optional<Scale>& scale,
                   std::int64_t lines) {
  if (!scale) return {};
  input = {what, scale->factors};
  kCombineChecks.check_layout(input);
  const std::int64_t rows = scale->kind == Scaling::tensor ? 1 : lines;
  if (input.view.dtype != DType::f32 || input.view.rows != rows || input.view.cols != 1) {
    kCombineChecks.refuse(what, " is ", input.shape(), " of ", name(input.view.dtype),
                          ", but its kind needs ", rows, "x1 of f32");
  }
  return {static_cast<const float*>(input.view.data), rows > 1 ? input.view.row_stride : 0};
}

void take_partials(CombineCall& call, const ConstMatrixBatch& partials, bool on_host) {
  Partials& taken = call.problem.partials;
  taken.count = static_cast<int>(partials.count);
  if (partials.pointers != nullptr) {
    taken.batch.pointers = partials.pointers;
    call.inputs[kPartials] = {
        "the partials' pointers",
        ConstVectorView{static_cast<const void*>(partials.pointers), DType::f64, taken.count}};
  } else {
    call.inputs[kPartials] = {"the partials", partials};
    taken.first.data = partials.first.data;
    taken.batch.stride_bytes = call.inputs[kPartials].batch_stride * size_of(partials.first.dtype);
  }
  if (partials.pointers == nullptr || on_host) call.partials = partials;
}

// The kernels go along rows.
void lengthen_rows(CombineProblem& problem) {
  const Output& out = problem.product.out;
  StridedMatrix<const void>& layout = problem.partials.first;
  if (out.rows > 1 && (out.cols == 1 || std::abs(layout.row_stride) < std::abs(layout.col_stride))) {
    problem.product = problem.product.swapped();
    layout = layout.transposed();
  }
  problem.join_rows();
}

}  // namespace

// Each partial is c itself, or clear of it.
void CombineCall::check_memory() const {
  const bool are_strided = partials.count > 0 && partials.pointers == nullptr;
  checks.check_memory(output, std::span(inputs).subspan(are_strided ? kPartials + 1 : 0));
  const ConstMatrixView& c = output.view;
  NamedView partial{"a partial", partials.first};
  const bool same_layout = partial.view.dtype == c.dtype &&
                           (c.rows == 1 || partial.view.row_stride == c.row_stride) &&
                           (c.cols == 1 || partial.view.col_stride == c.col_stride);
  for (std::int64_t i = 0; i < partials.count; ++i) {
    partial.view.data = are_strided ? problem.partials.at(static_cast<int>(i)) : partials.pointers[i];
    if (!same_layout || partial.view.data != c.data) checks.check_memory(output, {&partial, 1});
  }
}

void combine_partials(const Context& context, const ConstMatrixBatch& partials, const MatrixView& c,
                      const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  CombineCall call{kCombineChecks, {}, {}, {"c", ConstMatrixView(c)}};
  const ConstMatrixView& first = partials.first;
  core::check_options(kCombineChecks, options);
  check_partials(partials, call.output);
  check_combined_types(first.dtype, c.dtype, options);

  CombineProblem& problem = call.problem;
  GemmProblem& product = problem.product;
  // A sum of integers is exact already.
  problem.mode = first.dtype == DType::i32 ? Mode::ordered : options.mode;
  problem.partials.first = {nullptr, first.dtype, first.row_stride, first.col_stride};
  problem.end = c.rows * c.cols;
  const bool reads_partials = !core::has_zero_alpha(options, first.dtype);
  const double alpha = reads_partials ? options.alpha : 0;
  const bool has_bias = options.bias.has_value();
  product.out = {c.rows,
                 c.cols,
                 {c.data, c.dtype, c.row_stride, c.col_stride},
                 {},
                 {static_cast<float>(alpha), static_cast<float>(options.beta), has_bias},
                 {alpha, options.beta, has_bias}};
  if (has_bias) take_bias(call, *options.bias);
  if (reads_partials && !core::has_block_scales(options)) {
    product.a.scales = take_scales(call.inputs[kRowScales], "scale_a", options.scale_a, c.rows);
    product.b.scales = take_scales(call.inputs[kColumnScales], "scale_b", options.scale_b, c.cols);
  }
  if (call.output.empty()) return;
  if (reads_partials) take_partials(call, partials, backend.gpu() == nullptr);
  lengthen_rows(problem);
  backend.run(call);
}

}  // namespace repro
