#include "kernels/arith/float_environment.hpp"
#include "kernels/gemm/cuda/common/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/plan/ordered_plan.hpp"
#include "src/core/probe/probe.hpp"

namespace repro::core {
namespace {

using ProbeMemory = std::unique_ptr<void, FreeOnDevice>;

ProbeMemory allocate_for_probe(const CudaBackend& gpu, std::size_t bytes) {
  void* data = nullptr;
  check(cudaMalloc(&data, bytes), "allocate the probe");
  return ProbeMemory(data, {gpu.cuda_context()});
}

ProbeMemory place_factors(const CudaBackend& gpu, const std::vector<float>& values, DType type,
                          cudaStream_t stream) {
  std::vector<std::byte> bytes(values.size() * size_of(type));
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    arith::store_bits(bytes.data(), type, i, arith::round_to_bits(values[i], type));
  ProbeMemory memory = allocate_for_probe(gpu, bytes.size());
  check(cudaMemcpyAsync(memory.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream),
        "copy the probe");
  check(cudaStreamSynchronize(stream), "copy the probe");
  return memory;
}

Recording run_probe(const CudaBackend& gpu, DType type, cudaStream_t stream) {
  Recording probe = make_probe(type);
  probe.out.resize(probe.rows() * probe.cols());
  const std::size_t out_bytes = probe.out.size() * sizeof(float);
  const ProbeMemory a = place_factors(gpu, probe.a, type, stream);
  const ProbeMemory b = place_factors(gpu, probe.b, type, stream);
  const ProbeMemory out = allocate_for_probe(gpu, out_bytes);
  // Either arithmetic leads to the same kernel, which needs no scratch for such operands.
  const GemmCall call({row_major(a.get(), type, probe.rows(), kProbeDepth),
                       row_major(b.get(), type, probe.cols(), kProbeDepth).transposed(),
                       row_major(out.get(), DType::f32, probe.rows(), probe.cols())},
                      {.arithmetic = Arithmetic::hopper}, Arithmetic::hopper);
  const OrderedPlan plan = plan_ordered_gemm(call.problem(), gpu.properties, 0);
  check(cuda::launch_gemm(call.problem(), plan.tiles, nullptr, {stream, false}), "queue the probe");
  check(cudaMemcpyAsync(probe.out.data(), out.get(), out_bytes, cudaMemcpyDeviceToHost, stream),
        "read the probe");
  check(cudaStreamSynchronize(stream), "run the probe");
  return probe;
}

// On a stream of its own, since the context's may be under capture.
std::vector<Recording> run_probes(const CudaBackend& gpu) {
  const cpu::DefaultFloatEnvironment environment;
  const CurrentContext current(gpu.cuda_context());
  const RelaxedCapture relaxed;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, cudaStreamDestroy);
  std::vector<Recording> recordings;
  recordings.reserve(kProbedTypes.size());
  for (const DType type : kProbedTypes) recordings.push_back(run_probe(gpu, type, stream));
  return recordings;
}

}  // namespace

std::vector<Recording> record_tensor_cores(const Context& context) {
  const auto& gpu = dynamic_cast<const CudaBackend&>(Backend::of(context));
  if (gpu.properties.is_turing()) gpu.properties.require(Arithmetic::ampere, "tensor-cores");
  return run_probes(gpu);
}

void probe_unless_known(CudaBackend& gpu) {
  if (gpu.properties.arithmetic() || gpu.properties.is_turing()) return;
  gpu.properties.probed = fitting_arithmetic(run_probes(gpu));
}

}  // namespace repro::core
