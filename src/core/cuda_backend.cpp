#include <algorithm>
#include <climits>
#include <mutex>

#include "kernels/cuda/combine_partials.hpp"
#include "kernels/cuda/exact_gemm.hpp"
#include "kernels/cuda/reduce_launch.hpp"
#include "kernels/cuda/rows_launch.hpp"
#include "src/core/backend.hpp"
#include "src/core/cuda_check.hpp"
#include "src/core/cuda_exact_gemm.hpp"
#include "src/core/cuda_scopes.hpp"
#include "src/core/fail.hpp"
#include "src/core/ordered_plan.hpp"
#include "src/core/reduce_planner.hpp"
#include "src/core/rows_planner.hpp"
#include "src/core/scratch_source.hpp"

namespace repro::core {
namespace {

int current_device() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaGetLastError();
    fail(Status::no_device, "no GPU can be used: ",
         status == cudaErrorInsufficientDriver
             ? "the NVIDIA driver is missing, or older than this build's CUDA"
             : cudaGetErrorString(status));
  }
  int device = 0;
  check(cudaGetDevice(&device), "find the current device");
  return device;
}

CUcontext current_context() {
  const RelaxedCapture relaxed;
  check(cudaFree(nullptr), "start the device");
  check(cuda::driver().status, "find the driver's functions");
  CUcontext context = nullptr;
  cuda::driver().get_current_context(&context);
  return context;
}

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "describe the device");
  return value;
}

Gpu describe(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "describe the device");
  const double transfers_per_ns = 2e-6 * attribute(cudaDevAttrMemoryClockRate, device);
  return {properties.name, 10 * properties.major + properties.minor, properties.multiProcessorCount,
          static_cast<int>(properties.sharedMemPerMultiprocessor),
          transfers_per_ns * properties.memoryBusWidth / 8};
}

