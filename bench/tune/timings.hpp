// Measured plans, as repro-tune's two steps exchange them: one line of JSON for each case. The format follows
// the code and has no version; measure again after changing a kernel.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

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
};

void write_timings(const std::filesystem::path& path, const std::vector<TimedCase>& cases);

// Leaves out plans that are no longer candidates, so that tiles can be removed without measuring again.
std::vector<TimedCase> read_timings(const std::filesystem::path& path);

}  // namespace repro::bench
