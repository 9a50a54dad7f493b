#include <numbers>

#include "src/cases/attention.hpp"

namespace repro::cases {
namespace {

// Every point of the grid of exponents down to 2^-128, or for f16 to 2^-32, where its weights are long zero.
AttentionSpec weight_grid(DType input) {
  return {.sequences = {{input == DType::f16 ? 1024 : 4096, 2}},
          .group = 32,
          .key_width = 8,
          .input = input,
          .logsumexp = false,
          .scale = std::numbers::ln2,
          .oddity = Oddity::weight_grid};
}

// Each arithmetic takes them all, with what it does not offer left out.
std::vector<AttentionSpec> common_attention_specs() {
  using enum DType;
  using enum KeyLayout;
  return {
      {.sequences = {{150, 150}}, .key_width = 32, .causal = true},
      {.sequences = {{20, 1100}}, .key_width = 16, .input = f16, .scale = 1, .summed = Values::spread},
      {.sequences = {{1, 5300}, {1, 700}}, .group = 2, .key_width = 32, .key_layout = paged, .causal = true},
      {.sequences = {{1, 600}, {18, 70}, {0, 9}, {2, 0}},
       .key_width = 192,
       .value_width = 128,
       .key_type = e4m3,
       .narrow_outputs = true,
       .key_layout = paged,
       .page_size = 3,
       .causal = true,
       .key_scale = 0.7,
       .value_scale = 1.3},
      {.sequences = {{20, 300}},
       .key_heads = 2,
       .key_width = 24,
       .causal = true,
       .window = 200,
       .dropped_keys = 3900,
       .soft_cap = 3,
       .alibi = true,
       .sinks = true},
      {.sequences = {{40, 200}, {40, 90}},
       .key_width = 16,
       .input = f16,
       .mask = MaskPattern::left_padding,
       .causal_mask = true,
       .hiding = Hiding::lowest},
      {.sequences = {{20, 700}},
       .group = 2,
       .key_width = 5,
       .value_width = 11,
       .mask = MaskPattern::holes,
       .random_bias = true,
       .axes = ScoreAxes::all,
       .oddity = Oddity::nan_in_masked_keys},
      {.sequences = {{20, 200}}, .key_width = 16, .scale = 1e6, .oddity = Oddity::infinite_scores},
  };
}

std::vector<AttentionSpec> backward_attention_specs() {
  constexpr auto kBackward = AttentionPass::backward;
  return {
      {.pass = kBackward, .sequences = {{70, 140}}, .group = 2, .key_width = 16, .causal = true},
      {.pass = kBackward,
       .sequences = {{50, 50}, {9, 30}},
       .key_width = 40,
       .input = DType::f16,
       .key_layout = KeyLayout::packed,
       .soft_cap = 3,
       .alibi = true,
       .sinks = true,
       .dropout = true,
       .value_scale = 4.0 / 3,
       .mask = MaskPattern::packing,
       .random_bias = true},
  };
}

std::vector<AttentionSpec> attention_specs(Arithmetic arithmetic) {
  std::vector<AttentionSpec> specs = common_attention_specs();
  if (arithmetic == Arithmetic::integer) {
    specs[0].input = DType::f32;
    specs[0].key_type = DType::f16;
    specs.back().oddity = Oddity::none;
    specs.back().scale = 3e5;
    for (AttentionSpec& spec : specs) spec.pass = AttentionPass::any_order;
    return specs;
  }
  const std::size_t first_backward = specs.size();
  for (const AttentionSpec& spec : backward_attention_specs()) specs.push_back(spec);
  if (arithmetic == Arithmetic::ieee) {
    specs[0].input = specs[2].input = specs[first_backward].input = DType::f32;
    specs[4].input = specs[first_backward + 1].input = DType::f64;
  } else {
    specs.insert(specs.end(), {weight_grid(DType::bf16), weight_grid(DType::f16)});
  }
  for (AttentionSpec& spec : specs) spec.arithmetic = arithmetic;
  return specs;
}

// In the order of the specs.
std::vector<std::uint64_t> attention_fingerprints(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::hopper:
      return {0x7bfc6a77bda424fa, 0x0bc7b61e45a070c5, 0x4642085a5378848e, 0x8e767b46e4ef4358,
              0x981a895de17c1e84, 0x81128c41787bd1fe, 0x82da90ced64c99bb, 0x772febf2c2599c48,
              0xfccc7270e5dc5807, 0x4003e8f77518ec4a, 0x1b96dc26d5efbcf0, 0x75441f0c2e5f8dd7};
    case Arithmetic::ampere:
      return {0x216363130a7fe300, 0xf40db4f06e611ca0, 0xfd77f1ecb7852aa6, 0x8e767b46e4ef4358,
              0x41a917d6836e2197, 0x0fae964154f6655a, 0x5b98105e276c46a6, 0x772febf2c2599c48,
              0xcafcc94f04a71d69, 0x0e82ce2cd565d3f8, 0x1b96dc26d5efbcf0, 0x75441f0c2e5f8dd7};
    case Arithmetic::ieee:
      return {0x13a77e871c445db7, 0x92e248c96bdb715d, 0x08b4c257c645a390, 0x42df5200c7d8ec3d,
              0x37aba38d86c1f01d, 0x87ce433eb3775be7, 0x35cc0114834d1eb8, 0xd920cb45c7235dbd,
              0x5251b9ad4424c899, 0xebcd42c853542c63};
    default:
      return {0xd764c25b518e23af, 0x2612ecc058afd120, 0x80028cf14ec566e1, 0xfc441e25ab6c42dd,
              0x1305de2d2ff0a695, 0x9d0fa8887ae1faa9, 0x36e17b8a6a444e3f, 0xad63a855353ca8f8};
  }
}

}  // namespace

std::vector<Golden<AttentionSpec>> golden_attention(Arithmetic arithmetic) {
  const std::vector<std::uint64_t> fingerprints = attention_fingerprints(arithmetic);
  std::vector<Golden<AttentionSpec>> results;
  for (const AttentionSpec& spec : attention_specs(arithmetic)) {
    results.push_back({spec, fingerprints.at(results.size())});
  }
  return results;
}

}  // namespace repro::cases
