#include "bench/harness/gpu_timing.hpp"

#include "bench/harness/timing.hpp"
#include "repro/context.hpp"
#include "src/core/backend.hpp"

namespace repro::bench {

using support::check_cuda;

support::Stream first_stream() {
  Context::cuda(nullptr, {.scratch = Scratch{}});
  return support::make_stream();
}

Context timed_context(cudaStream_t stream, const GpuSettings& settings, Report& report) {
  Context context = Context::cuda(stream);
  core::Backend::of(context).tuning.overlap_launches = settings.overlap_launches;
  report.note("gpu", context.description());
  return context;
}

std::vector<double> median_microseconds(const std::vector<support::Graph>& graphs, cudaStream_t stream,
                                        int replays) {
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
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, marks[turn].get(), marks[turn + 1].get()));
    times[graph_of(turn)].push_back(1e3 * milliseconds);
  }
  std::vector<double> medians(graphs.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

}  // namespace repro::bench
