#include "repro/error.hpp"
#include "repro/gemm.hpp"
#include "src/core/reduce_call.hpp"

namespace repro {

void gemv(const Context& context, const ConstMatrixView& a, const ConstVectorView& x, const VectorView& y,
          const GemmOptions& options) {
  const core::NamedView matrix{"a", a};
  const core::NamedView vector{"x", x};
  core::ReduceCall rows("gemv", Terms::products, matrix, vector);
  const core::ViewChecks& checks = rows.checks;
  checks.check_options(options);
  const auto one_for_each_row = [&](const char* name, const ConstVectorView& values) {
    const core::NamedView named{name, values};
    checks.check_layout(named);
    if (values.size != a.rows)
      checks.refuse("a is ", matrix.shape(), " but ", name, " has ", values.size, " elements");
    return named;
  };
  const core::NamedView out = one_for_each_row("y", y);
  const core::NamedView bias = options.bias ? one_for_each_row("the bias", *options.bias) : core::NamedView{};

  if (options.mode == Mode::exact) {
    rows.problem.out.alpha = options.alpha;
    rows.problem.out.beta = options.beta;
    return rows.run(context, Mode::exact, out, bias);
  }
  if (size_of(a.dtype) != 2) {
    core::fail(Status::unsupported, "gemv: ordered mode takes bf16 or f16, not ", name(a.dtype),
               "; exact mode takes every type");
  }
  try {
    gemm(context, vector.view, a.transposed(), {y.data, y.dtype, 1, y.size, 0, y.stride}, options);
  } catch (const Error& error) {
    core::fail(error.status(), "gemv, as gemm(a = x, b = a transposed, c = y): ", error.what());
  }
}

}  // namespace repro
