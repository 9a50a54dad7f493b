#include "src/dropin/cublas/lane.hpp"

#include <bit>
#include <map>
#include <thread>
#include <tuple>

#include "src/core/cuda_check.hpp"
#include "src/core/graph_memory.hpp"
#include "src/dropin/cublas/step_kernels.hpp"

namespace repro::dropin::cublas {

// It is never destroyed: CUDA may have shut down by then.
struct Lane::State {
  explicit State(cudaStream_t its_stream) : stream(its_stream) {}

  cudaStream_t stream;
  std::mutex mutex;
  std::optional<Context> context;
  std::optional<Context> context_with_scratch;
  void* buffer = nullptr;
  std::size_t buffer_bytes = 0;
  core::GraphMemory graph_buffers;
};

namespace {

Lane::State& state_for(cudaStream_t stream) {
  using Key = std::tuple<unsigned long long, cudaStream_t, std::thread::id>;
  static auto& mutex = *new std::mutex;
  static auto& by_stream = *new std::map<Key, Lane::State>;

  const Key key{core::current_context_id(), stream,
                stream == cudaStreamPerThread ? std::this_thread::get_id() : std::thread::id()};
  const std::lock_guard lock(mutex);
  return by_stream.try_emplace(key, stream).first->second;
}

}  // namespace

Lane::Lane(CUstream_st* stream) : state_(state_for(stream)), turn_(state_.mutex) {}

const Context& Lane::context() {
  if (!state_.context) state_.context = Context::cuda(state_.stream, {.scratch = Scratch{}});
  return *state_.context;
}

const Context& Lane::context_with_scratch() {
  if (!state_.context_with_scratch) state_.context_with_scratch = Context::cuda(state_.stream);
  return *state_.context_with_scratch;
}

void* Lane::buffer(std::size_t bytes) {
  if (const std::optional<core::Capture> capture = core::capture_of(state_.stream)) {
    void* owned = state_.graph_buffers.take(*capture, bytes);
    if (owned == nullptr) core::check(cudaErrorMemoryAllocation, "allocate a buffer");
    return owned;
  }
  // Queued work may still use an outgrown buffer, so it stays. Together they are less than the last.
  if (bytes > state_.buffer_bytes) {
    const core::RelaxedCapture relaxed;
    void* larger = nullptr;
    core::check(cudaMalloc(&larger, std::bit_ceil(bytes)), "allocate a buffer");
    state_.buffer = larger;
    state_.buffer_bytes = std::bit_ceil(bytes);
  }
  return state_.buffer;
}

bool Lane::is_capturing() const { return core::capture_of(state_.stream).has_value(); }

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
