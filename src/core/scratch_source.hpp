// Where a GPU call's scratch comes from: the caller's allocator, the graph under capture, or the one block of
// the context. No two calls that can run at once get the same memory.
#pragma once

#include "src/core/cuda_check.hpp"
#include "src/core/graph_memory.hpp"
#include "src/core/scratch_sizes.hpp"

namespace repro::core {

// Its CUDA context must be current in the constructor and in every call, and calls must take turns.
class ScratchSource {
 public:
  // One call's scratch. Destroy it once the call's kernels are queued.
  class Lease {
   public:
    Lease(ScratchSource& source, std::size_t bytes);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // False if no memory was to be had.
    explicit operator bool() const { return scratch_.bytes == 0 || scratch_.data != nullptr; }
    // Aligned.
    [[nodiscard]] const Scratch& scratch() const { return scratch_; }

   private:
    ScratchSource& source_;
    Scratch scratch_;
    void* allocated_ = nullptr;
    bool ends_turn_ = false;
  };

  ScratchSource(CUcontext context, cudaStream_t stream, const CudaOptions& options);
  ScratchSource(const ScratchSource&) = delete;
  ScratchSource& operator=(const ScratchSource&) = delete;
  ~ScratchSource();

  // The most that a plan may use.
  [[nodiscard]] std::size_t usable_bytes() const { return allocator_ ? SIZE_MAX : block_.bytes; }
  // What the caller gave, or asked for.
  [[nodiscard]] std::size_t given_bytes() const { return given_bytes_; }
  // Empty unless the caller gave it.
  [[nodiscard]] Scratch callers_block() const { return own_block_ ? Scratch{} : block_; }

 private:
  CUcontext context_;
  cudaStream_t stream_;
  std::optional<ScratchAllocator> allocator_;
  std::unique_ptr<void, FreeOnDevice> own_block_;
  std::size_t given_bytes_ = 0;
  Scratch block_;  // aligned
  GraphMemory graph_memory_;
  // Only for `cudaStreamPerThread`, which names a stream for each thread. Those take turns at the block.
  cudaEvent_t last_turn_ = nullptr;
};

}  // namespace repro::core
