// The ring of stages in shared memory, between the warp that loads and those that decode and multiply.
#pragma once

#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/shared.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/weights/cuda/sums.cuh"

namespace repro::cuda {

inline constexpr int kTileSteps = weights::kTileDepth / weights::kStepDepth;

// A stage has slabs of a, and then each strip's tiles. A slab has a line of 64 k for each row, swizzled as
// TMA does it.
template <int kRowsOfA>
struct StageShape {
  static constexpr int kWidth = kRowsOfA;
  static constexpr int kSums = kWidth / 2;
  static constexpr int kTiles = WeightsPlan::stage_tiles(kWidth);
  static constexpr int kSteps = kTiles * kTileSteps;
  static constexpr int kSlabBytes = kWidth * kSlabLineBytes;
  static constexpr int kTilesAt = kSteps / kSlabSteps * kSlabBytes;

  // Of a step, before the swizzle.
  __device__ __forceinline__ static int line_offset(int step) {
    return step / kSlabSteps * kSlabBytes + step % kSlabSteps * kStepBytes;
  }
};

// After the stages come a full and an empty barrier for each.
class Ring {
 public:
  __device__ __forceinline__ Ring(const WeightsParams& params, const std::byte* shared)
      : params_(params), barriers_(ptx::shared_address(shared) + params.stages * params.stage_bytes) {}

  // A stage is empty when so many have said that they have read it. Without TMA each lane of the loader
  // arrives twice: for what it stored, and for its copies.
  __device__ __forceinline__ void init_barriers(int readers) const {
    for (int stage = 0; stage < params_.stages; ++stage) {
      ptx::init_barrier(barriers_ + 16 * stage, ptx::kHasTma && params_.has_a_map ? 1 : 64);
      ptx::init_barrier(barriers_ + 16 * stage + 8, readers);
    }
    if constexpr (ptx::kHasTma) ptx::publish_barriers();
  }

  [[nodiscard]] __device__ __forceinline__ int offset() const { return stage_ * params_.stage_bytes; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress full() const { return barriers_ + 16 * stage_; }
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

// Those that the matrix has.
__device__ __forceinline__ int strips_of(const WeightsParams& params, const WeightsWork& work) {
  return min(params.plan.rows / weights::kTileRows,
             static_cast<int>(params.weights.layout.strips - work.col / weights::kTileRows));
}

// DRAM would idle between two kernels. L2 is where writes land, so this may come before the wait for the
// earlier one.
__device__ __forceinline__ void prefetch_first_tiles(const WeightsParams& params, int strip) {
  constexpr int kBytes = 64 << 10;
  WeightsWork work{};
  if (params.groups.exist() || !TileWalk().next(params, work) || work.row != 0 ||
      strip >= strips_of(params, work))
    return;
  const auto bytes = static_cast<int>(min(std::int64_t{kBytes}, params.weights.layout.strip_bytes));
  if (ptx::elect_one())
    ptx::prefetch_bytes_to_l2(params.weights.tile(0, work.col / weights::kTileRows + strip), bytes);
}

// By one thread.
template <class Shape>
__device__ __forceinline__ void load_stages_in_bulk(const WeightsParams& params, Ring ring,
                                                    ptx::SharedAddress shared) {
  const weights::Layout& layout = params.weights.layout;
  const std::uint64_t a_policy = ptx::l2_policy(false);
  const std::uint64_t weights_policy = ptx::l2_policy(params.reads_weights_once);
  const auto tiles = static_cast<int>(layout.tiles_in_strip);
  WeightsWork work{};
  for (TileWalk walk; walk.next(params, work);) {
    const int strips = strips_of(params, work);
    const std::byte* source = params.weights.tile(work.product, work.col / weights::kTileRows);
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile += Shape::kTiles) {
      const int bytes = min(Shape::kTiles, tiles - tile) * layout.tile_bytes;
      const ptx::SharedAddress stage = shared + ring.offset();
      ring.wait_until_empty();
      ptx::arrive_expecting(ring.full(), Shape::kTilesAt + strips * bytes);
#pragma unroll 1
      for (int strip = 0; strip < strips; ++strip) {
        ptx::load_bytes(stage + Shape::kTilesAt + strip * Shape::kTiles * layout.tile_bytes,
                        source + strip * layout.strip_bytes, bytes, ring.full(), weights_policy);
      }
      ptx::load_box(stage, params.a_map, {0, static_cast<int>(work.row), tile * (kTileSteps / kSlabSteps)},
                    ring.full(), a_policy);
      source += bytes;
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

// By one warp, for tiles of one strip, on any GPU and for any layout of a.
template <class Shape>
__device__ __forceinline__ void load_stages_in_pieces(const WeightsParams& params, Ring ring,
                                                      ptx::SharedAddress shared) {
  const weights::Layout& layout = params.weights.layout;
  const auto tiles = static_cast<int>(layout.tiles_in_strip);
  WeightsWork work{};
  for (TileWalk walk; walk.next(params, work);) {
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile += Shape::kTiles) {
      const std::byte* const source = params.weights.tile(work.product, work.col / weights::kTileRows, tile);
      const int bytes = min(Shape::kTiles, tiles - tile) * layout.tile_bytes;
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

// A block's first steps. Its last warp or warpgroup loads. Returns this warp's index, as the compiler knows
// it to be the same in every lane.
__device__ __forceinline__ int start_block(const WeightsParams& params, const Ring& ring, int warpgroups,
                                           int readers) {
  const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0);
  if constexpr (ptx::kHasTma) {
    if (warp == 4 * warpgroups && ptx::elect_one()) {
      if (params.has_a_map) ptx::prefetch_tensor_map(params.a_map);
      ring.init_barriers(readers);
    }
    prefetch_first_tiles(params, warp);
  } else if (threadIdx.x == 0) {
    ring.init_barriers(readers);
  }
  __syncthreads();
  ptx::follow_earlier_grid(false);
  return warp;
}

}  // namespace repro::cuda
