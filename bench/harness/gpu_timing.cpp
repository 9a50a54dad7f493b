#include "bench/harness/gpu_timing.hpp"

#include "src/core/cuda_backend.hpp"

namespace repro::bench {

using support::check_cuda;

// Without a GPU, the library's message says more than CUDA's, so it is asked first.
TimedGpu::TimedGpu(bool overlap_launches, Report* report, std::size_t scratch_bytes)
    : stream((Context::cuda(nullptr, {.scratch = Scratch{}}), support::make_stream())),
      scratch(support::Device::cuda, scratch_bytes),
      context(Context::cuda(stream.get(), {Scratch{scratch.data(), scratch_bytes}})) {
  core::Backend::of(context).tuning.overlap_launches = overlap_launches;
  if (report != nullptr) report->note("gpu", context.description());
  if (report != nullptr && !overlap_launches) report->note("overlap", "off");
}

void TimedGpu::forgo_wgmma() const {
  dynamic_cast<core::CudaBackend&>(core::Backend::of(context)).properties.forgoes_wgmma = true;
}

double seconds_between(const support::Event& start, const support::Event& end) {
  check_cuda(cudaEventSynchronize(end.get()));
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, start.get(), end.get()));
  return 1e-3 * milliseconds;
}

std::vector<Timing> time_in_graphs(const std::vector<GpuContender>& contenders, int calls,
                                   cudaStream_t stream, int replays) {
  std::vector<support::Graph> graphs(contenders.size());
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    graphs[i] = support::capture(stream, [&] {
      for (int call = 0; call < calls; ++call) contenders[i].queue(call);
    });
  }
  const std::size_t turns = graphs.size() * replays;
  const auto graph_of = [&](std::size_t turn) { return (turn + turn / graphs.size()) % graphs.size(); };
  std::vector<support::Event> marks(turns + 1);
  std::ranges::generate(marks, support::make_event);

  for (const support::Graph& graph : graphs) check_cuda(cudaGraphLaunch(graph.get(), stream));
  for (std::size_t turn = 0; turn <= turns; ++turn) {
    check_cuda(cudaEventRecord(marks[turn].get(), stream));
    if (turn < turns) check_cuda(cudaGraphLaunch(graphs[graph_of(turn)].get(), stream));
  }
  check_cuda(cudaStreamSynchronize(stream));

  std::vector<std::vector<double>> times(graphs.size());
  for (std::size_t turn = 0; turn < turns; ++turn) {
    times[graph_of(turn)].push_back(1e6 * seconds_between(marks[turn], marks[turn + 1]));
  }
  return median_timings(contenders, times, calls);
}

}  // namespace repro::bench
