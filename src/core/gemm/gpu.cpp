#include "kernels/gemm/cuda/common/launch.hpp"
#include "kernels/gemm/cuda/exact/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/gpu_exact.hpp"
#include "src/core/gemm/plan/ordered_plan.hpp"

namespace repro::core {
namespace {

void queue_exact(const GemmCall& call, CudaBackend& gpu) {
  const auto plan_within = [&](std::size_t bytes) {
    const ExactPlan plan =
        plan_exact_gemm(call.problem(), gpu.properties, bytes, gpu.tuning.forced<ExactWay>());
    return std::pair{plan, static_cast<std::size_t>(plan.offsets.end)};
  };
  gpu.with_scratch(call.operands(), plan_within, [&](const ExactPlan& plan, const Scratch& scratch) {
    queue_exact_gemm(call.problem(), plan, scratch.data, gpu);
  });
}

void queue_ordered(const GemmCall& call, CudaBackend& gpu) {
  const GemmProblem& problem = call.problem();
  const auto plan_within = [&](std::size_t bytes) {
    const auto forced = gpu.tuning.forced<cuda::GemmPlan>();
    const OrderedPlan plan = forced
                                 ? plan_with_tiles(problem, *forced)
                                 : plan_ordered_gemm(problem, gpu.properties, bytes, &gpu.kept<PlanCache>());
    return std::pair{plan, plan.scratch_within(bytes)};
  };
  gpu.with_scratch(call.operands(), plan_within, [&](const OrderedPlan& plan, const Scratch& scratch) {
    const auto pack = [&](const Packing::Copy& copy) {
      check(cuda::launch_pack(copy.source, copy.target, copy.matrices, copy.rows, problem.k, gpu.queue()),
            "queue gemm");
    };
    const auto multiply = [&](const GemmProblem& part) {
      check(cuda::launch_gemm(part, plan.tiles, scratch.data, gpu.queue()), "queue gemm");
    };
    if (plan.packing.operands() == 0) return multiply(problem);
    plan.packing.for_each_window(scratch, plan.tile_bytes, pack, multiply);
  });
}

}  // namespace

void queue_on_gpu(const GemmCall& call, CudaBackend& gpu) {
  if (call.mode() == Mode::exact) return queue_exact(call, gpu);
  if (call.problem().k > 0) return queue_ordered(call, gpu);
  check(cuda::launch_epilogue(call.problem(), gpu.queue()), "queue gemm");
}

void load_gemm(CudaBackend& gpu) {
  gpu.kept<PlanCache>();
  for (const auto prepare : {cuda::prepare_finishing, cuda::prepare_pack, cuda::prepare_residues,
                             cuda::prepare_reconstruction, cuda::prepare_exact_dots}) {
    check(prepare(), "load the kernels");
  }
  const int shared_bytes = gpu.properties.shared_bytes_per_block;
  check(cuda::prepare_portable(shared_bytes), "load the kernels");
  if (!gpu.properties.has_wgmma()) return;
  check(cuda::prepare_f64_cores(), "load the kernels");
  check(cuda::prepare_sm90(shared_bytes), "load the kernels");
  auto& clusters = gpu.properties.resident_clusters;
  for (int i = 0; i < std::ssize(clusters); ++i) {
    const cudaError_t status = cuda::count_resident_clusters(1 << i, shared_bytes, gpu.stream(), clusters[i]);
    // A green context may lack the larger sizes.
    if (status == cudaErrorInvalidClusterSize) {
      cudaGetLastError();
      break;
    }
    check(status, "count clusters");
  }
}

}  // namespace repro::core
