#include "src/support/sample.hpp"

#include <fmt/format.h>

namespace repro::support {

std::string describe(const SampleSpec& spec) {
  std::string text = fmt::format("{}x{}x{} {} to {}, {} values", spec.m, spec.n, spec.k, name(spec.input),
                                 name(spec.output), name(spec.values));
  const SampleSpec plain;
  if (spec.split_k != plain.split_k) text += fmt::format(", split_k {}", spec.split_k);
  if (spec.alpha != plain.alpha) text += fmt::format(", alpha {}", spec.alpha);
  if (spec.beta != plain.beta) text += fmt::format(", beta {}", spec.beta);
  if (spec.bias) text += fmt::format(", {} bias", name(*spec.bias));
  const auto add_storage = [&](char matrix, Storage storage, Storage usual) {
    if (storage != usual) text += fmt::format(", {} {}", matrix, name(storage));
  };
  add_storage('a', spec.a, plain.a);
  add_storage('b', spec.b, plain.b);
  add_storage('c', spec.c, plain.c);
  if (spec.seed != plain.seed) text += fmt::format(", seed {}", spec.seed);
  return text;
}

Sample::Sample(const SampleSpec& description)
    : spec(description),
      a(spec.input, spec.m, spec.k, spec.a),
      b(spec.input, spec.k, spec.n, spec.b),
      c(spec.output, spec.m, spec.n, spec.c),
      bias(spec.bias.value_or(DType::f32), 1, spec.n, spec.c) {
  a.fill(spec.values, 4 * spec.seed);
  b.fill(spec.values, 4 * spec.seed + 1);
  if (spec.beta != 0) c.fill(spec.values, 4 * spec.seed + 2);
  bias.fill(spec.values, 4 * spec.seed + 3);
}

GemmOptions Sample::options(const ConstMatrixView& bias_view) const {
  GemmOptions result{
      .arithmetic = spec.arithmetic, .split_k = spec.split_k, .alpha = spec.alpha, .beta = spec.beta};
  if (spec.bias) result.bias = first_row(bias_view);
  return result;
}

PlacedSample::PlacedSample(const Sample& sample, Device device)
    : sample_(sample),
      a_(device, sample.a.bytes()),
      b_(device, sample.b.bytes()),
      c_(device, sample.c.bytes()),
      bias_(device, sample.bias.bytes()) {}

HostMatrix PlacedSample::read_c() const {
  HostMatrix result = sample_.c;
  c_.read(result.bytes());
  return result;
}

HostMatrix PlacedSample::run(const Context& context) {
  reset_c();
  call_gemm(context);
  return read_c();
}

}  // namespace repro::support
