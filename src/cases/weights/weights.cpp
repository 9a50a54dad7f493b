#include "src/cases/weights/weights.hpp"

#include "src/cases/embeddings.hpp"
#include "src/cases/gemm.hpp"
#include "src/core/fail.hpp"

namespace repro::cases {
namespace {

std::int64_t rows_written(const WeightsSpec& spec) {
  return spec.use == WeightsUse::decode ? spec.matrices * spec.n : spec.m;
}

std::string describe_checkpoint(const WeightsSpec& spec) {
  constexpr std::array kExtras{"", " and zero points", " and offsets", " and row factors",
                               " and row divisors"};
  constexpr std::array kOrders{"along rows", "along columns", "in AWQ's order", "one each"};
  const CodeStyle& style = spec.codes;
  std::string text = core::concatenate(name(spec.format), " ", spec.matrices, "x", spec.n, "x", spec.k, " (");
  if (spec.chooses_scales())
    text += core::concatenate("group ", spec.group, ", ", name(spec.scale_type), " ");
  if (spec.scale_values != WeightsSpec().scale_values)
    text += core::concatenate(name(spec.scale_values), " ");
  if (spec.scale_halvings != 0) text += core::concatenate("2^", -spec.scale_halvings, " times the usual ");
  text += core::concatenate("scales", kExtras.at(static_cast<std::size_t>(spec.extra)));
  if (style.zero_points_less_one && spec.extra == WeightExtra::zero_points) text += " less one";
  if (spec.rows_per_scale != 1) text += core::concatenate(" for ", spec.rows_per_scale, " rows");
  return text + core::concatenate(", ", style.is_signed ? "signed " : "", name(style.element), " ",
                                  kOrders.at(static_cast<std::size_t>(style.order)), ", in ",
                                  name(style.storage), ")");
}

}  // namespace

std::string describe(const WeightsSpec& spec) {
  constexpr std::array kUses{"product with ", "grouped product with ", "decoding ", "gathering "};
  std::string text = kUses.at(static_cast<std::size_t>(spec.use)) + describe_checkpoint(spec);
  if (spec.use != WeightsUse::decode) text += core::concatenate(", M = ", spec.m);
  if (spec.multiplies())
    text += core::concatenate(", ", name(spec.values), " ", name(spec.input), " in ", name(spec.a));
  text += core::concatenate(", to ", name(spec.output), " in ", name(spec.c));
  if (spec.arithmetic) text += core::concatenate(", ", name(*spec.arithmetic));
  if (spec.split_k != 1) text += core::concatenate(", split_k ", spec.split_k);
  if (spec.alpha != 1 || spec.beta != 0)
    text += core::concatenate(", alpha ", spec.alpha, ", beta ", spec.beta);
  if (spec.bias) text += core::concatenate(", ", name(*spec.bias), " bias");
  return text + core::concatenate(", seed ", spec.seed);
}

Cost cost(const WeightsSpec& spec) {
  const auto packed = static_cast<double>(packed_size(layout_of(spec)));
  const auto rows = static_cast<double>(rows_written(spec));
  const auto n = static_cast<double>(spec.n);
  const auto k = static_cast<double>(spec.k);
  if (spec.multiplies())
    return {2 * rows * n * k, packed + rows * k * size_of(spec.input), rows * n * size_of(spec.output)};
  return {rows * k, packed * rows / (n * static_cast<double>(spec.matrices)),
          rows * k * size_of(spec.output)};
}

PlacedCase place(const WeightsSpec& spec, Device device) {
  const auto owned = std::make_shared<Owned<WeightsSample, PlacedWeights>>(spec, device);
  const auto run = [=](const Context& context) {
    owned->placed.pack(context);
    owned->placed.call(context);
  };
  return {describe(spec), run, [=] { return Outputs{owned->placed.out.read()}; }};
}

WeightsSample::WeightsSample(const WeightsSpec& description)
    : spec(description),
      checkpoint(spec),
      a(spec.input, spec.multiplies() ? spec.m : 0, spec.k, spec.a),
      out(spec.output, rows_written(spec), spec.multiplies() ? spec.n : spec.k, spec.c),
      bias(spec.bias.value_or(DType::f32), spec.matrices, spec.n, spec.c),
      indices(spec.use == WeightsUse::gather
                  ? gather_indices(spec.index_type, spec.m, spec.matrices * spec.n, spec.c, spec.seed)
                  : uneven_group_ends(spec.m, spec.matrices, spec.c, spec.seed)) {
  a.fill(spec.values, 8 * spec.seed + 3);
  if (spec.beta != 0) out.fill(spec.values, 8 * spec.seed + 4);
  if (spec.bias) bias.fill(spec.values, 8 * spec.seed + 5);
}

PlacedWeights::PlacedWeights(const WeightsSample& sample, Device device)
    : checkpoint(sample.checkpoint, device),
      a(sample.a, device),
      out(sample.out, device),
      bias(sample.bias, device),
      indices(sample.indices, device),
      spec_(sample.spec),
      packed_(device, packed_size(layout_of(spec_))) {}

GemmOptions PlacedWeights::options() const {
  GemmOptions result{Mode::ordered, spec_.arithmetic, spec_.split_k, spec_.alpha, spec_.beta};
  if (spec_.bias) {
    result.bias = support::first_row(bias.view());
    result.bias_batch_stride = spec_.matrices > 1 ? bias.view().row_stride : 0;
  }
  return result;
}

void PlacedWeights::call(const Context& context) const {
  switch (spec_.use) {
    case WeightsUse::product: return gemm(context, a.view(), packed(), out.view(), options());
    case WeightsUse::grouped:
      return gemm(context, a.view(), packed(), out.view(), support::first_row(indices.view()), options());
    case WeightsUse::decode: return decode_weights(context, packed(), out.view());
    case WeightsUse::gather:
      return gather_rows(context, packed(), as_index_view(indices), out.view(), {.zero_outside = true});
  }
}

HostMatrix PlacedWeights::run(const Context& context) {
  out.reset();
  pack(context);
  call(context);
  return out.read();
}

}  // namespace repro::cases
