// The ring of shared-memory stages between the wgmma kernel's loader and the warps that multiply.
#pragma once

#include "kernels/cuda/ptx/barrier.cuh"
#include "kernels/cuda/sm90_params.hpp"

namespace repro::cuda {

// Shared memory holds the stages (a's tile, then b's), each warp's staging, and the barriers. wgmma reads 64 rows
// even where fewer were loaded: the staging keeps those reads in bounds, and their sums are never stored.
template <WgmmaTile kTile>
class Pipeline {
 public:
  __device__ __forceinline__ Pipeline(ptx::SharedAddress base, const GemmPlan& plan)
      : base_(base),
        stages_(plan.stages),
        stage_bytes_(kTile.stage_bytes(plan.rows)),
        barriers_(base + stages_ * stage_bytes_ + kTile.warps() * plan.staging_bytes) {}

  // A stage is full when its bytes have come, and empty when every warp of the cluster has read its own copy.
  __device__ __forceinline__ void init_barriers(int cluster_size) const {
    const int stage = static_cast<int>(threadIdx.x);
    if (stage >= stages_) return;
    ptx::init_barrier(barriers_ + 16 * stage, 1);
    ptx::init_barrier(barriers_ + 16 * stage + 8, kTile.warps() * cluster_size);
    ptx::publish_barriers();
  }

  [[nodiscard]] __device__ __forceinline__ int stage_bytes() const { return stage_bytes_; }
  [[nodiscard]] __device__ __forceinline__ int staging_offset() const { return stages_ * stage_bytes_; }
  [[nodiscard]] __device__ __forceinline__ int stage_offset() const { return stage_ * stage_bytes_; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress base() const { return base_; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress full() const { return barriers_ + 16 * stage_; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress empty() const { return full() + 8; }

  __device__ __forceinline__ void wait_until_full() const { ptx::wait_barrier(full(), lap_); }
  __device__ __forceinline__ void wait_until_empty() const { ptx::wait_barrier(empty(), lap_ ^ 1); }

  __device__ __forceinline__ void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      lap_ ^= 1;
    }
  }

 private:
  ptx::SharedAddress base_;
  int stages_;
  int stage_bytes_;
  ptx::SharedAddress barriers_;
  int stage_ = 0;
  std::uint32_t lap_ = 0;
};

// A block's place in its cluster. Sizes are 1, 2 or 4, so half of one is its logarithm.
struct ClusterPlace {
  __device__ __forceinline__ explicit ClusterPlace(const GemmPlan& plan)
      : size(plan.cluster_down * plan.cluster_across),
        down(static_cast<int>(blockIdx.x) & (plan.cluster_down - 1)),
        across((static_cast<int>(blockIdx.x) & (size - 1)) >> plan.cluster_down / 2),
        cluster(blockIdx.x >> size / 2),
        clusters(gridDim.x >> size / 2) {}

  int size;
  int down;
  int across;
  std::uint32_t cluster;
  std::uint32_t clusters;
};

// One block's share of a cluster's work.
struct BlockWork {
  __device__ __forceinline__ BlockWork(const Sm90Params& params, const ClusterPlace& place, std::uint32_t index)
      : work(params.schedule.work(index)),
        row(static_cast<int>(work.down * params.plan.cluster_down + place.down) * params.plan.rows),
        col(static_cast<int>(work.across * params.plan.cluster_across + place.across) * params.plan.width),
        first_leaf(static_cast<int>(params.schedule.first_leaf(work.part))),
        end_leaf(static_cast<int>(params.schedule.first_leaf(work.part + 1))),
        first_k(static_cast<int>(params.schedule.first_k(first_leaf))),
        end_k(static_cast<int>(params.schedule.first_k(end_leaf))) {}

  Work work;
  int row;
  int col;
  int first_leaf;
  int end_leaf;
  int first_k;
  int end_k;
};

}  // namespace repro::cuda
