// What a Context is inside: a CPU, a GPU, or a dry run of either.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>

#include "kernels/cpu/target.hpp"
#include "repro/context.hpp"
#include "src/core/gpu.hpp"
#include "src/core/operations.hpp"
#include "src/core/view_checks.hpp"

struct CUctx_st;  // NOLINT(readability-identifier-naming): CUcontext points to it.

namespace repro::core {

// Choices of speed that tests and benchmarks can force. None changes a bit.
struct Tuning {
  std::optional<cpu::Target> cpu_target = std::nullopt;
  // A GemmPlan, ExactWay, ReducePlan or RowsPlan. It must suit the calls of its kind that follow.
  std::any plan = {};
  bool overlap_launches = true;
  // In the context's kind of memory. It counts the exact results that the fast way left in doubt.
  std::uint64_t* recomputed = nullptr;

  template <class Plan>
  [[nodiscard]] std::optional<Plan> forced() const {
    const auto* found = std::any_cast<Plan>(&plan);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
};

class Backend {
 public:
  static Backend& of(const Context& context);

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string description() const = 0;
  // Null for a CPU.
  [[nodiscard]] virtual const Gpu* gpu() const = 0;
  // Of its tensor cores, or the one that it replays by default. Gpu::require refuses it if they are unknown.
  [[nodiscard]] Arithmetic tensor_core_arithmetic(DType input = DType::bf16) const {
    if (gpu() == nullptr) return Arithmetic::hopper;
    const Arithmetic own = gpu()->arithmetic().value_or(Arithmetic::hopper);
    return detail::is_fp8(input) && !gpu()->has_wgmma() ? widening_for(own) : own;
  }
  [[nodiscard]] virtual bool is_dry_run() const { return false; }

  // Of a GPU: where its work goes.
  [[nodiscard]] virtual CUstream_st* stream() const { return nullptr; }
  [[nodiscard]] virtual CUctx_st* cuda_context() const { return nullptr; }
  // Null unless the stream is under capture. Else memory that its graph owns, apart from the scratch.
  virtual void* buffer_for_capture(std::size_t /*bytes*/) { return nullptr; }

  // Computes or queues one of the calls in operations.hpp. A dry run stops before it looks at any address.
  void run(const auto& call) {
    if (is_dry_run()) return;
    call.check_memory();
    run_call(&call, call.operands());
  }

  Tuning tuning;

 private:
  // Virtual, so that a program which makes no CUDA context links none of the GPU's code.
  virtual void run_call(AnyCall call, const Operands& operands) = 0;
};

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);
std::unique_ptr<Backend> make_cuda_backend(CUstream_st* stream, const CudaOptions& options);

}  // namespace repro::core
