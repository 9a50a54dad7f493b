// What the kernels of GGUF's blocks share in loading and walking through K.
#pragma once

#include "kernels/ptx/copy.cuh"
#include "kernels/weights/cuda/blocks/part.cuh"
#include "kernels/weights/cuda/ring.cuh"
#include "kernels/weights/cuda/sums.cuh"

namespace repro::cuda {

inline constexpr int kRowBytes = sizeof(ActivationPart);
// The arrivals at a full barrier of a warp that has loaded its share.
inline constexpr int kLoaderArrivals = ptx::kHasTma ? 1 : 32;

// The blocks of 32 from this part's start to the end of K.
__device__ __forceinline__ int blocks_left(const WeightsParams& params, int part) {
  return static_cast<int>(params.weights.layout.cols / weights::kSubBlock) - part * kSubBlocks;
}

// One warp's loads into a stage, once that is empty.
class StageLoads {
 public:
  __device__ __forceinline__ StageLoads(Ring& ring, const std::byte* shared)
      : ring_(ring), stage_(ptx::shared_address(shared) + ring.offset()) {
    ring.wait_until_empty();
  }

  __device__ __forceinline__ void copy(int offset, const void* source, int bytes, bool is_read_once) {
    if constexpr (ptx::kHasTma) {
      if (ptx::elect_one())
        ptx::load_bytes(stage_ + offset, source, bytes, ring_.full(), ptx::l2_policy(is_read_once));
      bytes_ += bytes;
    } else {
      for (int at = static_cast<int>(threadIdx.x % 32) * 16; at < bytes; at += 32 * 16)
        ptx::copy_async_if<16>(true, stage_ + offset + at, static_cast<const std::byte*>(source) + at);
    }
  }

  // Needs TMA.
  __device__ __forceinline__ void copy_box(int offset, const CUtensorMap& map, ptx::Coordinates at,
                                           int bytes) {
    if (ptx::elect_one()) ptx::load_box(stage_ + offset, map, at, ring_.full(), ptx::l2_policy(false));
    bytes_ += bytes;
  }

  // Parts of one strip, up to its end.
  template <class Weights>
  __device__ __forceinline__ void copy_parts(int offset, const WeightsParams& params, const WeightsWork& work,
                                             int strip, int first, int parts) {
    const std::int64_t start = std::int64_t{first} * Weights::kBytes;
    copy(offset, params.weights.tile(work.product, work.col / weights::kTileRows + strip) + start,
         static_cast<int>(
             min(std::int64_t{parts} * Weights::kBytes, params.weights.layout.strip_bytes - start)),
         params.reads_weights_once);
  }

  __device__ __forceinline__ void finish() {
    if constexpr (ptx::kHasTma) {
      if (ptx::elect_one()) ptx::arrive_expecting(ring_.full(), bytes_);
    } else {
      ptx::arrive_after_copies(ring_.full());
    }
    ring_.advance();
  }

 private:
  Ring& ring_;
  ptx::SharedAddress stage_;
  int bytes_ = 0;
};

// A thread must not end before its copies do.
__device__ __forceinline__ void await_own_copies() {
  if constexpr (!ptx::kHasTma) {
    ptx::commit_copies();
    ptx::wait_for_copies<0>();
  }
}

// For blocks in which every warp loads a share of each stage, one part ahead, and takes its own sums through
// all of K. `Product` has `begin`, `load` and `add_part`.
template <class Product>
__device__ __forceinline__ void multiply_tiles_by_parts(const WeightsParams& params,
                                                        const std::byte* shared) {
  constexpr int kSums = Product::kStrips * Product::kWidth / 2;
  const int warp = warp_of_block();
  Product product(params, warp);
  Ring filling(params, shared);
  Ring reading(params, shared);
  if (warp == 0)
    filling.init_barriers(static_cast<int>(blockDim.x / 32) * kLoaderArrivals, static_cast<int>(blockDim.x));
  __syncthreads();
  ptx::follow_earlier_grid(true);
  TileWalk walk;
  for (walk.advance(params); walk.has_work; walk.advance(params)) {
    const WeightsWork& work = walk.work;
    const auto load = [&](int part) {
      StageLoads loads(filling, shared);
      product.load(loads, work, part);
      loads.finish();
    };
    const SumsPlace place = product.begin(work);
    load(0);
    float sums[kSums];
    LocalTree<kSums> tree;
    int part = 0;
#pragma unroll 1
    for (int run = 0; run < params.runs; ++run) {
#pragma unroll
      for (float& sum : sums) sum = 0;
#pragma unroll 1
      for (const int end = end_of_run(params, run); part < end; ++part) {
        if (part + 1 < params.parts) load(part + 1);
        reading.wait_until_full();
        if (place.row < static_cast<int>(work.row_end))
          product.add_part(sums, shared + reading.offset(), part);
        ptx::arrive(reading.empty());
        reading.advance();
      }
      tree.add_run(sums, run, params.runs);
    }
    store_sums<Product::kStrips, Product::kWidth>(sums, tree, params, work, place);
    __syncwarp();
  }
  await_own_copies();
}

}  // namespace repro::cuda
