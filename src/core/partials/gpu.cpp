#include "kernels/partials/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/partials/combine_call.hpp"

namespace repro::core {

void queue_on_gpu(const CombineCall& call, CudaBackend& gpu) {
  if (call.problem.begin == call.problem.end) return;
  check(cuda::launch_combine_partials(call.problem, gpu.properties.sms, gpu.queue()),
        "queue a sum of partials");
}

void load_partials(CudaBackend& /*gpu*/) { check(cuda::prepare_combine_partials(), "load the kernels"); }

}  // namespace repro::core
