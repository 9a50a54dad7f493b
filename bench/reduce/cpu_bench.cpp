#include "bench/benchmarks.hpp"
#include "bench/peers/cpu_contest.hpp"
#include "bench/reduce/workload.hpp"

namespace repro::bench {

void bench_reductions_on_cpu(const std::vector<ReductionCase>& cases, int threads, Report& report) {
  const CpuContest contest(threads, report);
  for (const ReductionCase& timed : cases) {
    const ReduceWorkload workload(timed, support::Device::cpu, 1);
    const ReduceArguments arguments = workload.arguments(0);
    // Reading the clock takes as long as a short call.
    const int calls = bytes_read(timed) < 1'000'000 ? 100 : 1;
    std::vector<CpuContender> contenders{{"repro", [&] { arguments.call(contest.context, {timed.mode}); }}};
    if (contest.openblas) {
      // asum, which OpenBLAS has tuned, stands in for sum.
      ReduceArguments tuned = arguments;
      if (tuned.operation == cases::Reduction::sum) tuned.operation = cases::Reduction::asum;
      contenders.push_back({"OpenBLAS", contest.openblas->reduction(tuned)});
    }
    report.add(workload.row(contest.context, time_in_turns(contenders, calls)));
  }
}

}  // namespace repro::bench
