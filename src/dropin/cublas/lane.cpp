#include "src/dropin/cublas/lane.hpp"

#include <bit>
#include <map>
#include <thread>
#include <tuple>

#include "src/core/cuda_check.hpp"
#include "src/core/graph_memory.hpp"
#include "src/core/scratch_sizes.hpp"
#include "src/dropin/cublas/step_kernels.hpp"

namespace repro::dropin::cublas {

// It is never destroyed: CUDA may have shut down by then.
struct Lane::State {
  // Memory that one call at a time uses. Under capture it is the graph's own.
  struct Memory {
    Scratch block;
    core::GraphMemory of_graphs;
  };

  explicit State(cudaStream_t its_stream) : stream(its_stream) {}

  const std::optional<core::Capture>& capture() {
    return known_capture ? *known_capture : known_capture.emplace(core::capture_of(stream));
  }

  // Null if the device has no room.
  void* take(Memory& memory, std::size_t bytes) {
    if (const std::optional<core::Capture>& graph = capture()) return memory.of_graphs.take(*graph, bytes);
    if (bytes <= memory.block.bytes) return memory.block.data;
    // Queued work may still use an outgrown block, so it stays. Together they are less than the last.
    void* larger = core::try_to_allocate(std::bit_ceil(bytes));
    if (larger != nullptr) memory.block = {larger, std::bit_ceil(bytes)};
    return larger;
  }

  cudaStream_t stream;
  std::mutex mutex;
  std::optional<std::optional<core::Capture>> known_capture;  // once the call in hand has asked
  std::optional<Context> context;
  Memory scratch;
  Memory buffer;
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

Lane::Lane(CUstream_st* stream) : state_(state_for(stream)), turn_(state_.mutex) {
  state_.known_capture.reset();
}

const Context& Lane::context() {
  const auto allocate = [&state = state_](std::size_t bytes) {
    return bytes <= core::kDefaultScratchBytes ? state.take(state.scratch, bytes) : nullptr;
  };
  if (!state_.context)
    state_.context = Context::cuda(state_.stream, {.allocator = {{allocate, [](void*) {}}}});
  return *state_.context;
}

void* Lane::buffer(std::size_t bytes) {
  void* taken = state_.take(state_.buffer, bytes);
  if (taken == nullptr && bytes > 0) core::check(cudaErrorMemoryAllocation, "allocate a buffer");
  return taken;
}

bool Lane::is_capturing() const { return state_.capture().has_value(); }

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
