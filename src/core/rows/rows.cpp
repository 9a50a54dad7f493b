#include "repro/rows.hpp"

#include "kernels/arith/elementary.hpp"
#include "kernels/arith/float_environment.hpp"
#include "src/core/rows/call.hpp"

namespace repro {
namespace {

using core::RowsCall;

RowsCall with_rows_out(const char* name, RowOperation operation, const ConstRows& x, const Rows& out) {
  RowsCall call(name, operation, x);
  call.problem.out = call.write("out", out);
  return call;
}

RowsCall with_results(const char* name, RowOperation operation, const ConstRows& x, const VectorView& out) {
  RowsCall call(name, operation, x);
  call.problem.results = call.write("out", out);
  return call;
}

void normalise(const Context& context, RowsCall call, const NormOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  RowsProblem& problem = call.problem;
  const core::ViewChecks& checks = call.checks;
  if (!(options.epsilon >= 0)) checks.refuse("epsilon is ", options.epsilon, " but must be 0 or more");
  if (options.sum && !options.residual) checks.refuse("there is a sum to write but no residual to add");
  if (options.mean && problem.operation == RowOperation::rms_norm)
    checks.refuse("only layer_norm has a mean");
  problem.epsilon = options.epsilon;
  problem.rounds_before_weight = options.round_before_weight;
  if (options.weight) problem.weight = call.read("weight", *options.weight);
  if (options.bias) problem.bias = call.read("bias", *options.bias);
  if (options.residual) problem.residual = call.read("residual", *options.residual);
  if (options.sum) {
    problem.sum = call.write("sum", *options.sum);
    checks.check_same_type({"residual", options.residual->batch}, call.outputs().back());
  }
  if (options.mean) problem.results = call.write("mean", *options.mean);
  if (options.rstd) problem.rstd = call.write("rstd", *options.rstd);
  call.run(context);
}

}  // namespace

void mean(const Context& context, const ConstRows& x, const VectorView& out) {
  with_results("mean", RowOperation::mean, x, out).run(context);
}

void argmax(const Context& context, const ConstRows& x, std::span<std::int64_t> out) {
  RowsCall call("argmax", RowOperation::argmax, x);
  call.problem.indices = call.write("out", out);
  if (call.problem.length == 0 && !out.empty()) call.checks.refuse("x has no columns to choose from");
  call.run(context);
}

void rms_norm(const Context& context, const ConstRows& x, const Rows& out, const NormOptions& options) {
  normalise(context, with_rows_out("rms_norm", RowOperation::rms_norm, x, out), options);
}

void layer_norm(const Context& context, const ConstRows& x, const Rows& out, const NormOptions& options) {
  normalise(context, with_rows_out("layer_norm", RowOperation::layer_norm, x, out), options);
}

void softmax(const Context& context, const ConstRows& x, const Rows& out, const SoftmaxOptions& options) {
  RowsCall call = with_rows_out("softmax", RowOperation::softmax, x, out);
  call.problem.zero_masked_rows = options.zero_masked_rows;
  call.run(context);
}

void log_softmax(const Context& context, const ConstRows& x, const Rows& out) {
  with_rows_out("log_softmax", RowOperation::log_softmax, x, out).run(context);
}

void logsumexp(const Context& context, const ConstRows& x, const VectorView& out) {
  with_results("logsumexp", RowOperation::logsumexp, x, out).run(context);
}

void activate(const Context& context, Activation function, const ConstRows& x, const Rows& out) {
  RowsCall call = with_rows_out("activate", RowOperation::activate, x, out);
  bool exists = false;
  arith::with_activation(function, [&](auto /*constant*/) { exists = true; });
  if (!exists) call.checks.refuse("there is no activation ", static_cast<int>(function));
  call.problem.activation = function;
  call.run(context);
}

}  // namespace repro
