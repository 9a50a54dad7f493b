#include "repro/reduce.hpp"

#include "src/core/reduce/call.hpp"

namespace repro {
namespace {

using core::ReduceCall;

core::NamedView named(const ScalarView& out) { return {"out", ConstVectorView{out.data, out.dtype, 1}}; }

}  // namespace

void sum(const Context& context, const ConstVectorView& x, const ScalarView& out,
         const ReduceOptions& options) {
  ReduceCall("sum", Terms::values, {"x", x}).run(context, options.mode, named(out));
}

void sum(const Context& context, const ConstMatrixView& x, int axis, const VectorView& out,
         const ReduceOptions& options) {
  const core::ViewChecks checks{"sum"};
  const core::NamedView whole{"x", x};
  checks.check_layout(whole);
  if (axis != 0 && axis != 1)
    checks.refuse("axis is ", axis, " but must be 0 (down columns) or 1 (along rows)");
  const ConstMatrixView lines = axis == 1 ? x : x.transposed();
  if (out.size != lines.rows) {
    checks.refuse("x is ", whole.shape(), ", so axis ", axis, " gives ", lines.rows, " sums, but out has ",
                  out.size, " elements");
  }
  ReduceCall("sum", Terms::values, {axis == 1 ? "x" : "x transposed", lines})
      .run(context, options.mode, {"out", ConstVectorView(out)});
}

void asum(const Context& context, const ConstVectorView& x, const ScalarView& out,
          const ReduceOptions& options) {
  ReduceCall("asum", Terms::magnitudes, {"x", x}).run(context, options.mode, named(out));
}

void dot(const Context& context, const ConstVectorView& x, const ConstVectorView& y, const ScalarView& out,
         const ReduceOptions& options) {
  ReduceCall("dot", Terms::products, {"x", x}, {"y", y}).run(context, options.mode, named(out));
}

void nrm2(const Context& context, const ConstVectorView& x, const ScalarView& out,
          const ReduceOptions& options) {
  ReduceCall squares("nrm2", Terms::products, {"x", x}, {"x", x});
  squares.problem.out.takes_root = true;
  squares.run(context, options.mode, named(out));
}

}  // namespace repro
