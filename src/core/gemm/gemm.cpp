#include "repro/gemm.hpp"

#include "kernels/arith/float_environment.hpp"
#include "src/core/backend.hpp"
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/plan/exact_plan.hpp"
#include "src/core/gemm/plan/ordered_plan.hpp"
#include "src/core/gemm/types.hpp"

namespace repro {
namespace {

core::GemmCall call_for(const core::Backend& backend, const core::GemmArguments& arguments,
                        const GemmOptions& options) {
  const core::GemmCall call(arguments, options, backend.tensor_core_arithmetic(arguments.a.first.dtype));
  if (backend.gpu() != nullptr) core::check_gpu_offers(*backend.gpu(), call.problem());
  return call;
}

void run_gemm(const Context& context, const core::GemmArguments& arguments, const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  const core::GemmCall call = call_for(backend, arguments, options);
  if (!call.is_empty()) backend.run(call);
}

ScratchSize scratch_for(const Context& context, const core::GemmArguments& arguments,
                        const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  const core::Backend& backend = core::Backend::of(context);
  const core::GemmCall call = call_for(backend, arguments, options);
  if (backend.gpu() == nullptr || call.problem().k == 0) return {};
  if (call.mode() == Mode::exact) {
    const core::ExactPlan plan = core::plan_exact_gemm(call.problem(), *backend.gpu(), SIZE_MAX);
    return {0, core::scratch_bytes_to_give(plan.offsets.end)};
  }
  return core::scratch_size(call.problem(), *backend.gpu());
}

}  // namespace

Arithmetic Context::default_arithmetic(DType input) const {
  const core::Backend& backend = core::Backend::of(*this);
  const Arithmetic arithmetic = core::default_arithmetic(input, input, backend.tensor_core_arithmetic(input));
  if (backend.gpu() != nullptr) backend.gpu()->require(arithmetic, "default_arithmetic");
  return arithmetic;
}

void gemm(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
          const GemmOptions& options) {
  run_gemm(context, {a, b, c}, options);
}

void gemm(const Context& context, const ConstMatrixBatch& a, const ConstMatrixBatch& b, const MatrixBatch& c,
          const GemmOptions& options) {
  run_gemm(context, {a, b, c}, options);
}

void gemm(const Context& context, const ConstMatrixView& a, const ConstMatrixBatch& b, const MatrixView& c,
          const ConstVectorView& group_ends, const GemmOptions& options) {
  run_gemm(context, {a, b, c, group_ends}, options);
}

ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b,
                              const ConstMatrixView& c, const GemmOptions& options) {
  return scratch_for(context, {a, b, c}, options);
}

ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixBatch& a, const ConstMatrixBatch& b,
                              const ConstMatrixBatch& c, const GemmOptions& options) {
  return scratch_for(context, {a, b, c}, options);
}

ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixView& a, const ConstMatrixBatch& b,
                              const ConstMatrixView& c, const ConstVectorView& group_ends,
                              const GemmOptions& options) {
  return scratch_for(context, {a, b, c, group_ends}, options);
}

}  // namespace repro
