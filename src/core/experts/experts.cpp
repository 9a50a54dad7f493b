#include "kernels/arith/float_environment.hpp"
#include "repro/gemm.hpp"
#include "src/core/backend.hpp"
#include "src/core/experts/call.hpp"

namespace repro {
namespace {

using core::without_sizes;

void check_experts_call(const core::ExpertsCall& call) {
  const core::ViewChecks& checks = core::ExpertsCall::kChecks;
  const auto& [outputs, rows, weights] = call.inputs;
  const core::NamedView& out = call.output;
  for (const core::NamedView& input : call.inputs) checks.check_layout(input);
  checks.check_output_layout(out);
  if (rows.view.dtype != DType::i32) checks.refuse("rows is ", name(rows.view.dtype), " but must be i32");
  for (const core::NamedView& floats : {outputs, weights, out}) {
    if (arith::is_half_or_f32(floats.view.dtype)) continue;
    checks.refuse(floats.name, " is ", name(floats.view.dtype), " but must be bf16, f16 or f32");
  }
  if (rows.view.rows != weights.view.rows || rows.view.cols != weights.view.cols) {
    checks.refuse("rows is ", rows.shape(), " but weights is ", weights.shape());
  }
  if (out.view.rows != rows.view.rows || out.view.cols != outputs.view.cols) {
    checks.refuse("rows is ", rows.shape(), " and outputs is ", outputs.shape(), ", so out must be ",
                  rows.view.rows, "x", outputs.view.cols, ", but it is ", out.shape());
  }
}

}  // namespace

void combine_experts(const Context& context, const ConstMatrixView& outputs, const ConstMatrixView& rows,
                     const ConstMatrixView& weights, const MatrixView& out) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  const core::ExpertsCall call{{rows.rows, rows.cols, out.cols, outputs.rows, without_sizes(outputs),
                                without_sizes(rows), without_sizes(weights), without_sizes(out)},
                               {{{"outputs", outputs}, {"rows", rows}, {"weights", weights}}},
                               {"out", ConstMatrixView(out)}};
  check_experts_call(call);
  if (!call.output.empty()) backend.run(call);
}

}  // namespace repro
