#include "kernels/q8_0/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/q8_0/call.hpp"

namespace repro::core {

void queue_on_gpu(const QuantiseCall& call, CudaBackend& gpu) {
  check(cuda::launch_quantise(call.problem, gpu.queue()), "queue quantise_q8_0");
}

void queue_on_gpu(const DequantiseCall& call, CudaBackend& gpu) {
  check(cuda::launch_dequantise(call.problem, gpu.queue()), "queue dequantise_q8_0");
}

void load_q8_0(CudaBackend& /*gpu*/) { check(cuda::prepare_q8_0(), "load the kernels"); }

}  // namespace repro::core
