#include "kernels/scatter/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/scatter/call.hpp"

namespace repro::core {

void queue_on_gpu(const ScatterCall& call, CudaBackend& gpu) {
  const auto only_plan = [&](std::size_t /*bytes*/) {
    return std::pair{gpu.properties.sms, cuda::scatter_scratch_bytes(call.problem)};
  };
  gpu.with_scratch(call.operands(), only_plan, [&](int sms, const Scratch& scratch) {
    check(cuda::launch_scatter_add(call.problem, sms, scratch.data, gpu.queue()), "queue a scatter-add");
  });
}

void queue_on_gpu(const ExpertSortCall& call, CudaBackend& gpu) {
  check(cuda::launch_expert_sort(call.problem, gpu.queue()), "queue a sort by expert");
}

void load_scatter(CudaBackend& /*gpu*/) {
  check(cuda::prepare_scatter_add(), "load the kernels");
  check(cuda::prepare_expert_sort(), "load the kernels");
}

}  // namespace repro::core
