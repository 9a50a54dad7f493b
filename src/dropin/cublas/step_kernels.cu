#include "kernels/cuda/launch.hpp"
#include "repro/detail/atomic_update.cuh"
#include "src/dropin/cublas/step_kernels.hpp"

namespace repro::dropin::cublas {
namespace {

constexpr int kThreads = 256;
constexpr int kWarp = 32;

template <class Step>
__global__ void __launch_bounds__(kThreads) each_element(const __grid_constant__ Step step) {
  for (std::int64_t index = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; index < elements_of(step);
       index += std::int64_t{gridDim.x} * kThreads) {
    step(index);
  }
}

// A block is one warp. Each thread tries an element, and then all of them add up each that is in doubt.
__global__ void __launch_bounds__(kWarp) finish_exactly(const __grid_constant__ ExactFinishStep step) {
  __shared__ ExactSum sum;
  __shared__ ScaledSum room;
  const auto lane = static_cast<int>(threadIdx.x);
  for (std::int64_t first = std::int64_t{blockIdx.x} * kWarp; first < elements_of(step);
       first += std::int64_t{gridDim.x} * kWarp) {
    const bool in_doubt = first + lane < elements_of(step) && !step.try_rounded_sum(first + lane);
    for (unsigned doubts = __ballot_sync(~0U, in_doubt); doubts != 0; doubts &= doubts - 1) {
      const std::int64_t index = first + __ffs(static_cast<int>(doubts)) - 1;
      if (lane == 0) memset(&sum, 0, sizeof sum);
      __syncwarp();
      step.add_share<detail::AtomicUpdate>(index, lane, kWarp, sum);
      __syncwarp();
      if (lane == 0) step.finish_from(index, sum, room);
    }
  }
}

template <class Step>
cudaError_t launch_over(void (*kernel)(Step), int threads, const Step& step, cudaStream_t stream) {
  return cuda::launch_kernel(reinterpret_cast<const void*>(kernel), &step,
                             cuda::striding_over(elements_of(step), threads), {stream});
}

}  // namespace

cudaError_t launch(const CopyStep& step, cudaStream_t stream) {
  return launch_over(each_element<CopyStep>, kThreads, step, stream);
}

cudaError_t launch(const FinishStep& step, cudaStream_t stream) {
  return launch_over(each_element<FinishStep>, kThreads, step, stream);
}

cudaError_t launch(const ExactFinishStep& step, cudaStream_t stream) {
  return launch_over(finish_exactly, kWarp, step, stream);
}

}  // namespace repro::dropin::cublas
