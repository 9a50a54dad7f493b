// repro-tune's two steps: a sweep times plans, and a fit moves the cost model towards those times.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "bench/gemm/shapes.hpp"
#include "src/core/gemm/plan/cost_model.hpp"
#include "src/core/gemm/plan/plan.hpp"

namespace repro::bench {

struct TimedPlan {
  cuda::GemmPlan plan;
  double ns;
};

struct TimedCase {
  std::string name;
  core::Gpu gpu;
  core::GemmShape shape;
  std::vector<TimedPlan> plans;

  [[nodiscard]] const TimedPlan& fastest() const {
    return *std::ranges::min_element(plans, {}, &TimedPlan::ns);
  }
};

// Times as many of each case's candidate plans as fit in `seconds_per_case`, favouring those that look fast.
std::vector<TimedCase> sweep_plans(const std::vector<Layer>& layers, double seconds_per_case, bool portable);

// One line of JSON for each case. The format follows the code and has no version; measure again after
// changing a kernel.
void write_timings(const std::filesystem::path& path, const std::vector<TimedCase>& cases);

// Leaves out plans that are no longer candidates, so that tiles can be removed without measuring again.
std::vector<TimedCase> read_timings(const std::filesystem::path& path);

// Improves the library's coefficients by gradient descent. If `only` names some, the others stay.
core::Costs fit_costs(const std::vector<TimedCase>& cases, int steps, const std::vector<std::string>& only);

// How much slower than the fastest measured plan the chosen one is: on average, and in the worst cases.
void print_regrets(const std::vector<TimedCase>& cases, const core::Costs& costs, std::size_t worst_shown);

// The lines of src/core/gemm/plan/cost_terms.inc.
std::string format_costs(const core::Costs& costs);

}  // namespace repro::bench
