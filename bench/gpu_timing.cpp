#include "bench/gpu_timing.hpp"

#include "bench/timing.hpp"
#include "repro/context.hpp"

namespace repro::bench {

using support::check_cuda;

support::Stream first_stream() {
  Context::cuda(nullptr, {.scratch = Scratch{}});
  return support::make_stream();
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

std::vector<Timing> time_beside_copy(const std::function<void()>& ours, const support::Buffer& memory,
                                     cudaStream_t stream) {
  constexpr int kCalls = 8;
  const std::size_t half = memory.size() / 2;
  const auto copy = [&] {
    check_cuda(cudaMemcpyAsync(memory.data() + half, memory.data(), half, cudaMemcpyDeviceToDevice, stream));
  };
  std::vector<support::Graph> graphs;
  for (const auto& work : std::initializer_list<std::function<void()>>{ours, copy}) {
    graphs.push_back(support::capture(stream, [&] {
      for (int call = 0; call < kCalls; ++call) work();
    }));
  }
  const std::vector<double> times = median_microseconds(graphs, stream, 9);
  return {{"repro", times[0] / kCalls}, {"a copy", times[1] / kCalls}};
}

}  // namespace repro::bench
