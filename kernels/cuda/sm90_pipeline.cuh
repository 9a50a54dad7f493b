// The ring of shared-memory stages between the wgmma kernel's loader and the warps that multiply.
#pragma once

#include "kernels/cuda/ptx/barrier.cuh"
#include "kernels/cuda/sm90_params.hpp"

namespace repro::cuda {

// Shared memory holds the stages (a's tile, then b's), each warp's staging, and the barriers. wgmma reads 64
// rows even where fewer were loaded: the staging keeps those reads in bounds, and their sums are never
// stored.
template <WgmmaTile kTile>
class Pipeline {
 public:
  __device__ __forceinline__ Pipeline(ptx::SharedAddress base, const Sm90Params& params)
      : base_(base),
        stages_(params.stages),
        stage_bytes_(kTile.stage_bytes(params.tiles[0].rows)),
        barriers_(base + stages_ * stage_bytes_ + kTile.warps() * params.staging_bytes) {}

  // A stage is full when both loaders' bytes have come, and empty when every warp of the cluster has read its
  // own copy. One thread of each warp that multiplies calls this: a warp can only set up one barrier at a
  // time.
  __device__ __forceinline__ void init_barriers(int warp, int cluster_size) const {
#pragma unroll
    for (int first = 0; first < kMaxStages; first += kTile.warps()) {
      if (first >= stages_) break;
      ptx::init_barrier(barriers_ + kStageBarrierBytes * (first + warp), 2);
      ptx::init_barrier(barriers_ + kStageBarrierBytes * (first + warp) + 8, kTile.warps() * cluster_size);
    }
    ptx::publish_barriers();
  }

  [[nodiscard]] __device__ __forceinline__ int staging_offset() const { return stages_ * stage_bytes_; }
  [[nodiscard]] __device__ __forceinline__ int stage_offset() const { return stage_ * stage_bytes_; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress base() const { return base_; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress full() const {
    return barriers_ + kStageBarrierBytes * stage_;
  }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress empty() const { return full() + 8; }

  [[nodiscard]] __device__ __forceinline__ bool is_full() const { return ptx::test_barrier(full(), lap_); }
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

// A block's place in its cluster.
struct ClusterPlace {
  __device__ __forceinline__ explicit ClusterPlace(const Sm90Params& params)
      : size(params.cluster_down * params.cluster_across),
        down(static_cast<int>(blockIdx.x) & (params.cluster_down - 1)),
        across((static_cast<int>(blockIdx.x) & (size - 1)) >> params.cluster_down_log2),
        cluster(blockIdx.x >> params.cluster_size_log2),
        clusters(gridDim.x >> params.cluster_size_log2) {}

  int size;
  int down;
  int across;
  std::uint32_t cluster;
  std::uint32_t clusters;
};

// One block's share of a cluster's work.
struct BlockWork {
  __device__ __forceinline__ BlockWork(const Sm90Params& params, const ClusterPlace& place,
                                       std::uint32_t index)
      : BlockWork(params, place, params.schedule.work(index)) {}

  __device__ __forceinline__ BlockWork(const Sm90Params& params, const ClusterPlace& place, const Work& work)
      : row(static_cast<int>(work.down * params.cluster_down + place.down) * params.tiles[0].rows),
        col(static_cast<int>(work.across * params.cluster_across + place.across) * params.tiles[1].rows),
        part(work.part) {
    const std::uint32_t first_leaf = params.schedule.first_leaf(part);
    const std::uint32_t end_leaf = params.schedule.first_leaf(part + 1);
    leaves = static_cast<int>(end_leaf - first_leaf);
    first_k = static_cast<int>(params.schedule.first_k(first_leaf));
    end_k = static_cast<int>(params.schedule.first_k(end_leaf));
  }

  int row;
  int col;
  std::uint32_t part;
  int leaves;
  int first_k;
  int end_k;
};

}  // namespace repro::cuda
