#include "bench/benchmarks.hpp"
#include "bench/gemm/contest.hpp"
#include "bench/weights/contest.hpp"

namespace repro::bench {

void bench_weights_on_gpu(const WeightsSuite& suite, bool every_plan, const GpuSettings& settings,
                          Report& report) {
  constexpr int kBriefReplays = 3;
  const Contest gpu({settings.overlap_launches, &report});
  report.note("cublas", gpu.cublas);
  std::vector<WeightsContest::Peer> peers{{"our bf16", gpu.contenders[0].queue}};
  if (gpu.contenders.size() > 1)
    peers.insert(peers.begin(), {gpu.contenders[1].name, gpu.contenders[1].queue});
  const auto time = [&](const std::vector<WeightsContest::Entrant>& entrants, int calls, bool is_brief) {
    std::vector<GpuContender> contenders(entrants.size());
    for (std::size_t i = 0; i < entrants.size(); ++i) contenders[i] = {entrants[i].name, entrants[i].queue};
    return time_in_graphs(contenders, calls, gpu.stream.get(), is_brief ? kBriefReplays : kReplays);
  };
  bench_weights(suite, every_plan, {support::Device::cuda, gpu.context, peers, time}, report);
}

}  // namespace repro::bench
