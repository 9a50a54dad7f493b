#include "src/core/graph_memory.hpp"

#include <atomic>
#include <bit>
#include <list>
#include <mutex>

#include "src/core/cuda_check.hpp"

namespace repro::core {
namespace {

constexpr std::size_t kLeastBlockBytes = 1 << 20;

struct Block {
  unsigned long long context_id = 0;
  Scratch memory;
  std::atomic<bool> is_spare = true;
};

struct Blocks {
  std::mutex mutex;
  std::list<Block> all;
};

// Never destroyed, since graphs may outlive every context.
Blocks& blocks() {
  static auto& instance = *new Blocks;
  return instance;
}

// Sizes are powers of two, so the blocks that a capture has outgrown are together smaller than its last.
Block* spare_block(std::list<Block>& all, std::size_t bytes) {
  const unsigned long long context_id = current_context_id();
  bytes = std::bit_ceil(std::max(bytes, kLeastBlockBytes));
  for (Block& block : all) {
    if (block.is_spare && block.context_id == context_id && block.memory.bytes == bytes) return &block;
  }
  void* data = try_to_allocate(bytes);
  return data != nullptr ? &all.emplace_back(context_id, Scratch{data, bytes}) : nullptr;
}

// CUDA calls back when the graph, and every copy and executable of it, is destroyed and has finished.
void lend(Block& block, cudaGraph_t graph) {
  const auto take_back = [](void* lent) { static_cast<Block*>(lent)->is_spare = true; };
  cudaUserObject_t loan = nullptr;
  check(cudaUserObjectCreate(&loan, &block, take_back, 1, cudaUserObjectNoDestructorSync), "watch a graph");
  check(cudaGraphRetainUserObject(graph, loan, 1, cudaGraphUserObjectMove), "watch a graph");
  block.is_spare = false;
}

}  // namespace

unsigned long long current_context_id() {
  check(cuda::driver().status, "find the driver's functions");
  unsigned long long id = 0;
  if (cuda::driver().get_context_id(nullptr, &id) == CUDA_SUCCESS) return id;
  const RelaxedCapture relaxed;
  check(cudaFree(nullptr), "start the device");
  if (cuda::driver().get_context_id(nullptr, &id) != CUDA_SUCCESS) {
    check(cudaErrorDeviceUninitialized, "find the current device");
  }
  return id;
}

void* try_to_allocate(std::size_t bytes) {
  const RelaxedCapture relaxed;
  void* data = nullptr;
  if (cudaMalloc(&data, bytes) == cudaSuccess) return data;
  cudaGetLastError();
  return nullptr;
}

std::optional<Capture> capture_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  Capture capture;
  check(cudaStreamGetCaptureInfo(stream, &status, &capture.id, &capture.graph), "look at the stream");
  if (status != cudaStreamCaptureStatusActive) return std::nullopt;
  return capture;
}

void* GraphMemory::take(const Capture& capture, std::size_t bytes) {
  Loan& loan = loans_[std::this_thread::get_id()];
  if (loan.capture == capture.id && loan.block.bytes >= bytes) return loan.block.data;
  const RelaxedCapture relaxed;
  const std::lock_guard lock(blocks().mutex);
  Block* block = spare_block(blocks().all, bytes);
  if (block == nullptr) return nullptr;
  lend(*block, capture.graph);
  loan = {capture.id, block->memory};
  return loan.block.data;
}

void free_spare_graph_memory() {
  const RelaxedCapture relaxed;
  unsigned long long context_id = 0;
  if (cuda::driver().get_context_id(nullptr, &context_id) != CUDA_SUCCESS) return;  // CUDA has shut down
  const std::lock_guard lock(blocks().mutex);
  blocks().all.remove_if([&](const Block& block) {
    return block.is_spare && block.context_id == context_id && cudaFree(block.memory.data) == cudaSuccess;
  });
}

}  // namespace repro::core
