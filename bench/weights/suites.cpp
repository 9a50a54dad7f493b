#include "bench/weights/suites.hpp"

#include <algorithm>

namespace repro::bench {
namespace {

using cases::WeightsSpec;

// GGUF's activations and results are f32, as in llama.cpp.
WeightsSpec as_served(WeightFormat format) {
  const DType type = weights::traits(format).is_gguf() ? DType::f32 : DType::bf16;
  return {.format = format, .input = type, .output = type};
}

std::vector<TimedWeights> main_weights() {
  using enum WeightFormat;
  const std::vector<std::int64_t> decoded{1, 8, 16, 32, 128, 512, 4096};
  const std::vector<std::int64_t> blocks{1, 8, 512};
  return {{as_served(int4), decoded},
          {as_served(mxfp4), decoded},
          {as_served(q4_k), blocks},
          {as_served(q8_0), blocks}};
}

std::vector<TimedWeights> other_weights() {
  using enum DType;
  using enum WeightExtra;
  using enum WeightFormat;
  std::vector<TimedWeights> all;
  for (const WeightsSpec& spec : std::initializer_list<WeightsSpec>{
           {.format = int4, .scale_type = f16, .extra = zero_points, .input = f16, .output = f16},
           {.format = int4, .group = 32, .extra = offsets, .output = bf16},
           as_served(int8),
           {.format = fp8, .scale_type = f32, .output = bf16, .rows_per_scale = 128},
           {.format = nvfp4, .extra = row_factors, .output = bf16},
           as_served(q4_0),
           as_served(q5_0),
           as_served(q5_k),
           as_served(q6_k),
           as_served(gguf_mxfp4)}) {
    all.push_back({spec, {1, 32, 512}});
  }
  return all;
}

}  // namespace

std::vector<WeightsSuite> weights_suites(const WeightsChoices& choices, support::Device device) {
  const bool on_cpu = device == support::Device::cpu;
  std::vector<WeightsSuite> suites{
      {"grid", "Quantised weights, beside bf16 weights", main_weights(), gemm_suites().front().layers},
      {"other", "The other formats", other_weights(), {{linear(4096, 14336)}}}};
  for (WeightsSuite& suite : suites) {
    if (on_cpu || choices.n || choices.k)
      suite.layers = {{linear(choices.n.value_or(4096), choices.k.value_or(4096))}};
    std::erase_if(suite.weights, [&](const TimedWeights& timed) {
      return !choices.formats.empty() && std::ranges::count(choices.formats, name(timed.spec.format)) == 0;
    });
    for (TimedWeights& timed : suite.weights) {
      if (on_cpu) timed.batch_sizes = {1, 32};
      if (!choices.batch_sizes.empty()) timed.batch_sizes = choices.batch_sizes;
    }
  }
  return suites;
}

}  // namespace repro::bench
