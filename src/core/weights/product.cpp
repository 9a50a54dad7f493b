#include "kernels/arith/float_environment.hpp"
#include "kernels/weights/cuda/activations.hpp"
#include "src/core/backend.hpp"
#include "src/core/gemm/types.hpp"
#include "src/core/scratch_sizes.hpp"
#include "src/core/weights/call.hpp"

namespace repro {
namespace {

constexpr core::ViewChecks kWeightChecks = core::GemmCall::kChecks;

template <class... Parts>
[[noreturn]] void not_offered_for(WeightFormat format, const Parts&... parts) {
  core::fail(Status::unsupported, "gemm: ", name(format), " weights ", parts...);
}

void check_weight_product(const core::Backend& backend, const ConstMatrixView& a,
                          const weights::Layout& layout, const GemmOptions& options) {
  const WeightFormat format = layout.format;
  core::check_options(kWeightChecks, options);
  if (a.cols != layout.cols) {
    kWeightChecks.refuse("a is ", a.rows, "x", a.cols, " but the weights are ", layout.rows, "x", layout.cols,
                         ": their columns must match");
  }
  if (options.mode != Mode::ordered)
    not_offered_for(format, "have no exact mode; the nearest is to decode them first");
  if (options.scale_a || options.scale_b) not_offered_for(format, "take no scale_a or scale_b");
  if (weights::traits(format).is_gguf()) {
    if (!arith::is_half_or_f32(a.dtype))
      not_offered_for(format, "multiply f32, bf16 or f16, but a is ", name(a.dtype));
    if (options.arithmetic.value_or(Arithmetic::integer) != Arithmetic::integer)
      not_offered_for(format, "have only the integer arithmetic, not ", name(*options.arithmetic));
    return;
  }
  if (!arith::is_half(a.dtype)) {
    not_offered_for(format, "multiply bf16 or f16, but a is ", name(a.dtype),
                    "; the nearest is to decode them first");
  }
  if (layout.extra == WeightExtra::offsets && layout.scale_type != a.dtype)
    not_offered_for(format, "with ", name(layout.scale_type), " offsets need an a of that type, not ",
                    name(a.dtype));
  if (backend.gpu() != nullptr && options.arithmetic == Arithmetic::ieee)
    not_offered_for(format, "have no ieee arithmetic on a GPU; the nearest is to decode them first");
}

void multiply_by_weights(const Context& context, const ConstMatrixView& a, const PackedWeights& packed,
                         const MatrixView& c, const std::optional<ConstVectorView>& group_ends,
                         const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  const core::WeightProductCall call = core::weight_product_call(backend, a, packed, c, group_ends, options);
  if (call.plain.is_empty()) return;
  if (call.plain.problem().k == 0) return backend.run(call.plain);
  backend.run(call);
}

}  // namespace

core::WeightProductCall core::weight_product_call(const Backend& backend, const ConstMatrixView& a,
                                                  const PackedWeights& packed, const MatrixView& c,
                                                  const std::optional<ConstVectorView>& group_ends,
                                                  GemmOptions options) {
  const weights::Layout layout = checked_layout(kWeightChecks, packed.layout);
  check_weight_product(backend, a, layout, options);
  if (!group_ends && layout.count != 1)
    kWeightChecks.refuse("the weights have ", layout.count, " matrices, so the call needs group_ends");

  // All else is checked as for a plain b of the type that the products are in.
  const bool is_gguf = weights::traits(layout.format).is_gguf();
  if (is_gguf) options.arithmetic = Arithmetic::ieee;
  const ConstMatrixView b{packed.data, is_gguf ? DType::f32 : a.dtype, layout.cols, layout.rows, 0, 0};
  const GemmCall plain(
      group_ends ? GemmArguments(a, {layout.count, b}, c, *group_ends) : GemmArguments(a, b, c), options,
      backend.tensor_core_arithmetic());
  if (backend.gpu() != nullptr) check_gpu_offers(*backend.gpu(), plain.problem());
  WeightProductCall call{plain, {plain.problem(), {static_cast<const std::byte*>(packed.data), layout}}};
  if (plain.problem().k == 0) return call;

  call.plain.replace_memory_of_b(packed_bytes("weights", packed.data, layout));
  if (is_gguf)
    call.problem.gemm.runs = arith::cut_runs(layout.cols, weights::leaf_length(layout.cols, options.split_k));
  return call;
}

void gemm(const Context& context, const ConstMatrixView& a, const PackedWeights& weights, const MatrixView& c,
          const GemmOptions& options) {
  multiply_by_weights(context, a, weights, c, std::nullopt, options);
}

void gemm(const Context& context, const ConstMatrixView& a, const PackedWeights& weights, const MatrixView& c,
          const ConstVectorView& group_ends, const GemmOptions& options) {
  multiply_by_weights(context, a, weights, c, group_ends, options);
}

ScratchSize gemm_scratch_size(const Context& context, std::int64_t rows, const WeightLayout& weights) {
  const weights::Layout layout = core::checked_layout(kWeightChecks, weights);
  kWeightChecks.check_layout({"a", ConstMatrixView{nullptr, DType::f32, rows, layout.cols, layout.cols}});
  const bool wants_some =
      core::Backend::of(context).gpu() != nullptr && weights::traits(layout.format).is_gguf();
  if (!wants_some || rows == 0) return {};
  const std::size_t row_bytes = cuda::activation_row_bytes(layout.cols);
  return {core::scratch_bytes_to_give(row_bytes), core::scratch_bytes_to_give(rows * row_bytes)};
}

}  // namespace repro
