#include "src/core/reduce/call.hpp"

#include "kernels/arith/float_environment.hpp"
#include "src/core/backend.hpp"

namespace repro::core {
namespace {

// A stride along one element is never used. These values keep such views on the fast paths.
StridedMatrix<const void> strided(const ConstMatrixView& view) {
  return {view.data, view.dtype, view.rows > 1 ? view.row_stride : 0, view.cols > 1 ? view.col_stride : 1};
}

}  // namespace

ReduceCall::ReduceCall(const char* operation, Terms terms, const NamedView& x, const NamedView& y)
    : checks{operation}, inputs{x, y} {
  checks.check_layout(x);
  problem.terms = terms;
  problem.rows = x.view.rows;
  problem.length = x.view.cols;
  problem.x = strided(x.view);
  if (terms != Terms::products) return;
  checks.check_layout(y);
  checks.check_same_type(x, y);
  if (y.view.cols != x.view.cols) {
    checks.refuse(x.name, " has ", x.view.cols, x.is_vector ? " elements" : " columns", " but ", y.name,
                  " has ", y.view.cols, " elements");
  }
  problem.y = strided(y.view);
}

void ReduceCall::run(const Context& context, Mode mode, const NamedView& out, const NamedView& bias) {
  const cpu::DefaultFloatEnvironment environment;
  Backend& backend = Backend::of(context);
  checks.check_mode(mode);
  checks.check_output_layout(out);
  if (problem.rows == 0) return;
  if (problem.out.alpha == 0) {
    problem.length = 0;
    problem.out.alpha = 1;
    inputs = {};
  }
  inputs.back() = bias;
  output = out;
  problem.mode = problem.out.takes_root ? Mode::exact : mode;
  problem.out.results = {const_cast<void*>(out.view.data), out.view.dtype, out.view.col_stride, 0};
  problem.out.bias = {bias.view.data, bias.view.dtype, bias.view.col_stride, 0};
  backend.run(*this);
}

ExactSum ReduceCall::exact_sum(Backend& backend) {
  const cpu::DefaultFloatEnvironment environment;
  ExactSum sum{};
  if (problem.length == 0) return sum;
  problem.mode = Mode::exact;
  whole_sum = &sum;
  backend.run(*this);
  whole_sum = nullptr;
  return sum;
}

}  // namespace repro::core
