#include "bench/cpu_contest.hpp"

#include <fmt/format.h>

#include <thread>

#include "bench/timing.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace repro::bench {

CpuContest::CpuContest(int threads, Report& report) : context(Context::cpu({.threads = threads})) {
  report.note("cpu", context.description());
  try {
    const SharedLibrary library("libopenblas.so.0");
    library.find<void(int)>("openblas_set_num_threads")(threads > 0 ? threads : cpu::available_cores());
    report.note("openblas", library.find<char*()>("openblas_get_config")());
    openblas = library;
  } catch (const MissingPeer& error) {
    report.note("openblas", fmt::format("not timed ({})", error.what()));
  }
}

double time_calls(const std::function<void()>& call) {
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  std::vector<double> times;
  for (double total = 0; total < 250'000; total += times.back()) times.push_back(wall_microseconds(call));
  return median(times);
}

}  // namespace repro::bench
