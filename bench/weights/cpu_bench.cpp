#include "bench/benchmarks.hpp"
#include "bench/peers/cpu_contest.hpp"
#include "bench/weights/contest.hpp"

namespace repro::bench {

void bench_weights_on_cpu(const WeightsSuite& suite, bool every_plan, int threads, Report& report) {
  const Context context = Context::cpu({.threads = threads});
  report.note("cpu", context.description());
  const auto time = [](const std::vector<WeightsContest::Entrant>& entrants, int /*calls*/,
                       bool /*is_brief*/) {
    std::vector<CpuContender> contenders(entrants.size());
    for (std::size_t i = 0; i < entrants.size(); ++i)
      contenders[i] = {entrants[i].name, std::bind_front(entrants[i].queue, 0)};
    return time_in_turns(contenders);
  };
  const WeightsContest::Peer plain{"our bf16", [&](const Call& call) { call.queue(context); }};
  bench_weights(suite, every_plan, {support::Device::cpu, context, {plain}, time}, report);
}

}  // namespace repro::bench
