// The stages between the warp that loads and those that decode and multiply.
#pragma once

#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/weights/cuda/ring.cuh"
#include "kernels/weights/cuda/sums.cuh"

namespace repro::cuda {

inline constexpr int kTileSteps = weights::kTileDepth / weights::kStepDepth;

// A stage has slabs of a, and then each band's tiles. A slab has a line of 64 k for each row, swizzled as
// TMA does it.
template <int kRowsOfA, int kTilesAlongK = WeightsPlan::stage_tiles(kRowsOfA)>
struct StageShape {
  static constexpr int kWidth = kRowsOfA;
  static constexpr int kSums = kWidth / 2;
  static constexpr int kTiles = kTilesAlongK;
  static constexpr int kSteps = kTiles * kTileSteps;
  static constexpr int kSlabBytes = kWidth * kSlabLineBytes;
  static constexpr int kTilesAt = kSteps / kSlabSteps * kSlabBytes;

  // Of a step, before the swizzle.
  __device__ __forceinline__ static int line_offset(int step) {
    return step / kSlabSteps * kSlabBytes + step % kSlabSteps * kStepBytes;
  }
};

// DRAM would idle between two kernels. L2 is where writes land, so this may come before the wait for the
// earlier one. The blocks that share a band each take a stretch of it.
__device__ __forceinline__ void prefetch_first_tiles(const WeightsParams& params, const WeightsWork& work) {
  constexpr std::int64_t kBytesOfStrip = 16 << 10;
  if (work.row != 0) return;
  const auto bytes = static_cast<int>(min(kBytesOfStrip, params.weights.layout.strip_bytes));
  const int warp = warp_of_block();
  const auto strip = static_cast<int>(work.col / weights::kTileRows) + warp;
  const int in_band = strip % weights::kBandStrips;
  if (warp < strips_of(params, work) && ptx::elect_one())
    ptx::prefetch_bytes_to_l2(params.weights.tile(0, strip - in_band) + in_band * bytes, bytes);
}

// By one thread. Every cycle that it takes is one that its neighbours lack.
template <class Shape>
__device__ __forceinline__ void load_stages_in_bulk(const WeightsParams& params, TileWalk walk, Ring ring,
                                                    ptx::SharedAddress shared) {
  const weights::Layout& layout = params.weights.layout;
  const std::uint64_t a_policy = ptx::l2_policy(false);
  const std::uint64_t weights_policy = ptx::l2_policy(params.reads_weights_once);
  const auto tiles = static_cast<int>(layout.tiles_in_strip);
  const int tiles_bytes = weights::kBandStrips * layout.tile_bytes;
  const std::int64_t band_bytes = weights::kBandStrips * layout.strip_bytes;
  for (; walk.has_work; walk.advance(params)) {
    const WeightsWork& work = walk.work;
    const int bands = strips_of(params, work) / weights::kBandStrips;
    const std::byte* source = params.weights.tile(work.product, work.col / weights::kTileRows);
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile += Shape::kTiles) {
      static_assert(Shape::kTiles <= 2);
      const int bytes = Shape::kTiles == 2 && tile + 1 < tiles ? 2 * tiles_bytes : tiles_bytes;
      const ptx::SharedAddress stage = shared + ring.offset();
      ring.wait_until_empty();
      ptx::arrive_expecting(ring.full(), Shape::kTilesAt + bands * bytes);
      ptx::load_bytes(stage + Shape::kTilesAt, source, bytes, ring.full(), weights_policy);
      ptx::load_box(stage, params.a_map, {0, static_cast<int>(work.row), tile * (kTileSteps / kSlabSteps)},
                    ring.full(), a_policy);
#pragma unroll 1
      for (int band = 1; band < bands; ++band) {
        ptx::load_bytes(stage + Shape::kTilesAt + band * Shape::kTiles * tiles_bytes,
                        source + band * band_bytes, bytes, ring.full(), weights_policy);
      }
      source += Shape::kTiles * tiles_bytes;
      ring.advance();
    }
  }
}

// What lies past the last row or k is never stored or never multiplied.
template <class Shape>
__device__ __forceinline__ void copy_lines(const WeightsParams& params, const WeightsWork& work, int first_k,
                                           ptx::SharedAddress stage) {
  constexpr int kPieces = 2 * Shape::kSteps;
  const Operand& a = params.a;
  const auto lane = static_cast<int>(threadIdx.x % 32);
  const int piece = lane % kPieces;
  const int k = first_k + 8 * piece;
  const int lines =
      k < params.weights.layout.cols ? min(Shape::kWidth, static_cast<int>(work.row_end - work.row)) : 0;
  for (int line = lane / kPieces; line < lines; line += 32 / kPieces) {
    const auto* const source =
        static_cast<const std::uint16_t*>(a.data) + (work.row + line) * a.row_stride + k * a.k_stride;
    const ptx::SharedAddress target =
        stage + piece / 8 * Shape::kSlabBytes + line * kSlabLineBytes + (piece ^ line) % 8 * 16;
    if (params.has_aligned_a) {
      ptx::copy_async_if<16>(true, target, source);
    } else {
      for (int i = 0; i < 8; ++i) ptx::shared_at<std::uint16_t>(target + 2 * i) = source[i * a.k_stride];
    }
  }
}

// By one warp, for tiles of one band, on any GPU and for any layout of a.
template <class Shape>
__device__ __forceinline__ void load_stages_in_pieces(const WeightsParams& params, TileWalk walk, Ring ring,
                                                      ptx::SharedAddress shared) {
  const weights::Layout& layout = params.weights.layout;
  const auto tiles = static_cast<int>(layout.tiles_in_strip);
  for (; walk.has_work; walk.advance(params)) {
    const WeightsWork& work = walk.work;
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile += Shape::kTiles) {
      const std::byte* const source = params.weights.tile(work.product, work.col / weights::kTileRows, tile);
      const int bytes = min(Shape::kTiles, tiles - tile) * weights::kBandStrips * layout.tile_bytes;
      const ptx::SharedAddress stage = shared + ring.offset();
      ring.wait_until_empty();
      for (int at = static_cast<int>(threadIdx.x % 32) * 16; at < bytes; at += 32 * 16)
        ptx::copy_async_if<16>(true, stage + Shape::kTilesAt + at, source + at);
      copy_lines<Shape>(params, work, tile * weights::kTileDepth, stage);
      ptx::arrive(ring.full());
      ptx::arrive_after_copies(ring.full());
      ring.advance();
    }
  }
  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

// A block's first steps, as far as its first tile.
__device__ __forceinline__ TileWalk start_block(const WeightsParams& params, const auto& init_barriers) {
  if (warp_of_block() == static_cast<int>(blockDim.x / 32) - 1) {
    if constexpr (ptx::kHasTma) {
      if (params.has_a_map && threadIdx.x % 32 == 0) ptx::prefetch_tensor_map(params.a_map);
    }
    init_barriers();
  }
  // The earlier kernel may be writing the groups' ends.
  if (params.groups.exist()) ptx::wait_for_earlier_grid();
  TileWalk walk;
  walk.advance(params);
  if constexpr (ptx::kHasTma) {
    if (!params.groups.exist()) prefetch_first_tiles(params, walk.work);
  }
  __syncthreads();
  ptx::follow_earlier_grid(false);
  return walk;
}

}  // namespace repro::cuda
