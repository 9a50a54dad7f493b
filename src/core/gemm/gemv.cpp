#include "repro/error.hpp"
#include "repro/gemm.hpp"
#include "src/core/gemm/types.hpp"
#include "src/core/reduce/call.hpp"

namespace repro {

void gemv(const Context& context, const ConstMatrixView& a, const ConstVectorView& x, const VectorView& y,
          const GemmOptions& options) {
  const core::ViewChecks checks{"gemv", core::Types::of_products};
  core::check_options(checks, options);
  const core::NamedView matrix{"a", a};
  checks.check_layout(matrix);
  const auto with_size = [&](const char* name, const ConstVectorView& values, std::int64_t size) {
    const core::NamedView named{name, values};
    checks.check_layout(named);
    if (values.size == size) return named;
    checks.refuse("a is ", matrix.shape(), " but ", name, " has ", values.size, " elements");
  };
  const core::NamedView vector = with_size("x", x, a.cols);
  const core::NamedView out = with_size("y", y, a.rows);
  const core::NamedView bias =
      options.bias ? with_size("the bias", *options.bias, a.rows) : core::NamedView{};

  if (options.mode == Mode::exact && (options.scale_a || options.scale_b)) {
    core::fail(Status::unsupported, "gemv: exact mode takes no scales; the nearest is ordered mode");
  }
  const bool has_types_of_a_dot = a.dtype == x.dtype && arith::is_half_to_f64(a.dtype) &&
                                  arith::is_half_to_f64(y.dtype) &&
                                  (!options.bias || arith::is_half_to_f64(options.bias->dtype));
  if (options.mode == Mode::exact && has_types_of_a_dot) {
    core::ReduceCall rows("gemv", Terms::products, matrix, vector);
    rows.problem.out.alpha = options.alpha;
    rows.problem.out.beta = options.beta;
    return rows.run(context, Mode::exact, out, bias);
  }
  GemmOptions turned = options;
  std::swap(turned.scale_a, turned.scale_b);
  try {
    gemm(context, vector.view, a.transposed(), {y.data, y.dtype, 1, y.size, 0, y.stride}, turned);
  } catch (const Error& error) {
    core::fail(error.status(), "gemv, as gemm(a = x, b = a transposed, c = y): ", error.what());
  }
}

}  // namespace repro
