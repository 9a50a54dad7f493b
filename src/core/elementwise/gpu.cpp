#include "kernels/elementwise/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/elementwise/call.hpp"

namespace repro::core {

void queue_on_gpu(const ElementwiseCall& call, CudaBackend& gpu) {
  check(cuda::launch_elementwise(call.problem, gpu.properties.sms, gpu.queue()),
        "queue an elementwise kernel");
}

void queue_on_gpu(const RopeCall& call, CudaBackend& gpu) {
  check(cuda::launch_rope(call.problem, gpu.queue()), "queue rope");
}

void queue_on_gpu(const GatherCall& call, CudaBackend& gpu) {
  check(cuda::launch_gather(call.problem, gpu.queue()), "queue gather_rows");
}

void load_elementwise(CudaBackend& /*gpu*/) {
  for (const auto prepare : {cuda::prepare_elementwise, cuda::prepare_rope, cuda::prepare_gather})
    check(prepare(), "load the kernels");
}

}  // namespace repro::core
