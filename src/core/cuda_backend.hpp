// What a CUDA context gives to an operation. Its GPU is current in each loader and each call.
#pragma once

#include <list>
#include <mutex>

#include "kernels/cuda/launch.hpp"
#include "src/core/backend.hpp"
#include "src/core/scratch_source.hpp"

namespace repro::core {

class CudaBackend final : public Backend {
 public:
  CudaBackend(cudaStream_t stream, const CudaOptions& options);

  [[nodiscard]] std::string description() const override;
  [[nodiscard]] const Gpu* gpu() const override { return &properties; }
  [[nodiscard]] CUstream_st* stream() const override { return stream_; }
  [[nodiscard]] CUcontext cuda_context() const override { return context_; }
  void* buffer_for_capture(std::size_t bytes) override;

  [[nodiscard]] cuda::Queue queue() const { return {stream_, can_overlap_ && tuning.overlap_launches}; }

  // `plan_within(bytes)` gives the best plan for so much scratch, and the bytes that it uses, or needs.
  // `launch(plan, scratch)` then queues it.
  void with_scratch(const Operands& operands, const auto& plan_within, const auto& launch) {
    for (std::size_t most_bytes = scratch_.usable_bytes();;) {
      const auto [plan, bytes] = plan_within(most_bytes);
      if (bytes > 0) check_scratch(operands, bytes);
      if (const ScratchSource::Lease lease{scratch_, bytes}) return launch(plan, lease.scratch());
      if (bytes > most_bytes) {
        fail(Status::out_of_memory, operands.checks.operation, ": no room for ", bytes, " bytes of scratch");
      }
      most_bytes = bytes / 2;
    }
  }

  // What an operation keeps from call to call. Its loader asks first, so that no call allocates.
  template <class State>
  State& kept() {
    for (std::any& state : kept_) {
      if (auto* found = std::any_cast<State>(&state)) return *found;
    }
    return kept_.emplace_back().emplace<State>();
  }

  Gpu properties;

 private:
  void run_call(AnyCall call, const Operands& operands) override;
  void check_scratch(const Operands& operands, std::size_t bytes) const;
  void check_reachable(const char* operation, const char* what, const void* data) const;

  CUcontext context_;
  cudaStream_t stream_;
  bool can_overlap_ = false;
  ScratchSource scratch_;
  GraphMemory graph_buffers_;
  std::list<std::any> kept_;
  // Two threads' kernels must not interleave on the stream, since they share the scratch.
  std::mutex mutex_;
};

}  // namespace repro::core
