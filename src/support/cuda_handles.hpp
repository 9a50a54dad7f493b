// Owners of CUDA streams, events and graphs, for the benchmarks and tests.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

namespace repro::support {

inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(status));
}

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const { kDestroy(handle); }
};

using Stream = std::unique_ptr<CUstream_st, Destroy<cudaStreamDestroy>>;
using Event = std::unique_ptr<CUevent_st, Destroy<cudaEventDestroy>>;
using Graph = std::unique_ptr<CUgraphExec_st, Destroy<cudaGraphExecDestroy>>;

// A blocking stream: a Buffer's copies are in order with it.
inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreate(&stream));
  return Stream(stream);
}

inline Event make_event() {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreate(&event));
  return Event(event);
}

// In the strictest mode, where an allocation or a synchronisation is an error.
inline Graph capture(cudaStream_t stream, const std::function<void()>& queue_work) {
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  queue_work();
  cudaGraph_t captured = nullptr;
  check_cuda(cudaStreamEndCapture(stream, &captured));
  const std::unique_ptr<CUgraph_st, Destroy<cudaGraphDestroy>> owner(captured);
  cudaGraphExec_t graph = nullptr;
  check_cuda(cudaGraphInstantiate(&graph, captured));
  return Graph(graph);
}

}  // namespace repro::support
