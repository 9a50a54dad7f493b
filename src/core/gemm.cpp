#include "repro/gemm.hpp"

#include "kernels/cpu/float_environment.hpp"
#include "src/core/backend.hpp"
#include "src/core/fail.hpp"
#include "src/core/validate.hpp"

namespace repro {
namespace {

GemmProblem problem_for(const core::Backend& backend, const core::GemmArguments& arguments) {
  const GemmProblem problem = core::make_problem(arguments, backend.default_arithmetic());
  if (!backend.offers(problem.arithmetic)) {
    core::fail(Status::unsupported, "gemm: ", backend.description(), " has the ",
               name(backend.default_arithmetic()), " arithmetic, not ", name(problem.arithmetic),
               "; a CPU context has both");
  }
  return problem;
}

}  // namespace

void gemm(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
          const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  const core::GemmArguments arguments{a, b, c, options};
  const GemmProblem problem = problem_for(backend, arguments);
  if (c.rows == 0 || c.cols == 0) return;
  core::check_memory(arguments, problem);
  backend.gemm(problem);
}

ScratchSize gemm_scratch_size(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b,
                              const ConstMatrixView& c, const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  const core::Backend& backend = core::Backend::of(context);
  const GemmProblem problem = problem_for(backend, {a, b, c, options});
  if (backend.gpu() == nullptr || problem.k == 0) return {};
  return core::scratch_size(core::shape_of(problem), *backend.gpu());
}

}  // namespace repro