Arithmetic arithmetic_of(const Gpu& gpu) {
  if (const auto arithmetic = gpu.arithmetic()) return *arithmetic;
  fail(Status::unsupported, "no arithmetic describes the tensor cores of ", gpu.name, " (sm_", gpu.capability,
       "); sm_80 to sm_90 and sm_100 are known");
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(cudaStream_t stream, const CudaOptions& options)
      : device_(current_device()),
        gpu_(describe(device_)),
        arithmetic_(arithmetic_of(gpu_)),
        reads_pageable_memory_(attribute(cudaDevAttrPageableMemoryAccess, device_) != 0),
        context_(current_context()),
        stream_(stream),
        can_overlap_(load_kernels()),
        scratch_(context_, stream, options) {
    if (options.scratch && options.scratch->bytes > 0) {
      check_reachable("Context::cuda", "the scratch", options.scratch->data);
    }
  }

  [[nodiscard]] std::string description() const override {
    return concatenate(gpu_.name, " (sm_", gpu_.capability, ", ", gpu_.sms, " SMs)");
  }
  [[nodiscard]] Arithmetic tensor_core_arithmetic() const override { return arithmetic_; }
  [[nodiscard]] const Gpu* gpu() const override { return &gpu_; }
  [[nodiscard]] CUstream_st* stream() const override { return stream_; }
  [[nodiscard]] CUcontext cuda_context() const override { return context_; }

  void gemm(const GemmCall& call) override {
    // Two threads' kernels must not interleave on the stream, since they share the scratch.
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    const GemmProblem& problem = call.problem();
    check_memory(GemmCall::kChecks, call.inputs(), call.output());
    const auto with_gemm_scratch = [&](const auto& plan_within, const auto& launch) {
      with_scratch(GemmCall::kChecks, call.inputs(), call.output(), plan_within, launch);
    };
    if (call.mode() == Mode::exact) {
      return with_gemm_scratch(
          [&](std::size_t bytes) {
            const ExactPlan plan = plan_exact_gemm(problem, gpu_, bytes, tuning.exact_way);
            return std::pair{plan, static_cast<std::size_t>(plan.offsets.end)};
          },
          [&](const ExactPlan& plan, const Scratch& scratch) {
            check(queue_exact_gemm(problem, plan, {gpu_, plans_, scratch.data, tuning.recomputed, queue()}),
                  "queue gemm");
          });
    }
    if (problem.k == 0) return check(cuda::launch_epilogue(problem, queue()), "queue gemm");
    with_gemm_scratch(
        [&](std::size_t bytes) {
          const OrderedPlan plan = tuning.plan ? plan_with_tiles(problem, *tuning.plan)
                                               : plan_ordered_gemm(problem, gpu_, bytes, &plans_);
          return std::pair{plan, plan.scratch_within(bytes)};
        },
        [&](const OrderedPlan& plan, const Scratch& scratch) { queue_ordered_gemm(problem, plan, scratch); });
  }

  void* buffer_for_capture(std::size_t bytes) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    const std::optional<Capture> capture = capture_of(stream_);
    if (!capture) return nullptr;
    void* buffer = graph_buffers_.take(*capture, bytes);
    if (buffer == nullptr) fail(Status::out_of_memory, "the GPU has no room for a graph's ", bytes, " bytes");
    return buffer;
  }

  void combine_partials(const CombineCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    check_memory(call.checks, call.inputs, call.output);
    if (call.problem.begin == call.problem.end) return;
    check(cuda::launch_combine_partials(call.problem, gpu_.sms, queue()), "queue a sum of partials");
  }

  void combine_experts(const ExpertsCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    check_memory(ExpertsCall::kChecks, call.inputs, call.output);
    check(cuda::launch_experts(call.problem, queue()), "queue combine_experts");
  }

  void reduce(const ReduceCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    const ReduceProblem& problem = call.problem;
    check_memory(call.checks, call.inputs, call.output);
    const auto plan_within = [&](std::size_t bytes) {
      const cuda::ReducePlan plan =
          tuning.reduce_plan ? *tuning.reduce_plan : plan_reduction(problem, gpu_.sms, bytes);
      if (problem.rows / plan.first.shape.rows >= INT_MAX) {
        fail(Status::unsupported, call.checks.operation, ": ", problem.rows,
             " results are too many for one call on a GPU");
      }
      return std::pair{plan, plan.scratch_bytes(problem)};
    };
    const auto launch = [&](const cuda::ReducePlan& plan, const Scratch& scratch) {
      check(problem.mode == Mode::ordered
                ? cuda::launch_ordered_reduce(problem, plan, scratch.data, queue())
                : cuda::launch_exact_reduce(problem, plan, scratch.data, tuning.recomputed, queue()),
            "queue a reduction");
    };
    with_scratch(call.checks, call.inputs, call.output, plan_within, launch);
  }

  void run_rows(const RowsCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    const RowsProblem& problem = call.problem;
    const cuda::RowsPlan plan = tuning.rows_plan ? *tuning.rows_plan : plan_rows(problem, gpu_);
    if (plan.all_blocks(problem.rows) >= INT_MAX) {
      fail(Status::unsupported, call.checks.operation, ": x is ", call.inputs().front().shape(),
           ", which is too large for one call on a GPU");
    }
    check_memory(call.checks, call.inputs(), {});
    check_memory(call.checks, call.outputs(), {});
    check(cuda::launch_rows(problem, plan, queue()), "queue an operation on rows");
  }

  ExactSum exact_sum(const ReduceCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    if (capture_of(stream_)) {
      fail(Status::unsupported, call.checks.operation,
           ": it waits for the stream, so it cannot be captured in a graph");
    }
    check_memory(call.checks, call.inputs, call.output);
    ExactSum sum{};
    with_scratch(
        call.checks, call.inputs, call.output,
        [&](std::size_t /*bytes*/) {
          return std::pair{integer_blocks_per_row(call.problem, gpu_.sms), sizeof(cuda::SharedRow)};
        },
        [&](int blocks, const Scratch& scratch) {
          check(cuda::fetch_exact_sum(call.problem, blocks, scratch.data, stream_, sum),
                "add to an accumulator");
        });
    return sum;
  }

 private:
  [[nodiscard]] cuda::Queue queue() const { return {stream_, can_overlap_ && tuning.overlap_launches}; }

  void queue_ordered_gemm(const GemmProblem& problem, const OrderedPlan& plan, const Scratch& scratch) const {
    const auto multiply = [&](const GemmProblem& part) {
      check(cuda::launch_gemm(part, plan.tiles, scratch.data, queue()), "queue gemm");
    };
    if (plan.packing.operands() == 0) return multiply(problem);
    plan.packing.for_each_window(
        scratch, plan.tile_bytes,
        [&](const Packing::Copy& copy) {
          check(cuda::launch_pack(copy.source, copy.target, copy.matrices, copy.rows, problem.k, queue()),
                "queue gemm");
        },
        multiply);
  }

  // Returns whether they may overlap the stream's earlier kernel.
  bool load_kernels() {
    const RelaxedCapture relaxed;
    bool can_overlap = false;
    check(cuda::prepare_ordered_reduce(), "load the kernels");
    check(cuda::prepare_exact_reduce(), "load the kernels");
    check(cuda::prepare_combine(can_overlap), "load the kernels");
    check(cuda::prepare_combine_partials(), "load the kernels");
    check(cuda::prepare_residues(), "load the kernels");
    check(cuda::prepare_reconstruction(), "load the kernels");
    check(cuda::prepare_exact_dots(), "load the kernels");
    check(cuda::prepare_pack(), "load the kernels");
    check(cuda::prepare_experts(), "load the kernels");
    check(cuda::prepare_rows(), "load the kernels");
    const int shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device_);
    check(cuda::prepare_sm80(shared_bytes), "load the kernels");
    if (!gpu_.has_wgmma()) return can_overlap;
    check(cuda::prepare_f64_cores(), "load the kernels");
    check(cuda::prepare_sm90(shared_bytes), "load the kernels");
    for (int i = 0; i < std::ssize(gpu_.resident_clusters); ++i) {
      check(cuda::count_resident_clusters(1 << i, shared_bytes, gpu_.resident_clusters[i]), "count clusters");
    }
    return can_overlap;
  }

  // `plan_within(bytes)` gives the best plan for so much scratch, and the bytes that it uses, or needs.
  void with_scratch(const ViewChecks& checks, std::span<const NamedView> inputs, const NamedView& output,
                    const auto& plan_within, const auto& launch) {
    for (std::size_t most_bytes = scratch_.usable_bytes();;) {
      const auto [plan, bytes] = plan_within(most_bytes);
      if (bytes > scratch_.usable_bytes()) {
        fail(Status::scratch_too_small, checks.operation, ": the call needs ", scratch_bytes_to_give(bytes),
             " bytes of scratch but the context has ", scratch_.given_bytes());
      }
      if (bytes > 0) check_apart_from_scratch(checks, inputs, output);
      if (const ScratchSource::Lease lease{scratch_, bytes}) return launch(plan, lease.scratch());
      if (bytes > most_bytes) {
        fail(Status::out_of_memory, checks.operation, ": no room for ", bytes, " bytes of scratch");
      }
      most_bytes = bytes / 2;
    }
  }

  void check_apart_from_scratch(const ViewChecks& checks, std::span<const NamedView> inputs,
                                const NamedView& output) const {
    const Scratch given = scratch_.callers_block();
    if (given.bytes == 0) return;
    const auto check_view = [&](const NamedView& named) {
      if (!named.empty() && named.footprint().overlaps(Footprint(given.data, given.bytes))) {
        checks.refuse("the context's scratch overlaps ", named.name);
      }
    };
    check_view(output);
    std::ranges::for_each(inputs, check_view);
  }

  void check_memory(const ViewChecks& checks, std::span<const NamedView> inputs,
                    const NamedView& output) const {
    const auto check_view = [&](const NamedView& named) {
      if (!named.empty()) check_reachable(checks.operation, named.name, named.view.data);
    };
    check_view(output);
    std::ranges::for_each(inputs, check_view);
  }

  // A kernel that met such a pointer would ruin the process's whole CUDA context.
  void check_reachable(const char* operation, const char* what, const void* data) const {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, data), "look up a pointer");
    if (!can_reach(attributes, reads_pageable_memory_)) {
      fail(Status::invalid_argument, operation, ": ", what, " (at ", data, ") is not in memory that ",
           gpu_.name, " can reach");
    }
  }

  int device_;
  Gpu gpu_;
  Arithmetic arithmetic_;
  bool reads_pageable_memory_;
  CUcontext context_;
  cudaStream_t stream_;
  bool can_overlap_;
  ScratchSource scratch_;
  GraphMemory graph_buffers_;
  std::mutex mutex_;
  PlanCache plans_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(CUstream_st* stream, const CudaOptions& options) {
  return std::make_unique<CudaBackend>(stream, options);
}

}  // namespace repro::core
