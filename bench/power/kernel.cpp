#include "bench/power/kernel.hpp"

#include <tuple>

#include "src/cases/weights/weights.hpp"
#include "src/core/fail.hpp"

namespace repro::bench::power {
namespace {

using cases::Reduction;
using cases::RowsSpec;
using cases::SampleSpec;

SampleSpec in_shape(SampleSpec spec, const Shape& shape) {
  std::tie(spec.m, spec.n, spec.k) = std::tie(shape.m, shape.n, shape.k);
  return spec;
}

ReductionCase in_shape(ReductionCase spec, const Shape& shape) {
  std::tie(spec.results, spec.length) = std::tie(shape.m, shape.k);
  return spec;
}

RowsSpec in_shape(RowsSpec spec, const Shape& shape) {
  std::tie(spec.rows, spec.length) = std::tie(shape.m, shape.k);
  return spec;
}

cases::AttentionSpec in_shape(const AttentionLayer& layer, const Shape& shape) {
  return {.sequences = std::vector<cases::SequenceSize>(shape.m, {layer.queries(shape), shape.n}),
          .key_heads = layer.key_heads,
          .group = layer.group,
          .key_width = shape.k,
          .input = layer.input,
          .narrow_outputs = layer.output == layer.input,
          .causal = layer.causal};
}

}  // namespace

bool Kernel::is(Reduction operation) const {
  return std::holds_alternative<ReductionCase>(spec) && std::get<ReductionCase>(spec).operation == operation;
}

bool Kernel::has_rows() const {
  return counts_operations() || is_row_wise() || takes_matrix(std::get<ReductionCase>(spec).operation);
}

bool Kernel::reads_b() const { return counts_operations() || is(Reduction::dot) || is(Reduction::gemv); }

DType Kernel::input() const {
  return std::visit([](const auto& any) { return any.input; }, spec);
}
DType Kernel::output() const {
  return std::visit([](const auto& any) { return any.output; }, spec);
}

std::string Kernel::type() const {
  return std::string(
      input() == DType::f32 && product().arithmetic == Arithmetic::hopper ? "tf32" : repro::name(input()));
}

SampleSpec Kernel::product() const { return is_gemm() ? std::get<SampleSpec>(spec) : SampleSpec{}; }

void Kernel::set_shape(const Shape& wanted) {
  shape = wanted;
  if (format) shape.k = arith::round_up<std::int64_t>(shape.k, weights::traits(*format).block);
}

std::int64_t Kernel::all_rows(std::int64_t m) const { return in_shape(product(), {m, 0, 0}).all_rows(); }

std::int64_t Kernel::output_cols() const {
  if (is_attention()) return a_cols();
  return is_row_wise() ? in_shape(std::get<RowsSpec>(spec), shape).output_cols() : shape.n;
}

std::int64_t Kernel::a_cols() const {
  return is_attention() ? layer().key_heads * layer().group * layer().queries(shape) * shape.k : shape.k;
}

std::int64_t Kernel::b_cols() const {
  return is_attention() ? 2 * layer().key_heads * shape.n * shape.k : shape.k;
}

std::string Kernel::family() const {
  if (is_attention()) return "attention";
  if (is_row_wise()) return std::string(cases::name(row_function()));
  return std::string(is_gemm() ? "gemm" : cases::name(std::get<ReductionCase>(spec).operation));
}

Mode Kernel::mode() const {
  return std::holds_alternative<ReductionCase>(spec) ? std::get<ReductionCase>(spec).mode : product().mode;
}

std::string Kernel::description() const {
  using core::concatenate;
  std::string text = concatenate(repro::name(mode()), " ", family(), ", ", type());
  if (output() != input()) text += concatenate(" to ", repro::name(output()));
  if (is_attention()) {
    return concatenate(text, layer().causal ? ", causal, " : ", ", shape.m, " x ", layer().queries(shape),
                       " queries, ", shape.n, " keys, ", layer().key_heads * layer().group, " and ",
                       layer().key_heads, " heads of ", shape.k);
  }
  if (!has_rows()) return concatenate(text, ", ", shape.k, " elements");
  if (!is_gemm()) return concatenate(text, ", M=", shape.m, " K=", shape.k);
  const SampleSpec gemm = product();
  if (format) text += concatenate(", ", repro::name(*format), " weights");
  if (gemm.split_k != 1) text += concatenate(", split_k=", gemm.split_k);
  if (gemm.scale_b) text += gemm.scale_b == Scaling::row ? ", row scales" : ", block scales";
  if (gemm.products != 1)
    text += concatenate(", ", gemm.products, is_grouped(gemm.form) ? " groups" : " products");
  return concatenate(text, ", M=", shape.m, " N=", shape.n, " K=", shape.k);
}

cases::Cost Kernel::cost() const {
  if (format) return cases::cost(quantised_product());
  return std::visit([this](const auto& any) { return cases::cost(in_shape(any, shape)); }, spec);
}

Call Kernel::gemm_call(const Operands& operands) const {
  Call call{operands.a,          operands.b.transposed(), operands.out,
            product().options(), product().products,      operands.routing};
  if (operands.factors != nullptr) operands.factors->add_to(call);
  return call;
}

ReduceArguments Kernel::reduce_arguments(const Operands& operands) const {
  return {std::get<ReductionCase>(spec).operation, operands.a, support::first_row(operands.b),
          support::first_row(operands.out.transposed())};
}

AttentionViews Kernel::attention_views(const Operands& operands) const {
  const auto by_head = [this]<class Void>(const BasicMatrixView<Void>& rows, std::int64_t tokens,
                                          std::int64_t heads) {
    return BasicHeadsView<Void>{rows.data, rows.dtype,      rows.rows, tokens,          heads,
                                shape.k,   rows.row_stride, shape.k,   tokens * shape.k};
  };
  const std::int64_t heads = layer().key_heads * layer().group;
  const ConstHeadsView keys = by_head(operands.b, shape.n, layer().key_heads);
  ConstHeadsView values = keys;
  values.data = static_cast<const std::byte*>(keys.data) + b_cols() / 2 * size_of(keys.dtype);
  return {by_head(operands.a, layer().queries(shape), heads), keys, values,
          by_head(operands.out, layer().queries(shape), heads)};
}

Contender our_contender(const Kernel& kernel, const Context& context) {
  return {"repro", [kernel, &context](const Operands& operands) -> Work {
            if (kernel.format) {
              GemmOptions options;
              if (!weights::traits(*kernel.format).is_gguf())
                options.arithmetic = kernel.product().arithmetic;
              return [&context, operands, options] {
                gemm(context, operands.a, operands.packed, operands.out, options);
              };
            }
            if (kernel.is_gemm()) {
              Call call = kernel.gemm_call(operands);
              // A row's tf32 is that of this device.
              if (call.options.arithmetic == Arithmetic::hopper)
                call.options.arithmetic = context.default_arithmetic(DType::bf16);
              return [&context, call] { call.queue(context); };
            }
            if (kernel.is_attention()) {
              return [&context, views = kernel.attention_views(operands), layer = kernel.layer()] {
                attention(context, views.queries, views.keys, views.values, views.out,
                          {.causal = layer.causal, .arithmetic = layer.arithmetic});
              };
            }
            if (kernel.is_row_wise()) {
              const cases::RowFunction function = kernel.row_function();
              const MatrixView out = gives_one_result(function) ? operands.out.transposed() : operands.out;
              // The weights are ones.
              return [&context, function, out, operands] {
                apply(context, function, operands.a, out, {.weight = support::first_row(operands.b)});
              };
            }
            return [&context, arguments = kernel.reduce_arguments(operands), mode = kernel.mode()] {
              arguments.call(context, {mode});
            };
          }};
}

}  // namespace repro::bench::power
