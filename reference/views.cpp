// The public reference. It takes from the library only the checks of its arguments.
#include <array>

#include "kernels/arith/float_environment.hpp"
#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "repro/reference.hpp"
#include "src/core/view_checks.hpp"

namespace repro::reference {
namespace {

using core::NamedView;
using core::ViewChecks;

void check_views(const ViewChecks& checks, const NamedView& output, std::span<const NamedView> inputs) {
  for (const NamedView& input : inputs) checks.check_layout(input);
  checks.check_output_layout(output);
  checks.check_memory(output, inputs);
}

MatrixView as_matrix(const ScalarView& scalar) { return row_major(scalar.data, scalar.dtype, 1, 1); }

void reduce(const char* operation, std::uint64_t (*exact)(std::span<const double>, DType),
            const ConstVectorView& x, const ScalarView& out) {
  const std::array inputs{NamedView("x", x)};
  check_views({operation}, NamedView("out", as_matrix(out)), inputs);
  const cpu::DefaultFloatEnvironment environment;
  set_element(as_matrix(out), 0, 0, exact(row_values(inputs[0].view, 0), out.dtype));
}

void multiply(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c) {
  const cpu::DefaultFloatEnvironment environment;
  exact_gemm(a, b, c);
}

}  // namespace

void sum(const ConstVectorView& x, const ScalarView& out) { reduce("reference::sum", exact_sum, x, out); }
void asum(const ConstVectorView& x, const ScalarView& out) { reduce("reference::asum", exact_asum, x, out); }
void nrm2(const ConstVectorView& x, const ScalarView& out) { reduce("reference::nrm2", exact_nrm2, x, out); }

void dot(const ConstVectorView& x, const ConstVectorView& y, const ScalarView& out) {
  const ViewChecks checks{"reference::dot"};
  const std::array inputs{NamedView("x", x), NamedView("y", y)};
  check_views(checks, NamedView("out", as_matrix(out)), inputs);
  if (x.size != y.size) checks.refuse("x has ", x.size, " elements but y has ", y.size);
  multiply(inputs[0].view, inputs[1].view.transposed(), as_matrix(out));
}

void gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c) {
  const ViewChecks checks{"reference::gemm"};
  const std::array inputs{NamedView("a", a), NamedView("b", b)};
  const NamedView output("c", c);
  check_views(checks, output, inputs);
  if (a.cols != b.rows || c.rows != a.rows || c.cols != b.cols) {
    checks.refuse("a is ", inputs[0].shape(), ", b is ", inputs[1].shape(), " and c is ", output.shape());
  }
  if (!output.empty()) multiply(a, b, c);
}

}  // namespace repro::reference
