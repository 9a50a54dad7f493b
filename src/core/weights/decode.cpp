#include "kernels/arith/float_environment.hpp"
#include "src/core/backend.hpp"
#include "src/core/elementwise/tensor_checks.hpp"
#include "src/core/weights/call.hpp"

namespace repro {
namespace {

void decode_weight_rows(const Context& context, const core::ViewChecks& checks, const PackedWeights& packed,
                        const std::optional<ConstIndexView>& indices, const MatrixView& out,
                        bool zero_outside) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  const weights::Layout layout = core::checked_layout(checks, packed.layout);
  const std::int64_t rows = indices ? indices->size : layout.count * layout.rows;
  const core::DecodeCall call{
      .checks = checks,
      .problem = {{static_cast<const std::byte*>(packed.data), layout},
                  rows,
                  indices.has_value(),
                  zero_outside,
                  indices.value_or(ConstIndexView{}),
                  core::without_sizes(out)},
      .inputs = {core::packed_bytes("weights", packed.data, layout),
                 indices ? core::checked_indices(checks, "indices", *indices) : core::NamedView{}},
      .output = {"out", ConstMatrixView(out)}};
  checks.check_output_layout(call.output);
  core::check_below_f64(checks, "out", out.dtype);
  if (out.rows != rows || out.cols != layout.cols)
    checks.refuse("out is ", call.output.shape(), " but must be ", rows, "x", layout.cols);
  if (!call.output.empty()) backend.run(call);
}

}  // namespace

void decode_weights(const Context& context, const PackedWeights& weights, const MatrixView& out) {
  decode_weight_rows(context, {"decode_weights"}, weights, std::nullopt, out, false);
}

void gather_rows(const Context& context, const PackedWeights& table, const ConstIndexView& indices,
                 const MatrixView& out, const GatherOptions& options) {
  decode_weight_rows(context, {"gather_rows"}, table, indices, out, options.zero_outside);
}

}  // namespace repro
