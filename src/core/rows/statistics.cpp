#include "repro/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/arith/float_environment.hpp"
#include "src/core/rows/call.hpp"

namespace repro {

void prefix_sum(const Context& context, const ConstRows& x, const Rows& out) {
  core::RowsCall call("prefix_sum", RowOperation::prefix_sum, x);
  call.problem.out = call.write("out", out);
  call.run(context);
}

void variance(const Context& context, const ConstRows& x, const VectorView& out,
              const VarianceOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::RowsCall call("variance", RowOperation::variance, x);
  RowsProblem& problem = call.problem;
  if (!std::isfinite(options.correction)) {
    call.checks.refuse("the correction is ", options.correction, " but must be finite");
  }
  problem.spread = call.write("out", out);
  if (options.mean) problem.results = call.write("mean", *options.mean);
  problem.divisor = std::max(static_cast<double>(problem.length) - options.correction, 0.0);
  problem.takes_root = options.root;
  call.run(context);
}

void vector_norm(const Context& context, VectorNorm norm, const ConstRows& x, const VectorView& out) {
  const RowOperation operation = norm == VectorNorm::l1   ? RowOperation::l1_norm
                                 : norm == VectorNorm::l2 ? RowOperation::l2_norm
                                                          : RowOperation::max_norm;
  core::RowsCall call("vector_norm", operation, x);
  if (norm > VectorNorm::max) call.checks.refuse("there is no norm ", static_cast<int>(norm));
  call.problem.spread = call.write("out", out);
  call.problem.takes_root = norm == VectorNorm::l2;
  call.run(context);
}

}  // namespace repro
