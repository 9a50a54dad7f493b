// Rotary embeddings. Their powers and logarithms are repro's, since those of C libraries differ.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

float on_the_host(const auto& compute) {
  static const Context cpu = Context::cpu({.threads = 1});
  float result = 0;
  compute(cpu, TensorView{&result});
  return result;
}

float logarithm(float x) {
  return on_the_host([&](const Context& cpu, const TensorView& out) { unary(cpu, Unary::log, {&x}, out); });
}

float power(float base, float exponent) {
  return on_the_host([&](const Context& cpu, const TensorView& out) {
    binary(cpu, Binary::pow, ConstTensorView{&base}, exponent, out);
  });
}

struct Rotation {
  static constexpr int kNeighbours = 0;
  static constexpr int kHalves = 2;

  // The pair that turns this often in the context that the model was trained for.
  [[nodiscard]] float pair_turning(float turns) const {
    const float wavelengths = static_cast<float>(trained_context) / (turns * 2 * std::numbers::pi_v<float>);
    return static_cast<float>(width) * logarithm(wavelengths) / (2 * logarithm(base));
  }

  // YaRN leaves the fastest pairs unscaled, and blends into the scaled ones.
  [[nodiscard]] float unscaled_share(int pair) const {
    if (yarn_factor == 0) return 0;
    const float fast = pair_turning(fast_turns);
    const float slow = pair_turning(slow_turns);
    const float first = std::max(keeps_fractions != 0 ? fast : std::floor(fast), 0.0F);
    const float last = std::min(keeps_fractions != 0 ? slow : std::ceil(slow), static_cast<float>(width - 1));
    const float blended = (static_cast<float>(pair) - first) / std::max(last - first, 0.001F);
    return (1 - std::clamp(blended, 0.0F, 1.0F)) * yarn_factor;
  }

  [[nodiscard]] std::vector<float> frequencies() const {
    std::vector<float> all(width / 2);
    for (int pair = 0; pair < width / 2; ++pair) {
      const float share = unscaled_share(pair);
      all[pair] = power(base, static_cast<float>(-2 * pair) / static_cast<float>(width)) *
                  (frequency_scale * (1 - share) + share);
    }
    return all;
  }

  [[nodiscard]] float magnitude() const {
    if (yarn_factor == 0) return scale;
    // llama.cpp multiplies the scale by a number and by its reciprocal, so the last bit goes by its build.
    const float steady_scale = std::ldexp(std::round(std::ldexp(scale, 16)), -16);
    return steady_scale * (1 + 0.1F * logarithm(1 / frequency_scale));
  }

  // A node's parameters, in their order.
  std::int32_t unused, width, mode, keeps_fractions, trained_context;
  float base, frequency_scale, yarn_factor, scale, fast_turns, slow_turns;
  std::array<std::int32_t, 4> sections;
  std::int32_t first_element;
};

}  // namespace

void run_rope(Worker& worker, const Tensor& node) {
  const auto rotation = std::bit_cast<Rotation>(node.parameters);
  if (rotation.mode != Rotation::kNeighbours && rotation.mode != Rotation::kHalves)
    decline("the plug-in lacks positions of several dimensions");
  if (rotation.first_element != 0) decline("the plug-in turns only the start of a head");
  const std::int64_t pairs = rotation.width / 2;
  ConstVectorView frequencies =
      vector_view(worker.table_for(node, [&] { return rotation.frequencies(); }), pairs);
  if (node.sources[2] != nullptr) {
    VectorView divisors = as_vector(*node.sources[2]);
    divisors.size = pairs;
    const VectorView divided = as_vector(worker.borrow(Type::f32, {pairs, 1, 1, 1}));
    binary(worker.context(), Binary::divide, tensor_view(frequencies), tensor_view(divisors),
           tensor_view(divided));
    frequencies = divided;
  }
  rope(worker.context(), as_tensor(*node.sources[0]), as_indices(*node.sources[1]), frequencies,
       as_tensor(node),
       {.pairing = rotation.mode == Rotation::kHalves ? Pairing::halves : Pairing::neighbours,
        .scale = rotation.magnitude()});
}

}  // namespace repro::ggml
