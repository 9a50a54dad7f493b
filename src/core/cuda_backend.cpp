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
        own_scratch_(nullptr, {context_}) {
    const RelaxedCapture relaxed;
    load_kernels();
    adopt_scratch(options.scratch ? *options.scratch : allocate_scratch());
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
    const auto check_views = [&](std::size_t scratch_bytes) {
      check_memory(GemmCall::kChecks, call.inputs(), call.output(), scratch_bytes);
    };
    if (call.mode() == Mode::exact) {
      const ExactPlan plan = plan_exact_gemm(problem, gpu_, scratch_.bytes, tuning.exact_way);
      check_views(plan.offsets.end);
      return check(queue_exact_gemm(problem, plan, {gpu_, plans_, scratch_.data, tuning.recomputed, queue()}),
                   "queue gemm");
    }
    if (problem.k == 0) {
      check_views(0);
      return check(cuda::launch_epilogue(problem, queue()), "queue gemm");
    }
    const OrderedPlan plan = tuning.plan ? plan_with_tiles(problem, *tuning.plan)
                                         : plan_ordered_gemm(problem, gpu_, scratch_.bytes, &plans_);
    check_views(plan.least_scratch());
    const auto multiply = [&](const GemmProblem& part) {
      check(cuda::launch_gemm(part, plan.tiles, scratch_.data, queue()), "queue gemm");
    };
    if (plan.packing.operands() == 0) return multiply(problem);
    plan.packing.for_each_window(
        scratch_, plan.tile_bytes,
        [&](const Packing::Copy& copy) {
          check(cuda::launch_pack(copy.source, copy.target, copy.matrices, copy.rows, problem.k, queue()),
                "queue gemm");
        },
        multiply);
  }

  void combine_partials(const CombineCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    check_memory(call.checks, call.inputs, call.output, 0);
    if (call.problem.begin == call.problem.end) return;
    check(cuda::launch_combine_partials(call.problem, gpu_.sms, queue()), "queue a sum of partials");
  }

  void combine_experts(const ExpertsCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    check_memory(ExpertsCall::kChecks, call.inputs, call.output, 0);
    check(cuda::launch_experts(call.problem, queue()), "queue combine_experts");
  }

  void reduce(const ReduceCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    const ReduceProblem& problem = call.problem;
    const cuda::ReducePlan plan =
        tuning.reduce_plan ? *tuning.reduce_plan : plan_reduction(problem, gpu_.sms, scratch_.bytes);
    if (problem.rows / plan.first.shape.rows >= INT_MAX) {
      fail(Status::unsupported, call.checks.operation, ": ", problem.rows,
           " results are too many for one call on a GPU");
    }
    check_memory(call.checks, call.inputs, call.output, plan.scratch_bytes(problem));
    check(problem.mode == Mode::ordered
              ? cuda::launch_ordered_reduce(problem, plan, scratch_.data, queue())
              : cuda::launch_exact_reduce(problem, plan, scratch_.data, tuning.recomputed, queue()),
          "queue a reduction");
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
    check_memory(call.checks, call.inputs(), {}, 0);
    check_memory(call.checks, call.outputs(), {}, 0);
    check(cuda::launch_rows(problem, plan, queue()), "queue an operation on rows");
  }

  ExactSum exact_sum(const ReduceCall& call) override {
    const std::lock_guard lock(mutex_);
    const CurrentContext current(context_);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream_, &capture), "look at the stream");
    if (capture != cudaStreamCaptureStatusNone) {
      fail(Status::unsupported, call.checks.operation,
           ": it waits for the stream, so it cannot be captured in a graph");
    }
    check_memory(call.checks, call.inputs, call.output, sizeof(cuda::SharedRow));
    ExactSum sum{};
    const int blocks = integer_blocks_per_row(call.problem, gpu_.sms);
    check(cuda::fetch_exact_sum(call.problem, blocks, scratch_.data, stream_, sum), "add to an accumulator");
    return sum;
  }

 private:
  [[nodiscard]] cuda::Queue queue() const { return {stream_, can_overlap_ && tuning.overlap_launches}; }

  void load_kernels() {
    check(cuda::prepare_ordered_reduce(), "load the kernels");
    check(cuda::prepare_exact_reduce(), "load the kernels");
    check(cuda::prepare_combine(can_overlap_), "load the kernels");
    check(cuda::prepare_combine_partials(), "load the kernels");
    check(cuda::prepare_residues(), "load the kernels");
    check(cuda::prepare_reconstruction(), "load the kernels");
    check(cuda::prepare_exact_dots(), "load the kernels");
    check(cuda::prepare_pack(), "load the kernels");
    check(cuda::prepare_experts(), "load the kernels");
    check(cuda::prepare_rows(), "load the kernels");
    const int shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device_);
    check(cuda::prepare_sm80(shared_bytes), "load the kernels");
    if (!gpu_.has_wgmma()) return;
    check(cuda::prepare_f64_cores(), "load the kernels");
    check(cuda::prepare_sm90(shared_bytes), "load the kernels");
    for (int i = 0; i < std::ssize(gpu_.resident_clusters); ++i) {
      check(cuda::count_resident_clusters(1 << i, shared_bytes, gpu_.resident_clusters[i]), "count clusters");
    }
  }

  Scratch allocate_scratch() {
    void* data = nullptr;
    check(cudaMalloc(&data, kDefaultScratchBytes), "allocate the 64 MiB of default scratch");
    own_scratch_.reset(data);
    return {data, kDefaultScratchBytes};
  }

  void adopt_scratch(Scratch scratch) {
    given_scratch_bytes_ = scratch.bytes;
    if (scratch.bytes == 0) return;
    if (scratch.data == nullptr) {
      fail(Status::invalid_argument, "the scratch is null but has ", scratch.bytes, " bytes");
    }
    check_reachable("Context::cuda", "the scratch", scratch.data);
    const std::size_t usable_bytes = usable_scratch_bytes(scratch.bytes);
    if (usable_bytes == 0) return;
    std::size_t space = scratch.bytes;
    scratch_ = {std::align(kScratchAlignment, 1, scratch.data, space), usable_bytes};
  }

  void check_memory(const ViewChecks& checks, std::span<const NamedView> inputs, const NamedView& output,
                    std::size_t scratch_bytes) const {
    if (scratch_bytes > scratch_.bytes) {
      fail(Status::scratch_too_small, checks.operation, ": the call needs ",
           scratch_bytes_to_give(scratch_bytes), " bytes of scratch but the context has ",
           given_scratch_bytes_);
    }
    const auto check_view = [&](const NamedView& named) {
      if (named.empty()) return;
      check_reachable(checks.operation, named.name, named.view.data);
      if (scratch_bytes > 0 && !own_scratch_ &&
          named.footprint().overlaps(Footprint(scratch_.data, scratch_.bytes))) {
        checks.refuse("the context's scratch overlaps ", named.name);
      }
    };
    check_view(output);
    std::ranges::for_each(inputs, check_view);
  }

  // A kernel that met such a pointer would ruin the process's whole CUDA context.
  void check_reachable(const char* operation, const char* what, const void* data) const {
    if (reads_pageable_memory_) return;
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, data), "look up a pointer");
    if (attributes.devicePointer == nullptr) {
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
  bool can_overlap_ = false;
  std::unique_ptr<void, FreeOnDevice> own_scratch_;
  std::size_t given_scratch_bytes_ = 0;
  Scratch scratch_;  // aligned
  std::mutex mutex_;
  PlanCache plans_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(CUstream_st* stream, const CudaOptions& options) {
  return std::make_unique<CudaBackend>(stream, options);
}

}  // namespace repro::core
