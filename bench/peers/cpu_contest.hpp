// What the CPU benchmarks share.
#pragma once

#include <functional>
#include <optional>

#include "bench/harness/report.hpp"
#include "bench/peers/openblas.hpp"
#include "repro/context.hpp"

namespace repro::bench {

// Our context and OpenBLAS, if it is installed, with as many threads each. The report gets a note on both.
struct CpuContest {
  CpuContest(int threads, Report& report);

  Context context;
  std::optional<OpenBlas> openblas;
};

struct CpuContender {
  std::string name;
  std::function<void()> call;
};

// Each one's median time over three turns of a tenth of a second. `calls` are timed together.
std::vector<Timing> time_in_turns(const std::vector<CpuContender>& contenders, int calls = 1);

}  // namespace repro::bench
