// What `repro-bench weights` times.
#pragma once

#include "bench/gemm/shapes.hpp"
#include "src/cases/weights/spec.hpp"

namespace repro::bench {

// As the command line gives it. What is empty takes the default.
struct WeightsChoices {
  std::vector<std::string> formats;
  std::vector<std::int64_t> batch_sizes;
  std::optional<std::int64_t> n, k;
  bool every_plan = false;
};

struct TimedWeights {
  cases::WeightsSpec spec;  // without its sizes
  std::vector<std::int64_t> batch_sizes;
};

// Each of its weights, in the shape of each of its layers.
struct WeightsSuite {
  std::string name;
  std::string title;
  std::vector<TimedWeights> weights;
  std::vector<Layer> layers;
};

// "grid": the four main formats on the layers of the GEMM grid. "other": the rest, on one of those layers. A
// CPU gets one layer, and small batches.
std::vector<WeightsSuite> weights_suites(const WeightsChoices& choices, support::Device device);

}  // namespace repro::bench
