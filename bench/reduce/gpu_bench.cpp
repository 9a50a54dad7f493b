#include <algorithm>

#include "bench/harness/gpu_timing.hpp"
#include "bench/peers/reduce_peers.hpp"
#include "bench/peers/shared_library.hpp"
#include "bench/reduce/bench.hpp"

namespace repro::bench {
namespace {

void time_case(const ReductionCase& timed, const std::vector<ReducePeer>& contenders, const Context& context,
               cudaStream_t stream, Report& report) {
  // As for GEMM's weights, the inputs rotate through 400 MB where 64 copies reach that.
  const auto copies = static_cast<int>(std::clamp<std::int64_t>(400'000'000 / bytes_read(timed), 1, 64));
  const int calls = std::max(copies, 4);
  const ReduceWorkload workload(timed, support::Device::cuda, copies);
  std::vector<support::Graph> graphs;
  std::vector<Timing> timings;
  for (const ReducePeer& contender : contenders) {
    if (!contender.call(workload.arguments(0))) continue;  // A peer may load its kernel now.
    graphs.push_back(support::capture(stream, [&] {
      for (int call = 0; call < calls; ++call) contender.call(workload.arguments(call % copies));
    }));
    timings.push_back({contender.name, 0});
  }
  const std::vector<double> medians = median_microseconds(graphs, stream, 9);
  for (std::size_t i = 0; i < timings.size(); ++i) timings[i].microseconds = medians[i] / calls;
  report.add(workload.row(context, timings));
}

}  // namespace

void bench_reductions_on_gpu(const std::vector<ReductionCase>& cases, const GpuSettings& settings,
                             Report& report) {
  const support::Stream stream = first_stream();
  const Context context = timed_context(stream.get(), settings, report);

  Mode mode = Mode::ordered;
  const auto ours = [&](const ReduceArguments& arguments) {
    arguments.call(context, {mode});
    return true;
  };
  std::vector<ReducePeer> contenders{{"repro", ours}, cub_peer(stream.get())};
  try {
    const CublasReducePeer cublas = load_cublas_reductions(stream.get());
    report.note("cublas", cublas.version);
    contenders.push_back(cublas.peer);
  } catch (const MissingPeer& error) {
    report.note("cublas", error.note());
  }
  for (const ReductionCase& timed : cases) {
    mode = timed.mode;
    time_case(timed, contenders, context, stream.get(), report);
  }
}

}  // namespace repro::bench
