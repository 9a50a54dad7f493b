// What a Context is inside: a CPU or a GPU.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/cpu/target.hpp"
#include "kernels/cuda/reduce_plan.hpp"
#include "kernels/cuda/rows_plan.hpp"
#include "repro/gemm.hpp"
#include "src/core/combine_call.hpp"
#include "src/core/exact_way.hpp"
#include "src/core/experts_call.hpp"
#include "src/core/gemm_call.hpp"
#include "src/core/plan.hpp"
#include "src/core/reduce_call.hpp"
#include "src/core/rows_call.hpp"

struct CUctx_st;  // NOLINT(readability-identifier-naming): CUcontext points to it.

namespace repro::core {

// Choices of speed that tests and benchmarks can force. None changes a bit.
struct Tuning {
  const cpu::Target* cpu_target = nullptr;
  std::optional<cuda::GemmPlan> plan = std::nullopt;  // one of `candidate_plans` for the calls that follow
  std::optional<cuda::ReducePlan> reduce_plan = std::nullopt;
  std::optional<cuda::RowsPlan> rows_plan = std::nullopt;
  std::optional<ExactWay> exact_way = std::nullopt;
  bool overlap_launches = true;
  // In the context's kind of memory. It counts the exact results that the fast way left in doubt.
  std::uint64_t* recomputed = nullptr;
};

class Backend {
 public:
  static Backend& of(const Context& context);

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string description() const = 0;
  // Of its tensor cores, or the one that it replays by default.
  [[nodiscard]] virtual Arithmetic tensor_core_arithmetic() const = 0;
  // Null for a CPU.
  [[nodiscard]] virtual const Gpu* gpu() const = 0;
  // Of a GPU: where its work goes.
  [[nodiscard]] virtual CUstream_st* stream() const { return nullptr; }
  [[nodiscard]] virtual CUctx_st* cuda_context() const { return nullptr; }
  // Null unless the stream is under capture. Else memory that its graph owns, apart from the scratch.
  virtual void* buffer_for_capture(std::size_t /*bytes*/) { return nullptr; }

  // A call is valid, and has at least one output.
  virtual void gemm(const GemmCall& call) = 0;
  virtual void combine_partials(const CombineCall& call) = 0;
  virtual void combine_experts(const ExpertsCall& call) = 0;
  virtual void reduce(const ReduceCall& call) = 0;
  virtual void run_rows(const RowsCall& call) = 0;
  // The reduction has one row, which is not empty.
  virtual ExactSum exact_sum(const ReduceCall& call) = 0;

  Tuning tuning;
};

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);
std::unique_ptr<Backend> make_cuda_backend(CUstream_st* stream, const CudaOptions& options);

}  // namespace repro::core
