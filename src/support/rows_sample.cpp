#include "src/support/rows_sample.hpp"

#include <fmt/format.h>

namespace repro::support {
namespace {

HostMatrix shaped_like_x(const RowsSpec& spec, std::optional<DType> dtype, Storage storage) {
  if (!dtype) return {DType::f32, 0, 0, storage};
  return {*dtype, spec.rows, spec.length, storage, 0, spec.stack};
}

HostMatrix one_row(std::optional<DType> dtype, std::int64_t size, Storage storage = Storage::rows) {
  return {dtype.value_or(DType::f32), 1, dtype ? size : 0, storage};
}

}  // namespace

std::string_view name(RowFunction function) {
  constexpr std::array kNames{"mean",       "argmax",  "logsumexp",    "rms_norm",
                              "layer_norm", "softmax", "safe softmax", "log_softmax",
                              "sigmoid",    "silu",    "gelu",         "gelu_tanh"};
  return kNames.at(static_cast<std::size_t>(function));
}

DType RowsSpec::working_type() const {
  constexpr DType kWide = DType::f64;
  const bool wide =
      input == kWide || output == kWide || weight == kWide || bias == kWide || residual == kWide;
  return wide ? kWide : DType::f32;
}

std::string describe(const RowsSpec& spec) {
  std::string text =
      fmt::format("{} of {} x {} x {}, {} {} to {} {}, {} values, seed {}", name(spec.function),
                  spec.stack.count, spec.rows, spec.length, name(spec.input), name(spec.x), name(spec.output),
                  name(spec.out), name(spec.values), spec.seed);
  if (spec.weight) text += fmt::format(", {} weight", name(*spec.weight));
  if (spec.bias) text += fmt::format(", {} bias", name(*spec.bias));
  if (spec.residual) text += fmt::format(", {} residual", name(*spec.residual));
  return spec.in_place ? text + ", in place" : text;
}

std::uint64_t RowsResults::fingerprint() const {
  std::uint64_t all = 0;
  for (const HostMatrix* each : {&out, &sum, &mean, &rstd}) all = 31 * all + each->fingerprint();
  return all;
}

RowsSample::RowsSample(const RowsSpec& description)
    : spec(description),
      x(shaped_like_x(spec, spec.input, spec.x)),
      residual(shaped_like_x(spec, spec.residual, spec.x)),
      weight(one_row(spec.weight, spec.length, spec.x)),
      bias(one_row(spec.bias, spec.length, spec.out)) {
  x.fill(spec.values, 4 * spec.seed);
  residual.fill(Values::fine_normal, 4 * spec.seed + 1);
  weight.fill(Values::full_precision, 4 * spec.seed + 2);
  bias.fill(Values::fine_normal, 4 * spec.seed + 3);
}

RowsResults RowsSample::blank_results() const {
  const auto statistic = [&](bool given) {
    return one_row(spec.working_type(), given ? x.all_rows() : 0, spec.out);
  };
  return {spec.function == RowFunction::argmax ? one_row(DType::f64, x.all_rows())
          : gives_one_result(spec.function)    ? one_row(spec.output, x.all_rows(), spec.out)
          : spec.in_place                      ? x
                                               : shaped_like_x(spec, spec.output, spec.out),
          spec.in_place ? residual : shaped_like_x(spec, spec.residual, spec.out),
          statistic(spec.function == RowFunction::layer_norm), statistic(is_norm(spec.function))};
}

RowsResults RowsSample::run(const Context& context, Device device) const {
  const PlacedRows placed(*this, device);
  placed.call(context);
  return placed.read();
}

PlacedRows::PlacedRows(const RowsSample& sample, Device device)
    : spec_(sample.spec),
      blank_(sample.blank_results()),
      inputs_{
          {{sample.x, device}, {sample.residual, device}, {sample.weight, device}, {sample.bias, device}}},
      outputs_{{{blank_.out, device}, {blank_.sum, device}, {blank_.mean, device}, {blank_.rstd, device}}} {}

void PlacedRows::call(const Context& context) const {
  const auto& sources = spec_.in_place ? outputs_ : inputs_;
  NormOptions options{.epsilon = spec_.epsilon, .rstd = first_row(outputs_[3].view())};
  if (spec_.weight) options.weight = first_row(inputs_[2].view());
  if (spec_.bias) options.bias = first_row(inputs_[3].view());
  if (spec_.residual) {
    options.residual = sources[1].batch();
    options.sum = outputs_[1].batch();
  }
  if (spec_.function == RowFunction::layer_norm) options.mean = first_row(outputs_[2].view());
  apply(context, spec_.function, sources[0].batch(), outputs_[0].batch(), options);
}

RowsResults PlacedRows::read() const {
  return {outputs_[0].read(), outputs_[1].read(), outputs_[2].read(), outputs_[3].read()};
}

void apply(const Context& context, RowFunction function, const ConstRows& x, const Rows& out,
           const NormOptions& options) {
  const VectorView results = first_row(out.batch.first);
  switch (function) {
    case RowFunction::mean: return mean(context, x, results);
    case RowFunction::argmax:
      return argmax(context, x,
                    {static_cast<std::int64_t*>(results.data), static_cast<std::size_t>(results.size)});
    case RowFunction::logsumexp: return logsumexp(context, x, results);
    case RowFunction::rms_norm: return rms_norm(context, x, out, options);
    case RowFunction::layer_norm: return layer_norm(context, x, out, options);
    case RowFunction::softmax: return softmax(context, x, out);
    case RowFunction::safe_softmax: return softmax(context, x, out, {.zero_masked_rows = true});
    case RowFunction::log_softmax: return log_softmax(context, x, out);
    case RowFunction::sigmoid: return activate(context, Activation::sigmoid, x, out);
    case RowFunction::silu: return activate(context, Activation::silu, x, out);
    case RowFunction::gelu: return activate(context, Activation::gelu, x, out);
    case RowFunction::gelu_tanh: return activate(context, Activation::gelu_tanh, x, out);
  }
}

}  // namespace repro::support
