#include "kernels/arith/float_environment.hpp"
#include "repro/elementwise.hpp"
#include "src/core/backend.hpp"
#include "src/core/elementwise/tensor_checks.hpp"
#include "src/core/q8_0/call.hpp"

namespace repro {
namespace {

void check_q8_views(const core::ViewChecks& checks, const core::NamedView& values,
                    const ConstMatrixView& blocks) {
  const std::int64_t width = values.view.cols;
  if (!arith::is_half_or_f32(values.view.dtype))
    checks.refuse(values.name, " is ", name(values.view.dtype), " but must be bf16, f16 or f32");
  if (width % kQ8Values != 0)
    checks.refuse(values.name, " has ", width, " columns, but must have a multiple of 32");
  if (blocks.dtype != DType::i8) checks.refuse("blocks is ", name(blocks.dtype), " but must be i8");
  if (blocks.cols != width / kQ8Values * kQ8Bytes) {
    checks.refuse("blocks has ", blocks.cols, " columns, but ", width, " values take ",
                  width / kQ8Values * kQ8Bytes, " bytes");
  }
  if (blocks.col_stride != 1 && width > 0)
    checks.refuse("the column stride of blocks is ", blocks.col_stride, " but must be 1");
}

}  // namespace

void quantise_q8_0(const Context& context, const ConstMatrixView& x, const MatrixView& blocks,
                   const QuantiseOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  constexpr core::ViewChecks kChecks{"quantise_q8_0", core::Types::of_products};
  const core::QuantiseCall call{
      {kChecks,
       {x.rows, x.cols, blocks.rows, core::without_sizes(x), core::without_sizes(blocks),
        options.rows.value_or(ConstIndexView{})},
       {{{"x", x}, options.rows ? checked_indices(kChecks, "rows", *options.rows) : core::NamedView{}}},
       {"blocks", ConstMatrixView(blocks)}}};
  kChecks.check_layout(call.inputs[0]);
  kChecks.check_output_layout(call.output);
  check_q8_views(kChecks, call.inputs[0], blocks);
  const std::int64_t rows = options.rows ? options.rows->size : blocks.rows;
  if (x.rows != rows)
    kChecks.refuse("x has ", x.rows, " rows, but ", options.rows ? "rows" : "blocks", " has ", rows);
  if (x.rows > 0 && !call.output.empty()) backend.run(call);
}

void dequantise_q8_0(const Context& context, const ConstMatrixView& blocks, const MatrixView& out) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  constexpr core::ViewChecks kChecks{"dequantise_q8_0", core::Types::of_products};
  const core::DequantiseCall call{
      {kChecks,
       {out.rows, out.cols, core::without_sizes(blocks), core::without_sizes(out)},
       {{{"blocks", blocks}}},
       {"out", ConstMatrixView(out)}}};
  kChecks.check_layout(call.inputs[0]);
  kChecks.check_output_layout(call.output);
  check_q8_views(kChecks, call.output, blocks);
  if (out.rows != blocks.rows) kChecks.refuse("out has ", out.rows, " rows, but blocks has ", blocks.rows);
  if (!call.output.empty()) backend.run(call);
}

}  // namespace repro
