#include "tests/support/gemm_testing.hpp"

#include "src/core/gpu.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "reference/exact_mpfr.hpp"
#include "reference/ordered_model.hpp"

namespace repro::tests {

SampleSpec Pairing::in(SampleSpec spec) const {
  spec.input = a;
  if (b != a) spec.input_b = b;
  spec.arithmetic = arithmetic;
  spec.output = a == DType::f64 ? DType::f64 : DType::f32;
  return spec;
}

std::vector<DType> Pairing::outputs() const {
  if (a == DType::f64) return {DType::f64};
  if (a == DType::i8) return {DType::f16, DType::bf16, DType::f32, DType::i32};
  if (a == b && size_of(a) == 2) return {a, DType::f32};
  return {DType::f16, DType::bf16, DType::f32};
}

std::vector<std::optional<DType>> Pairing::biases(DType output) const {
  if (output == DType::i32) return {std::nullopt};
  const std::set<std::optional<DType>> types{std::nullopt, a, b, output, in({}).output};
  return {types.begin(), types.end()};
}

std::vector<std::optional<Scaling>> Pairing::scalings() const {
  using enum Scaling;
  if (size_of(a) > 1) return {std::nullopt};
  if (a == DType::i8) return {std::nullopt, tensor, row};
  return {std::nullopt, tensor, row, block_1x128, block_128x128};
}

std::vector<Pairing> all_pairings(Arithmetic tensor_cores) {
  using enum DType;
  constexpr Arithmetic kIeee = Arithmetic::ieee;
  std::vector<Pairing> pairings{{bf16, bf16}, {f16, f16},          {f32, f32, tensor_cores},
                                {i8, i8},     {f64, f64},          {f32, f32},
                                {f32, bf16},  {f32, f16},          {bf16, f32},
                                {f16, f32},   {bf16, bf16, kIeee}, {f16, f16, kIeee}};
  if (tensor_cores == Arithmetic::hopper) {
    pairings.insert(pairings.end(), {{e4m3, e4m3}, {e5m2, e5m2}, {e4m3, e5m2}, {e5m2, e4m3}});
  }
  const Arithmetic widening = core::widening_for(tensor_cores);
  pairings.insert(
      pairings.end(),
      {{e4m3, e4m3, widening}, {e5m2, e5m2, widening}, {e4m3, e5m2, widening}, {e5m2, e4m3, widening}});
  return pairings;
}

// Each product is a call of its own, so the model knows nothing of batches.
HostMatrix model_result(const Sample& sample, Arithmetic tensor_cores) {
  const SampleSpec spec = pinned(sample.spec, tensor_cores);
  const bool grouped = is_grouped(spec.form);
  HostMatrix c = sample.c;
  std::int64_t first_row = 0;
  for (std::int64_t product = 0; product < spec.products; ++product) {
    const std::int64_t of_a = grouped ? 0 : product / spec.repeat_a;
    const std::int64_t of_b = product / spec.repeat_b;
    const auto own = [&](std::int64_t index) { return spec.per_product ? index : 0; };
    GemmOptions options{Mode::ordered, spec.arithmetic, spec.split_k, spec.alpha, spec.beta};
    if (spec.bias) {
      ConstMatrixView bias = sample.bias.view();
      bias.data =
          static_cast<const std::byte*>(bias.data) + own(product) * bias.row_stride * size_of(bias.dtype);
      options.bias = support::first_row(bias);
    }
    if (spec.scale_a) options.scale_a = Scale{*spec.scale_a, sample.scale_a.view(own(of_a))};
    if (spec.scale_b) options.scale_b = Scale{*spec.scale_b, sample.scale_b.view(own(of_b))};
    MatrixView rows = c.view(grouped ? 0 : product);
    if (grouped) {
      rows.rows = std::clamp<std::int64_t>(static_cast<std::int32_t>(sample.group_ends.bits(0, product)),
                                           first_row, spec.m);
    }
    const bool by_mpfr = spec.mode == Mode::exact && spec.output != DType::i32;
    (by_mpfr ? reference::exact_gemm : reference::ordered_gemm)(sample.a.view(of_a), sample.b.view(of_b),
                                                                rows, options, first_row);
    if (grouped) first_row = rows.rows;
  }
  return c;
}

HostMatrix model_result(const ExpertsSample& sample) {
  HostMatrix out = sample.out;
  reference::combine_experts(sample.outputs.view(), sample.rows.view(), sample.weights.view(), out.view());
  return out;
}

HostMatrix cpu_result(const Sample& sample, Arithmetic tensor_cores) {
  static const Context cpu = Context::cpu();
  const PlacedSample placed(sample, Device::cpu);
  GemmOptions options = placed.options();
  options.arithmetic = pinned(sample.spec, tensor_cores).arithmetic;
  placed.call_gemm(cpu, options);
  return placed.read_c();
}

SampleSpec random_spec(std::uint64_t seed, std::int64_t max_size, Arithmetic tensor_cores, Mode mode) {
  std::mt19937_64 engine(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(engine() % limit); };
  const auto pick = [&](const auto& choices) { return choices[below(std::ssize(choices))]; };
  const auto size = [&](std::int64_t limit) {
    return 1 + below(std::max<std::int64_t>(limit >> below(5), 1));
  };
  // Aligned storage comes more often, since the fast kernel needs it in both operands.
  const auto storage = [&] { return below(3) == 0 ? pick(kAllStorages) : kAllStorages[below(2)]; };

  // Many pairings are ieee, so the first five, which have a kind of chain each, come more often.
  const std::vector<Pairing> pairings = all_pairings(tensor_cores);
  const Pairing pairing = below(3) == 0 ? pairings[below(5)] : pick(pairings);
  SampleSpec spec = pairing.in({.m = size(max_size),
                                .n = size(max_size),
                                .k = size(4 * max_size),
                                .values = pick(kAllValues),
                                .split_k = below(2) == 0 ? 1 : std::int64_t{1} << below(8),
                                .a = storage(),
                                .b = storage(),
                                .c = storage(),
                                .seed = seed});
  // The usual `normal` has too few bits to make an f32 chain round.
  if (spec.values == Values::normal) spec.values = Values::fine_normal;
  spec.output = pick(pairing.outputs());
  if (spec.output != DType::i32) {
    spec.alpha = pick(std::array{1.0, 1.0, -0.3, 0x1p-20});
    spec.beta = pick(std::array{0.0, 0.0, 1.0, -1.7});
    if (below(3) != 0) spec.bias = pick(pairing.biases(spec.output));
    spec.scale_a = pick(pairing.scalings());
    spec.scale_b = pick(pairing.scalings());
    spec.scales =
        below(2) == 0 ? pick(kAllStorages) : pick(std::array{Storage::packed_rows, Storage::packed_columns});
    if (below(4) == 0) spec.scale_values = pick(kAllValues);
  }
  if (mode == Mode::exact) {
    spec.mode = mode;
    spec.scale_a = spec.scale_b = std::nullopt;
    if (below(2) == 0) spec.values = pick(kFiniteValues);
    if (spec.output != DType::i32 && below(2) == 0) spec.output = pick(kExactOutputs);
    if (spec.bias && below(2) == 0) spec.bias = pick(kExactOutputs);
  }
  if (below(2) == 0) return spec;

  spec.form = kAllForms[1 + below(kAllForms.size() - 1)];
  spec.per_product = below(4) != 0;
  if (is_grouped(spec.form)) {
    spec.products = size(16);
    return spec;
  }
  spec.products = pick(std::array{1, 2, 3, 4, 6});
  spec.m = (spec.m + 1) / 2;
  for (std::int64_t* repeat : {&spec.repeat_a, &spec.repeat_b}) {
    if (below(3) == 0) *repeat = std::gcd(spec.products, pick(std::array{2, 3, 12}));
  }
  return spec;
}

std::vector<Pairing> GemmTest::pairings() const {
  std::vector<Pairing> offered = all_pairings(arithmetic());
  std::erase_if(offered, [&](const Pairing& pairing) { return !offers(pairing.in({})); });
  return offered;
}

void GemmTest::expect_models_bits(const Sample& sample) const {
  EXPECT_TRUE(same_bits(run(sample), model_result(sample, arithmetic()))) << describe(sample.spec);
}

}  // namespace repro::tests
