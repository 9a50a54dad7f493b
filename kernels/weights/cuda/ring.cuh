// A ring of stages in shared memory. After the stages come their barriers.
#pragma once

#include "kernels/ptx/shared.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/weights/cuda/params.hpp"

namespace repro::cuda {

// A place in the ring, with a full and an empty barrier for each stage. A stage has room for two such pairs,
// so that two shares of it can come and go apart.
class Ring {
 public:
  __device__ __forceinline__ Ring(const WeightsParams& params, const std::byte* shared, int pair = 0)
      : params_(params),
        barriers_(ptx::shared_address(shared) + params.stages * params.stage_bytes + 16 * pair) {}

  // By a whole warp. These are the arrivals that make a stage full and empty.
  __device__ __forceinline__ void init_barriers(int writers, int readers) const {
    if (threadIdx.x % 32 != 0) return;
    for (int stage = 0; stage < params_.stages; ++stage) {
      ptx::init_barrier(barriers_ + WeightsPlan::kStageBarrierBytes * stage, writers);
      ptx::init_barrier(barriers_ + WeightsPlan::kStageBarrierBytes * stage + 8, readers);
    }
    if constexpr (ptx::kHasTma) ptx::publish_barriers();
  }

  [[nodiscard]] __device__ __forceinline__ int offset() const { return stage_ * params_.stage_bytes; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress full() const {
    return barriers_ + WeightsPlan::kStageBarrierBytes * stage_;
  }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress empty() const { return full() + 8; }
  __device__ __forceinline__ void wait_until_full() const { ptx::wait_on_any_gpu(full(), lap_); }
  __device__ __forceinline__ void wait_until_empty() const { ptx::wait_on_any_gpu(empty(), lap_ ^ 1); }

  // By at most a lap.
  __device__ __forceinline__ void advance(int stages = 1) {
    stage_ += stages;
    if (stage_ >= params_.stages) {
      stage_ -= params_.stages;
      lap_ ^= 1;
    }
  }

 private:
  const WeightsParams& params_;
  ptx::SharedAddress barriers_;
  int stage_ = 0;
  std::uint32_t lap_ = 0;
};

// The compiler knows this to be the same in every lane.
__device__ __forceinline__ int warp_of_block() {
  return __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0);
}

}  // namespace repro::cuda
