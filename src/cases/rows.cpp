#include "src/cases/rows.hpp"

#include <fmt/format.h>

namespace repro::cases {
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
  if (spec.round_before_weight) text += ", rounded before the weight";
  return spec.in_place ? text + ", in place" : text;
}

Cost cost(const RowsSpec& spec) {
  const auto rows = static_cast<double>(spec.stack.count * spec.rows);
  const double elements = rows * static_cast<double>(spec.length);
  return {elements, elements * size_of(spec.input),
          rows * static_cast<double>(spec.output_cols() * size_of(spec.output))};
}

PlacedCase place(const RowsSpec& spec, Device device) {
  const auto owned = std::make_shared<Owned<RowsSample, PlacedRows>>(spec, device);
  return {describe(spec), [=](const Context& context) { owned->placed.call(context); },
          [=] { return owned->placed.read().all(); }};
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
  NormOptions options{.epsilon = spec_.epsilon,
                      .rstd = support::first_row(outputs_[3].view()),
                      .round_before_weight = spec_.round_before_weight};
  if (spec_.weight) options.weight = support::first_row(inputs_[2].view());
  if (spec_.bias) options.bias = support::first_row(inputs_[3].view());
  if (spec_.residual) {
    options.residual = sources[1].batch();
    options.sum = outputs_[1].batch();
  }
  if (spec_.function == RowFunction::layer_norm) options.mean = support::first_row(outputs_[2].view());
  apply(context, spec_.function, sources[0].batch(), outputs_[0].batch(), options);
}

RowsResults PlacedRows::read() const {
  return {outputs_[0].read(), outputs_[1].read(), outputs_[2].read(), outputs_[3].read()};
}

void apply(const Context& context, RowFunction function, const ConstRows& x, const Rows& out,
           const NormOptions& options) {
  const VectorView results = support::first_row(out.batch.first);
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

std::vector<Golden<RowsSpec>> golden_rows() {
  using enum DType;
  using enum RowFunction;
  using enum Storage;
  using enum Values;
  // clang-format off
  return {
      {{mean, 5, 4096, f32, f32}, 0x449e2419e744c089},
      {{mean, 1, 300'007, bf16, f32, spread}, 0xa72e14a26782f0c3},
      {{mean, 70, 333, f64, f64, fine_normal, columns}, 0x7ec953c59128a5cb},
      {{argmax, 3, 128'256, bf16}, 0xfbd8db107c368f41},
      {{argmax, 200, 77, f16, f32, special}, 0x915d0ba66697cbd8},
      {{argmax, 50, 100, f64, f32, sparse, columns}, 0x66a0ce3bc1d74812},
      {{logsumexp, 2, 128'256, bf16, f32}, 0x54d96ab4c354df73},
      {{logsumexp, 300, 5, f32, f32, special}, 0x932731dd03137d36},
      {{logsumexp, 40, 515, f64, f64, spread}, 0x5a5ee947deeb779a},
      {{rms_norm, 9, 4096, bf16, bf16, normal, rows, rows, bf16, {}, bf16}, 0x433db97df0be80bd},
      {{rms_norm, 300, 128, f16, f32, normal, rows, rows, f32}, 0x19ce4407d35e062c},
      {{rms_norm, 30, 577, f32, f32, tiny, misaligned_rows, rows, {}, {}, {}, 0}, 0x385f1b689b94c285},
      {{rms_norm, 2, 70'001, f64, f64, fine_normal, rows, rows, f64, {}, f32}, 0x41d484046aa9edd5},
      {{layer_norm, 33, 768, f32, f32, near_two, rows, rows, f32, f32}, 0x8cec31e466155ffb},
      {{layer_norm, 2, 50'000, bf16, f32, spread, rows, rows, bf16, f16, f32}, 0xe34367a0c2042fee},
      {{layer_norm, 40, 300, f64, f16, special, columns, columns, f64, f64}, 0xe816b356b68afe8e},
      {{softmax, 2, 128'256, bf16, f32}, 0x3b7907ea2c721a5f},
      {{softmax, 1, 300'007, f32, f32}, 0xe020d2e1bdba166e},
      {{softmax, 200, 132, f32, bf16, spread}, 0x20dc0463f818046b},
      {{softmax, 20, 999, f64, f64, spread, reversed}, 0xc9b5b0fc5d75fad6},
      {{safe_softmax, 3000, 2, f16, f16, special}, 0xdbeb39d9164b819d},
      {{log_softmax, 2, 50'257, f32, f32, fine_normal, packed_rows, packed_rows}, 0x61475bbef3002244},
      {{log_softmax, 100, 64, f16, f32, whole_range}, 0xf325f36c88ec75e7},
      {{log_softmax, 100, 30, f64, f64, fine_normal, columns}, 0x4ed899623e5e61cf},
      {{sigmoid, 4, 5000, f32, f32, spread}, 0xac0b890b7376d684},
      {{sigmoid, 3, 7001, bf16, f32, any_bits}, 0x1018f13da9ee9ce9},
      {{sigmoid, 2, 5000, f64, f64, spread}, 0xf76994730a438ad1},
      {{silu, 4, 5000, f32, f32, spread}, 0x2f63a9a8a10352a8},
      {{silu, 3, 7001, bf16, f32, any_bits}, 0x842a13af1f19e270},
      {{silu, 2, 5000, f64, f64, spread}, 0x468cd4aba2f2c548},
      {{gelu, 4, 5000, f32, f32, spread}, 0x7a9663832e1c78ba},
      {{gelu, 3, 7001, bf16, f32, any_bits}, 0xab9c635e4338079b},
      {{gelu, 2, 5000, f64, f64, spread}, 0x5e0743185bd8da04},
      {{gelu_tanh, 4, 5000, f32, f32, spread}, 0xb6ea0fc59da08ef9},
      {{gelu_tanh, 3, 7001, bf16, f32, any_bits}, 0xdbba7bf3a13837c0},
      {{gelu_tanh, 2, 5000, f64, f64, spread}, 0x98e6f79ea1fd2a7e},
  };
  // clang-format on
}

}  // namespace repro::cases
