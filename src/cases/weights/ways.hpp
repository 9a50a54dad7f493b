// The ways in which a device can compute a product with quantised weights. All must give the same bits.
#pragma once

#include <string>
#include <vector>

#include "src/core/backend.hpp"
#include "src/core/weights/call.hpp"

namespace repro::cases {

struct Way {
  std::string name;
  core::Tuning tuning;
};

// Each SIMD target of this CPU, the fastest first.
std::vector<Way> cpu_ways();

// The planner's own choice, and then each plan that takes the problem.
std::vector<Way> gpu_ways(const weights::ProductProblem& problem, const core::Gpu& gpu);

}  // namespace repro::cases
