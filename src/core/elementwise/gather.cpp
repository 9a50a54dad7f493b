#include "kernels/arith/float_environment.hpp"
#include "repro/elementwise.hpp"
#include "src/core/backend.hpp"
#include "src/core/elementwise/call.hpp"
#include "src/core/elementwise/tensor_checks.hpp"

namespace repro {

void gather_rows(const Context& context, const ConstMatrixView& table, const ConstIndexView& indices,
                 const MatrixView& out, const GatherOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  constexpr core::ViewChecks kChecks{"gather_rows"};
  const core::GatherCall call{{kChecks,
                               {table.rows, table.cols, options.zero_outside, core::without_sizes(table),
                                indices, core::without_sizes(out)},
                               {{{"table", table}, checked_indices(kChecks, "indices", indices)}},
                               {"out", ConstMatrixView(out)}}};
  kChecks.check_layout(call.inputs[0]);
  kChecks.check_output_layout(call.output);
  if (out.rows != indices.size || out.cols != table.cols) {
    kChecks.refuse("there are ", indices.size, " indices and the table is ", call.inputs[0].shape(),
                   ", so out must be ", indices.size, "x", table.cols, ", but it is ", call.output.shape());
  }
  if (!call.output.empty()) backend.run(call);
}

}  // namespace repro
