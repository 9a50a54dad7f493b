#include "bench/cpu_bench.hpp"
#include "bench/cpu_contest.hpp"
#include "bench/reduce_workload.hpp"

namespace repro::bench {

void bench_reductions_on_cpu(const std::vector<ReduceCase>& cases, int threads, Report& report) {
  const CpuContest contest(threads, report);
  for (const ReduceCase& timed : cases) {
    const ReduceWorkload workload(timed, support::Device::cpu, 1);
    const ReduceArguments arguments = workload.arguments(0);
    // Reading the clock takes as long as a short call.
    const int calls = timed.bytes_read() < 1'000'000 ? 100 : 1;
    std::vector<CpuContender> contenders{
        {"repro", [&] { call_repro(contest.context, arguments, timed.mode); }}};
    if (contest.openblas) {
      // asum, which OpenBLAS has tuned, stands in for sum.
      ReduceArguments tuned = arguments;
      if (tuned.operation == support::Reduction::sum) tuned.operation = support::Reduction::asum;
      contenders.push_back({"OpenBLAS", contest.openblas->reduction(tuned)});
    }
    report.add(workload.row(contest.context, time_in_turns(contenders, calls)));
  }
}

}  // namespace repro::bench
