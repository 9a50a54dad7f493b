// What the CPU benchmarks share.
#pragma once

#include <functional>
#include <optional>

#include "bench/report.hpp"
#include "bench/shared_library.hpp"
#include "repro/context.hpp"

namespace repro::bench {

inline constexpr int kCblasRowMajor = 101;
inline constexpr int kCblasAsStored = 111;
inline constexpr int kCblasTransposed = 112;

// Our context and OpenBLAS, if it is installed, with as many threads each. The report gets a note on both.
struct CpuContest {
  CpuContest(int threads, Report& report);

  Context context;
  std::optional<SharedLibrary> openblas;
};

// The median microseconds of calls over a quarter of a second, after a pause in which the other contender's
// threads go to sleep.
double time_calls(const std::function<void()>& call);

}  // namespace repro::bench
