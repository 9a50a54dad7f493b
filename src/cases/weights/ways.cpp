#include "src/cases/weights/ways.hpp"

#include "src/core/weights/plan.hpp"

namespace repro::cases {

std::vector<Way> cpu_ways() {
  std::vector<Way> ways;
  for (const cpu::Target target : cpu::supported_targets())
    ways.push_back({std::string(name(target)), {.cpu_target = target}});
  return ways;
}

std::vector<Way> gpu_ways(const weights::ProductProblem& problem, const core::Gpu& gpu) {
  std::vector<Way> ways{{"chosen: " + core::describe(core::choose_plan(problem, gpu)), {}}};
  for (const cuda::WeightsPlan& plan : core::candidate_plans(problem, gpu))
    ways.push_back({core::describe(plan), {.plan = plan}});
  return ways;
}

}  // namespace repro::cases
