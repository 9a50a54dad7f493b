#include "src/cases/experts.hpp"

#include <array>

#include "repro/gemm.hpp"
#include "src/core/fail.hpp"

namespace repro::cases {
namespace {

struct PlacedExperts {
  PlacedExperts(const ExpertsSample& sample, Device device)
      : outputs(sample.outputs, device),
        rows(sample.rows, device),
        weights(sample.weights, device),
        out(sample.out, device) {}

  void call(const Context& context) const {
    combine_experts(context, outputs.view(), rows.view(), weights.view(), out.view());
  }

  PlacedMatrix outputs;
  PlacedMatrix rows;
  PlacedMatrix weights;
  PlacedMatrix out;
};

}  // namespace

std::string describe(const ExpertsSpec& spec) {
  return core::concatenate(spec.tokens, " tokens of ", spec.slots, " slots, ", spec.width, " wide, ",
                           name(spec.outputs), " by ", name(spec.weights), " to ", name(spec.out), ", ",
                           name(spec.values), " values in ", name(spec.storage), ", seed ", spec.seed);
}

Cost cost(const ExpertsSpec& spec) {
  const auto results = static_cast<double>(spec.tokens * spec.width);
  const double terms = results * static_cast<double>(spec.slots);
  return {2 * terms, terms * size_of(spec.outputs), results * size_of(spec.out)};
}

PlacedCase place(const ExpertsSpec& spec, Device device) {
  const auto owned = std::make_shared<Owned<ExpertsSample, PlacedExperts>>(spec, device);
  return {describe(spec), [=](const Context& context) { owned->placed.call(context); },
          [=] { return Outputs{owned->placed.out.read()}; }};
}

ExpertsSample::ExpertsSample(const ExpertsSpec& description)
    : spec(description),
      outputs(spec.outputs, spec.tokens * spec.slots, spec.width, spec.storage),
      rows(DType::i32, spec.tokens, spec.slots, spec.storage),
      weights(spec.weights, spec.tokens, spec.slots, spec.storage),
      out(spec.out, spec.tokens, spec.width, spec.storage) {
  outputs.fill(spec.values, 2 * spec.seed);
  weights.fill(spec.values, 2 * spec.seed + 1);
  const std::int64_t count = spec.tokens * spec.slots;
  const std::vector<std::int64_t> order = support::random_order(count, spec.seed);
  const std::array<std::int64_t, 4> outside{-1, count, INT32_MIN, INT32_MAX};
  for (std::int64_t i = 0; i < count; ++i) {
    rows.set_bits(i / spec.slots, i % spec.slots, i % 7 == 6 ? outside[i / 7 % outside.size()] : order[i]);
  }
}

HostMatrix ExpertsSample::run(const Context& context, Device device) const {
  const PlacedExperts placed(*this, device);
  placed.call(context);
  return placed.out.read();
}

std::vector<Golden<ExpertsSpec>> golden_experts() {
  using enum DType;
  using enum Storage;
  using enum Values;
  return {
      {{33, 8, 520, bf16, f32, f32}, 0x0a0fdee6426d019d},
      {{33, 8, 264, bf16, bf16, bf16, spread}, 0x1782b0f0d2ffa351},
      {{5, 6, 77, f16, f32, f16, special, misaligned_rows}, 0xd14fbec368fd278f},
      {{20, 2, 130, f32, f32, f32, tiny, columns}, 0x224ee321284b4825},
  };
}

}  // namespace repro::cases
