#include "src/dropin/cublas/lane.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <bit>
#include <list>
#include <map>
#include <thread>
#include <tuple>

#include "src/core/cuda_check.hpp"
#include "src/dropin/cublas/step_kernels.hpp"

namespace repro::dropin::cublas {

// It is never destroyed: CUDA may have shut down by then.
struct Lane::State {
  explicit State(cudaStream_t its_stream) : stream(its_stream) {}

  cudaStream_t stream;
  std::optional<unsigned long long> capture;  // unset for the stream's own
  std::atomic<bool> graph_is_gone = false;
  std::mutex mutex;
  std::optional<Context> context;
  std::optional<Context> context_with_scratch;
  void* buffer = nullptr;
  std::size_t buffer_bytes = 0;
};

namespace {

// Unlike a device's number, it changes when a reset destroys our memory.
unsigned long long current_context_id() {
  static const auto get_id = [] {
    void* address = nullptr;
    core::check(cudaGetDriverEntryPointByVersion("cuCtxGetId", &address, 12000, cudaEnableDefault),
                "find the driver");
    return reinterpret_cast<decltype(&cuCtxGetId)>(address);
  }();
  unsigned long long id = 0;
  if (get_id(nullptr, &id) == CUDA_SUCCESS) return id;
  const core::RelaxedCapture relaxed;
  core::check(cudaFree(nullptr), "start the device");
  if (get_id(nullptr, &id) != CUDA_SUCCESS)
    core::check(cudaErrorDeviceUninitialized, "find the current device");
  return id;
}

// CUDA tells when the graph, and every executable made from it, is destroyed and has finished.
void lend_to_graph(Lane::State& state, cudaGraph_t graph) {
  const auto release = [](void* lent) { static_cast<Lane::State*>(lent)->graph_is_gone = true; };
  cudaUserObject_t loan = nullptr;
  core::check(cudaUserObjectCreate(&loan, &state, release, 1, cudaUserObjectNoDestructorSync),
              "watch a graph");
  core::check(cudaGraphRetainUserObject(graph, loan, 1, cudaGraphUserObjectMove), "watch a graph");
}

Lane::State& state_for(cudaStream_t stream, Lane::Needs needs) {
  using Key = std::tuple<unsigned long long, cudaStream_t, std::thread::id>;
  static auto& mutex = *new std::mutex;
  static auto& by_stream = *new std::map<Key, std::list<Lane::State>>;  // the stream's own, then graphs'

  const Key key{current_context_id(), stream,
                stream == cudaStreamPerThread ? std::this_thread::get_id() : std::thread::id()};
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long capture = 0;
  cudaGraph_t graph = nullptr;
  if (needs == Lane::Needs::memory) {
    core::check(cudaStreamGetCaptureInfo(stream, &status, &capture, &graph), "look at the stream");
  }

  const std::lock_guard lock(mutex);
  std::list<Lane::State>& states = by_stream[key];
  if (states.empty()) states.emplace_back(stream);
  if (status != cudaStreamCaptureStatusActive) return states.front();
  Lane::State* spare = nullptr;
  for (Lane::State& state : states) {
    if (state.capture == capture) return state;
    if (state.graph_is_gone) spare = &state;
  }
  Lane::State& state = spare != nullptr ? *spare : states.emplace_back(stream);
  lend_to_graph(state, graph);
  state.graph_is_gone = false;
  state.capture = capture;
  return state;
}

}  // namespace

Lane::Lane(CUstream_st* stream, Needs needs) : state_(state_for(stream, needs)), turn_(state_.mutex) {}

const Context& Lane::context() {
  if (!state_.context) state_.context = Context::cuda(state_.stream, {.scratch = Scratch{}});
  return *state_.context;
}

const Context& Lane::context_with_scratch() {
  if (!state_.context_with_scratch) state_.context_with_scratch = Context::cuda(state_.stream);
  return *state_.context_with_scratch;
}

// Queued or captured work may still use an outgrown buffer, so it stays. Together they are less than the
// last.
void* Lane::buffer(std::size_t bytes) {
  if (bytes > state_.buffer_bytes) {
    const core::RelaxedCapture relaxed;
    void* larger = nullptr;
    core::check(cudaMalloc(&larger, std::bit_ceil(bytes)), "allocate a buffer");
    state_.buffer = larger;
    state_.buffer_bytes = std::bit_ceil(bytes);
  }
  return state_.buffer;
}

bool Lane::is_capturing() const { return state_.capture.has_value(); }

void Lane::fetch(void* host, const void* device, std::size_t bytes) {
  const core::RelaxedCapture relaxed;
  core::check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, state_.stream), "read a scalar");
  core::check(cudaStreamSynchronize(state_.stream), "wait for a scalar");
}

void Lane::run(const CopyStep& step) { core::check(launch(step, state_.stream), "copy C"); }
void Lane::run(const FinishStep& step) { core::check(launch(step, state_.stream), "apply alpha and beta"); }
void Lane::run(const ExactFinishStep& step) {
  core::check(launch(step, state_.stream), "apply alpha and beta");
}

}  // namespace repro::dropin::cublas
