#pragma once

#include "bench/power/plan.hpp"
#include "bench/power/report/results.hpp"

namespace repro::bench::power {

// Of the source that was built: "unknown" without git, and "-dirty" at the end if it had changes.
extern const char* const kCommit;

// Makes the plan's measurements, with a line on standard error before each. `cpu` races a GPU.
Results run_study(const Plan& plan, const Rig& rig, const Context& cpu);

}  // namespace repro::bench::power
