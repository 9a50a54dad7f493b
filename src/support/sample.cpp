#include "src/support/sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "kernels/arith/scale_factors.hpp"
#include "repro/error.hpp"
#include "src/support/scaling_names.hpp"

namespace repro::support {
namespace {

constexpr std::array kFormNames{"dense", "strided", "interleaved",     "pointers",
                                "mixed", "grouped", "grouped pointers"};

enum Role : std::uint8_t { kOfA, kOfB, kOfC };

Stack stack_of(const SampleSpec& spec, Role role) {
  using enum Stacking;
  const std::int64_t count =
      spec.products / std::array<std::int64_t, 3>{spec.repeat_a, spec.repeat_b, 1}[role];
  switch (spec.form) {
    case Form::dense: break;
    case Form::strided: return {count, consecutive};
    case Form::interleaved: return {count, interleaved};
    case Form::pointers: return {count, scattered};
    case Form::mixed: return {count, std::array{consecutive, scattered, interleaved}[role]};
    case Form::grouped:
    case Form::grouped_pointers:
      if (role == kOfB) return {spec.products, spec.form == Form::grouped ? consecutive : scattered};
  }
  return {};
}

HostMatrix factors_of(const SampleSpec& spec, Role role) {
  const std::optional<Scaling> kind = role == kOfA ? spec.scale_a : spec.scale_b;
  if (!kind) return {DType::f32, 0, 0, spec.scales};
  HostMatrix factors(DType::f32, arith::factor_rows(*kind, role == kOfA ? spec.m : spec.n),
                     arith::factor_cols(*kind, spec.k), spec.scales, 0,
                     {spec.per_product ? stack_of(spec, role).count : 1});
  factors.fill(spec.scale_values, ~(2 * spec.seed + role));
  return factors;
}

HostMatrix group_ends_of(const SampleSpec& spec) {
  const std::int64_t groups = is_grouped(spec.form) ? spec.products : 0;
  HostMatrix ends(DType::i32, 1, groups, spec.c);
  if (groups == 0) return ends;
  std::mt19937_64 engine(spec.seed);
  const std::uint64_t used_rows = spec.m - spec.m / 8;
  std::vector<std::uint64_t> cuts(groups);
  for (std::uint64_t& cut : cuts) cut = engine() % (used_rows + 1);
  std::ranges::sort(cuts);
  cuts.back() = used_rows;
  // With more than one group, every fourth is empty. The seed says which.
  for (auto group = static_cast<std::int64_t>(spec.seed % 4); group < groups && groups > 1; group += 4) {
    cuts[group] = group == 0 ? 0 : cuts[group - 1];
  }
  for (std::int64_t group = 0; group < groups; ++group) ends.set_bits(0, group, cuts[group]);
  return ends;
}

}  // namespace

SampleSpec pinned(SampleSpec spec, Arithmetic tensor_cores) {
  const bool halves = size_of(spec.input) == 2 && size_of(spec.b_type()) == 2;
  if (spec.is_fp8()) {
    spec.arithmetic = Arithmetic::hopper;
  } else if (spec.arithmetic ? spec.arithmetic <= Arithmetic::ampere : halves) {
    spec.arithmetic = tensor_cores;
  } else {
    spec.arithmetic = spec.input == DType::i8 ? Arithmetic::integer : Arithmetic::ieee;
  }
  return spec;
}

bool offers(const Context& context, const SampleSpec& spec) {
  const auto one = [](DType dtype) { return MatrixView{nullptr, dtype, 1, 1, 1, 1}; };
  try {
    gemm_scratch_size(context, one(spec.input), one(spec.b_type()), one(spec.output), {.mode = spec.mode});
  } catch (const Error& error) {
    return error.status() != Status::unsupported;
  }
  return true;
}

std::string describe(const SampleSpec& spec) {
  std::string text = fmt::format("{}x{}x{} {} to {}, {} values", spec.m, spec.n, spec.k, name(spec.input),
                                 name(spec.output), name(spec.values));
  const SampleSpec plain;
  if (spec.mode != plain.mode) text += fmt::format(", {}", name(spec.mode));
  if (spec.input_b) text += fmt::format(", b in {}", name(*spec.input_b));
  if (spec.arithmetic) text += fmt::format(", {}", name(*spec.arithmetic));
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
  for (const auto& [matrix, kind] : {std::pair{'a', spec.scale_a}, {'b', spec.scale_b}}) {
    if (kind) text += fmt::format(", {} scales for {}", name_of(*kind), matrix);
  }
  if (spec.scale_a || spec.scale_b) {
    text += fmt::format(" ({} values in {})", name(spec.scale_values), name(spec.scales));
  }
  if (spec.form != plain.form) {
    text += fmt::format(", {} products ({})", spec.products, kFormNames.at(static_cast<int>(spec.form)));
  }
  if (spec.repeat_a != 1 || spec.repeat_b != 1) {
    text += fmt::format(", a serves {} and b {}", spec.repeat_a, spec.repeat_b);
  }
  if (!spec.per_product) text += ", shared bias and scales";
  if (spec.seed != plain.seed) text += fmt::format(", seed {}", spec.seed);
  return text;
}

Sample::Sample(const SampleSpec& description)
    : spec(description),
      a(spec.input, spec.m, spec.k, spec.a, 0, stack_of(spec, kOfA)),
      b(spec.b_type(), spec.k, spec.n, spec.b, 0, stack_of(spec, kOfB)),
      c(spec.output, spec.m, spec.n, spec.c, 0, stack_of(spec, kOfC)),
      bias(spec.bias.value_or(DType::f32), spec.per_product ? spec.products : 1, spec.n, spec.c),
      scale_a(factors_of(spec, kOfA)),
      scale_b(factors_of(spec, kOfB)),
      group_ends(group_ends_of(spec)) {
  a.fill(spec.values, 4 * spec.seed);
  b.fill(spec.values, 4 * spec.seed + 1);
  if (spec.beta != 0) c.fill(spec.values, 4 * spec.seed + 2);
  bias.fill(spec.values, 4 * spec.seed + 3);
}

PlacedSample::PlacedSample(const Sample& sample, Device device)
    : sample_(sample),
      a_(sample.a, device),
      b_(sample.b, device),
      c_(sample.c, device),
      bias_(sample.bias, device),
      scale_a_(sample.scale_a, device),
      scale_b_(sample.scale_b, device),
      group_ends_(sample.group_ends, device) {}

std::optional<ConstVectorView> PlacedSample::group_ends() const {
  if (!is_grouped(sample_.spec.form)) return std::nullopt;
  return first_row(group_ends_.view());
}

GemmOptions PlacedSample::options() const {
  const SampleSpec& spec = sample_.spec;
  GemmOptions result{.mode = spec.mode,
                     .arithmetic = spec.arithmetic,
                     .split_k = spec.split_k,
                     .alpha = spec.alpha,
                     .beta = spec.beta};
  if (spec.bias) {
    result.bias = first_row(bias_.view());
    result.bias_batch_stride = bias_.view().rows > 1 ? bias_.view().row_stride : 0;
  }
  if (spec.scale_a) result.scale_a = Scale{*spec.scale_a, scale_a_.view(), sample_.scale_a.batch_stride()};
  if (spec.scale_b) result.scale_b = Scale{*spec.scale_b, scale_b_.view(), sample_.scale_b.batch_stride()};
  return result;
}

ScratchSize PlacedSample::scratch_size(const Context& context) const {
  return with_arguments(
      [&](const auto&... views) { return gemm_scratch_size(context, views..., options()); });
}

void PlacedSample::call_gemm(const Context& context, const GemmOptions& chosen) const {
  with_arguments([&](const auto&... views) { gemm(context, views..., chosen); });
}

HostMatrix PlacedSample::run(const Context& context) {
  reset_c();
  call_gemm(context);
  return read_c();
}

}  // namespace repro::support
