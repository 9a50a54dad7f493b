// The ring of shared-memory stages between Hopper's kernel's loader and the warps that multiply.
#pragma once

#include "kernels/gemm/cuda/sm90/params.hpp"
#include "kernels/ptx/barrier.cuh"

namespace repro::cuda {

// Shared memory holds the stages (a's tile, then b's), each warp's staging, the barriers, and the stages'
// block scales. wgmma reads 64 rows even where fewer were loaded: the staging keeps those reads in bounds,
// and their sums are never stored.
template <HopperTile kTile>
class Pipeline {
 public:
  __device__ __forceinline__ Pipeline(ptx::SharedAddress base, const Sm90Params& params)
      : base_(base),
        stages_(params.stages),
        stage_bytes_(kTile.stage_bytes(params.tiles[0].rows)),
        barriers_(base + stages_ * stage_bytes_ + kTile.warps() * params.staging_bytes) {}

  // A stage is full when both loaders' bytes and any scales have come. It is empty when every warp of the
  // cluster has read its own copy, and every lane of this block any scales. One thread of each warp that
  // multiplies calls this: a warp can only set up one barrier at a time.
  __device__ __forceinline__ void init_barriers(int warp, int cluster_size, bool block_scales) const {
#pragma unroll
    for (int first = 0; first < kMaxStages; first += kTile.warps()) {
      if (first >= stages_) break;
      ptx::init_barrier(barriers_ + kStageBarrierBytes * (first + warp), block_scales ? 2 + 2 * 32 : 2);
      ptx::init_barrier(barriers_ + kStageBarrierBytes * (first + warp) + 8,
                        kTile.warps() * (cluster_size + (block_scales ? 32 : 0)));
    }
    ptx::publish_barriers();
  }

  [[nodiscard]] __device__ __forceinline__ int staging_offset() const { return stages_ * stage_bytes_; }
  [[nodiscard]] __device__ __forceinline__ int stage_offset() const { return stage_ * stage_bytes_; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress scales() const {
    return barriers_ + kMaxStages * kStageBarrierBytes + stage_ * kTile.scale_bytes();
  }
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

// The runs in a block's work, and their range of k.
struct PartRange {
  __device__ __forceinline__ PartRange(const Sm90Params& params, std::uint32_t part)
      : first_run(params.schedule.first_run(part)),
        runs(static_cast<int>(params.schedule.first_run(part + 1) - first_run)),
        first_k(static_cast<int>(params.schedule.first_k(first_run))),
        end_k(static_cast<int>(params.schedule.first_k(first_run + runs))) {
    // A part of empty runs must load nothing, even if it lies within a slab.
    if (first_k == end_k) first_k = end_k = 0;
  }

  std::uint32_t first_run;
  int runs;
  int first_k;
  int end_k;
};

// A block's share of its cluster's work, one tile after another.
class BlockWork {
 public:
  template <bool kMayHaveGroups>
  static __device__ __forceinline__ BlockWork first(const Sm90Params& params, const ClusterPlace& place) {
    BlockWork block;
    block.index_ = place.cluster;
    block.find<kMayHaveGroups>(params, place);
    return block;
  }

  template <bool kMayHaveGroups = true>
  __device__ __forceinline__ void advance(const Sm90Params& params, const ClusterPlace& place) {
    index_ += place.clusters;
    find<kMayHaveGroups>(params, place);
  }

  bool exists = false;
  int row = 0;
  int col = 0;
  int row_end = 0;  // of the product
  int col_end = 0;
  std::uint32_t product = 0;
  std::uint32_t part = 0;

 private:
  template <bool kMayHaveGroups>
  __device__ __forceinline__ void find(const Sm90Params& params, const ClusterPlace& place) {
    Work<std::uint32_t> work{};
    exists = params.schedule.find<kMayHaveGroups>(index_, params.groups, cursor_, work);
    row = static_cast<int>(work.row) + place.down * params.tiles[0].rows;
    col = static_cast<int>(work.col) + place.across * params.tiles[1].rows;
    row_end = static_cast<int>(work.row_end);
    col_end = static_cast<int>(work.col_end);
    product = work.product;
    part = work.part;
  }

  std::uint32_t index_ = 0;
  GroupCursor cursor_;
};

}  // namespace repro::cuda
