#include <algorithm>

#include "bench/benchmarks.hpp"
#include "bench/harness/gpu_timing.hpp"
#include "bench/peers/reduce_peers.hpp"

namespace repro::bench {

void bench_reductions_on_gpu(const std::vector<ReductionCase>& cases, const GpuSettings& settings,
                             Report& report) {
  const TimedGpu gpu(settings.overlap_launches, &report);
  std::vector peers{cub_peer(gpu.stream.get())};
  std::optional<ReducePeer> cublas;
  report.note("cublas", load_cublas_reductions(cublas, gpu.stream.get()));
  if (cublas) peers.push_back(*cublas);

  for (const ReductionCase& timed : cases) {
    // As for GEMM's weights, the inputs rotate through 400 MB where 64 copies reach that.
    const auto copies = static_cast<int>(std::clamp<std::int64_t>(400'000'000 / bytes_read(timed), 1, 64));
    const ReduceWorkload workload(timed, support::Device::cuda, copies);
    const auto ours = [&](int call) { workload.arguments(call % copies).call(gpu.context, {timed.mode}); };
    ours(0);  // Each contender may load its kernel in its first call.
    std::vector<GpuContender> contenders{{"repro", ours}};
    for (const ReducePeer& peer : peers) {
      if (!peer.call(workload.arguments(0))) continue;
      contenders.push_back({peer.name, [&](int call) { peer.call(workload.arguments(call % copies)); }});
    }
    report.add(workload.row(gpu.context, time_in_graphs(contenders, std::max(copies, 4), gpu.stream.get())));
  }
}

}  // namespace repro::bench
