#include "kernels/weights/cuda/params.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/weights/call.hpp"
#include "src/core/weights/plan.hpp"

namespace repro::core {
namespace {

cudaError_t launch_weights_product(const cuda::WeightsParams& params, const cuda::Queue& queue) {
  if (params.plan.kernel == cuda::WeightsKernel::wgmma) return cuda::launch_hopper_weights(params, queue);
  if (params.plan.kernel == cuda::WeightsKernel::relay) return cuda::launch_weights_relay(params, queue);
  if (params.plan.kernel == cuda::WeightsKernel::portable)
    return cuda::launch_portable_weights(params, queue);
  const cudaError_t status = cuda::launch_quantising(params, queue);
  if (status != cudaSuccess) return status;
  if (params.plan.kernel == cuda::WeightsKernel::thin) return cuda::launch_thin_blocks(params, queue);
  if (params.plan.kernel == cuda::WeightsKernel::wide) return cuda::launch_wide_blocks(params, queue);
  return cuda::launch_tiled_blocks(params, queue);
}

void queue_in_windows(const weights::ProductProblem& problem, std::int64_t window_rows, void* scratch,
                      const CudaBackend& gpu) {
  const GemmProblem& whole = problem.gemm;
  const auto forced = gpu.tuning.forced<cuda::WeightsPlan>();
  for (std::int64_t row = 0; row < whole.out.rows; row += window_rows) {
    const Window window{0, whole.products, row, std::min(window_rows, whole.out.rows - row),
                        0, whole.out.cols};
    const weights::ProductProblem part{whole.within(window), problem.weights};
    const bool is_forced = forced && std::ranges::count(candidate_plans(part, gpu.properties), *forced) > 0;
    const cuda::WeightsParams params(part, is_forced ? *forced : choose_plan(part, gpu.properties),
                                     gpu.properties.sms, gpu.properties.shared_bytes_per_sm,
                                     gpu.properties.capability >= 90, scratch);
    check(launch_weights_product(params, gpu.queue()), "queue gemm");
  }
}

}  // namespace

void queue_on_gpu(const PackCall& call, CudaBackend& gpu) {
  check(cuda::launch_packing(call.problem, gpu.queue()), "queue pack_weights");
}

void queue_on_gpu(const DecodeCall& call, CudaBackend& gpu) {
  check(cuda::launch_weight_decoding(call.problem, gpu.queue()), "queue the decoding of weights");
}

void queue_on_gpu(const WeightProductCall& call, CudaBackend& gpu) {
  const weights::ProductProblem& problem = call.problem;
  // Kernels count rows and tiles in 32 bits.
  const std::size_t rows = std::min<std::int64_t>(problem.gemm.out.rows, 1 << 30);
  if (!weights::traits(problem.weights.layout.format).is_gguf())
    return queue_in_windows(problem, static_cast<std::int64_t>(rows), nullptr, gpu);

  const std::size_t row_bytes = cuda::activation_row_bytes(problem.gemm.k);
  const auto plan_within = [&](std::size_t bytes) {
    const std::size_t fitting = std::clamp<std::size_t>(bytes / row_bytes, 1, rows);
    return std::pair{static_cast<std::int64_t>(fitting), fitting * row_bytes};
  };
  gpu.with_scratch(call.operands(), plan_within, [&](std::int64_t window_rows, const Scratch& scratch) {
    queue_in_windows(problem, window_rows, scratch.data, gpu);
  });
}

void load_weights(CudaBackend& gpu) {
  const int shared_bytes = gpu.properties.shared_bytes_per_block;
  check(cuda::prepare_weight_conversions(), "load the kernels");
  check(cuda::prepare_thin_blocks(shared_bytes), "load the kernels");
  check(cuda::prepare_tiled_blocks(shared_bytes), "load the kernels");
  if (gpu.properties.is_turing()) return;
  check(cuda::prepare_portable_weights(shared_bytes), "load the kernels");
  if (!gpu.properties.has_wgmma()) return;
  check(cuda::prepare_hopper_weights(shared_bytes), "load the kernels");
  check(cuda::prepare_wide_blocks(shared_bytes), "load the kernels");
  check(cuda::prepare_weights_relay(shared_bytes), "load the kernels");
}

}  // namespace repro::core
