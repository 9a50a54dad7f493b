// Device memory for calls that are captured. Graphs may be replayed side by side, and beside the stream that
// they came from, so each owns what it uses. When a graph is destroyed, its memory serves later captures.
#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <optional>
#include <thread>

#include "repro/context.hpp"

namespace repro::core {

// Unlike a device's number, it changes when a reset destroys the device's memory. Starts the device if need
// be.
unsigned long long current_context_id();

// Null if the device has no room. It disturbs no capture.
void* try_to_allocate(std::size_t bytes);

struct Capture {
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
};

// Unset if work on the stream runs.
std::optional<Capture> capture_of(cudaStream_t stream);

// For one stream of the current CUDA context. A capture's calls follow one another, and so share a block.
class GraphMemory {
 public:
  // Aligned to 256 bytes. Null if the device has no room.
  void* take(const Capture& capture, std::size_t bytes);

 private:
  struct Loan {
    unsigned long long capture = 0;
    Scratch block;
  };
  // By thread, since `cudaStreamPerThread` names a stream for each.
  std::map<std::thread::id, Loan> loans_;
};

// Frees the current CUDA context's blocks that no graph owns any more.
void free_spare_graph_memory();

}  // namespace repro::core
