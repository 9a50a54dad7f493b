#include "kernels/experts/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/experts/call.hpp"

namespace repro::core {

void queue_on_gpu(const ExpertsCall& call, CudaBackend& gpu) {
  check(cuda::launch_experts(call.problem, gpu.queue()), "queue combine_experts");
}

void load_experts(CudaBackend& /*gpu*/) { check(cuda::prepare_experts(), "load the kernels"); }

}  // namespace repro::core
