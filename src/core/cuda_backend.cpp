#include "src/core/cuda_backend.hpp"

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

// A green context has only some of the GPU's SMs.
std::optional<int> sms_of_green_context(cudaStream_t stream) {
  const cuda::Driver& driver = cuda::driver();
  CUgreenCtx green = nullptr;
  if (driver.get_green_context == nullptr || driver.get_green_context(stream, &green) != CUDA_SUCCESS ||
      green == nullptr) {
    return std::nullopt;
  }
  CUdevResource resource{};
  if (driver.get_green_resource(green, &resource, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS)
    fail(Status::device_error, "could not count the SMs of the stream's green context");
  return resource.sm.smCount;
}

Gpu describe_gpu(int device) {
  const auto attribute = [device](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device), "describe the device");
    return value;
  };
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "describe the device");
  const double transfers_per_ns = 2e-6 * attribute(cudaDevAttrMemoryClockRate);
  Gpu gpu{.name = properties.name,
          .capability = 10 * properties.major + properties.minor,
          .sms = properties.multiProcessorCount,
          .shared_bytes_per_sm = static_cast<int>(properties.sharedMemPerMultiprocessor),
          .dram_bytes_per_ns = transfers_per_ns * properties.memoryBusWidth / 8,
          .shared_bytes_per_block = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          .reads_pageable_memory = attribute(cudaDevAttrPageableMemoryAccess) != 0};
  if (gpu.capability < 75)
    fail(Status::unsupported, gpu.name, " is sm_", gpu.capability, ", but repro needs sm_75 or later");
  return gpu;
}

}  // namespace

CudaBackend::CudaBackend(cudaStream_t stream, const CudaOptions& options)
    : properties(describe_gpu(current_device())),
      context_(current_context()),
      stream_(stream),
      scratch_(context_, stream, options) {
  const RelaxedCapture relaxed;
  properties.sms = sms_of_green_context(stream).value_or(properties.sms);
  check(cuda::find_overlap(can_overlap_), "load the kernels");
  for (const auto load : kKernelLoaders) load(*this);
  probe_unless_known(*this);
  if (options.scratch && options.scratch->bytes > 0) {
    check_reachable("Context::cuda", "the scratch", options.scratch->data);
  }
}

std::string CudaBackend::description() const {
  return concatenate(properties.name, " (sm_", properties.capability, ", ", properties.sms, " SMs)");
}

void* CudaBackend::buffer_for_capture(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const CurrentContext current(context_);
  const std::optional<Capture> capture = capture_of(stream_);
  if (!capture) return nullptr;
  void* buffer = graph_buffers_.take(*capture, bytes);
  if (buffer == nullptr) fail(Status::out_of_memory, "the GPU has no room for a graph's ", bytes, " bytes");
  return buffer;
}

void CudaBackend::run_call(AnyCall call, const Operands& operands) {
  const std::lock_guard lock(mutex_);
  const CurrentContext current(context_);
  operands.for_each([&](const NamedView& named) {
    check_reachable(operands.checks.operation, named.name, named.view.data);
  });
  std::visit([this](const auto* chosen) { queue_on_gpu(*chosen, *this); }, call);
}

void CudaBackend::check_scratch(const Operands& operands, std::size_t bytes) const {
  if (bytes > scratch_.usable_bytes()) {
    fail(Status::scratch_too_small, operands.checks.operation, ": the call needs ",
         scratch_bytes_to_give(bytes), " bytes of scratch but the context has ", scratch_.given_bytes());
  }
  const Scratch given = scratch_.callers_block();
  if (given.bytes == 0) return;
  operands.for_each([&](const NamedView& named) {
    if (named.footprint().overlaps(Footprint(given.data, given.bytes))) {
      operands.checks.refuse("the context's scratch overlaps ", named.name);
    }
  });
}

// A kernel that met such a pointer would ruin the process's whole CUDA context.
void CudaBackend::check_reachable(const char* operation, const char* what, const void* data) const {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data), "look up a pointer");
  if (!can_reach(attributes, properties.reads_pageable_memory)) {
    fail(Status::invalid_argument, operation, ": ", what, " (at ", data, ") is not in memory that ",
         properties.name, " can reach");
  }
}

std::unique_ptr<Backend> make_cuda_backend(CUstream_st* stream, const CudaOptions& options) {
  return std::make_unique<CudaBackend>(stream, options);
}

}  // namespace repro::core
