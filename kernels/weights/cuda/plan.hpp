// How a product with quantised weights is laid out on a GPU. A plan decides the speed alone.
#pragma once

#include <algorithm>

#include "kernels/cuda/alignment.hpp"
#include "kernels/gemm/cuda/common/tiles.hpp"
#include "kernels/weights/cuda/activations.hpp"
#include "kernels/weights/problem.hpp"

namespace repro::cuda {

enum class WeightsKernel : std::uint8_t {
  wgmma,     // decodes weights into a's type, on Hopper
  relay,     // the same for up to four strips, whose chains several warpgroups take in turn
  portable,  // the same, by mma.sync and for any layout of a
  thin,      // GGUF's blocks: warps take a strip's parts side by side
  tiled,     // GGUF's blocks: each warp takes all of K
  wide,      // the same, by wgmma
};

inline constexpr int kWarpgroupThreads = 128;

// In every kernel the weights are the tensor cores' first operand, so a few rows of a waste little.
struct WeightsPlan {
  static constexpr int kMostStages = 16;
  static constexpr int kStageBarrierBytes = 32;
  static constexpr int kBarrierBytes = kMostStages * kStageBarrierBytes;
  // What a stage has along K: a thin block's parts, a wide block's slabs of a, and the other kernels' tiles.
  static constexpr int kThinParts = 4;
  static constexpr int kPartSlabs = 3;
  static constexpr int stage_tiles(int width) { return width <= 32 ? 2 : 1; }
  // A relay's warpgroups, and the tiles of a pass. Longer passes hand on less often, but need more registers.
  static constexpr int runners(int strips, int width) {
    return strips < weights::kBandStrips || width == 16 ? 2 : 3;
  }
  static constexpr int pass_tiles(int strips, int width) { return runners(strips, width) == 2 ? 4 : 2; }

  WeightsKernel kernel = WeightsKernel::portable;
  int rows = 0;   // of weights, in a block's tile
  int width = 0;  // rows of a
  int blocks_per_sm = 1;

  bool operator==(const WeightsPlan&) const = default;

  [[nodiscard]] REPRO_HOST_DEVICE constexpr int strips() const {
    return static_cast<int>(static_cast<unsigned>(rows) / weights::kTileRows);
  }
  [[nodiscard]] constexpr bool decodes() const { return kernel <= WeightsKernel::portable; }
  [[nodiscard]] constexpr int sums_per_thread() const {
    return kernel == WeightsKernel::tiled ? 32 : width / 2;
  }
  [[nodiscard]] constexpr int tiles_in_stage() const {
    return kernel == WeightsKernel::relay ? pass_tiles(strips(), width) * weights::kBandStrips / strips()
                                          : stage_tiles(width);
  }
  // The rows of a that a thin block's stage has room for.
  [[nodiscard]] REPRO_HOST_DEVICE constexpr int thin_rows(std::int64_t all) const {
    return all < width ? static_cast<int>(all) : width;
  }

  [[nodiscard]] int stage_bytes(const weights::ProductProblem& problem) const {
    constexpr int kRowBytes = sizeof(ActivationPart);
    // The swizzle wants each stage at a multiple of this.
    constexpr int kAlignment = 8 * kSlabLineBytes;
    const weights::Layout& layout = problem.weights.layout;
    if (decodes()) {
      const int tiles_bytes = strips() * layout.tile_bytes;
      return arith::round_up(tiles_in_stage() * (tiles_bytes + width * 2 * weights::kTileDepth), kAlignment);
    }
    const int parts_bytes = strips() * weights::kPartDepth / layout.tile_depth * layout.tile_bytes;
    if (kernel == WeightsKernel::tiled) return parts_bytes + width * kRowBytes;
    if (kernel == WeightsKernel::wide)
      return arith::round_up(parts_bytes + kPartSlabs * width * kSlabLineBytes, kAlignment);
    return arith::round_up(
        kThinParts * (parts_bytes + 4 * rows * width + thin_rows(problem.gemm.out.rows) * kRowBytes),
        kSlabLineBytes);
  }

  // After the stages: their barriers, and the sums that a relay hands on.
  [[nodiscard]] int other_shared_bytes() const {
    return kBarrierBytes + (kernel == WeightsKernel::relay ? 4 * 64 * width : 0);
  }

  // Blocks that left much room would crowd onto the SMs that the call's first kernel leaves first.
  [[nodiscard]] int most_stages() const { return decodes() ? 8 : kMostStages; }

  // CUDA keeps 1 KiB for each block, and the next call's first kernel may need some to start early.
  [[nodiscard]] int stages(const weights::ProductProblem& problem, int shared_bytes_per_sm) const {
    const int bytes =
        (shared_bytes_per_sm - (decodes() ? 0 : 1024)) / blocks_per_sm - 1024 - other_shared_bytes();
    return std::min(bytes / stage_bytes(problem), most_stages());
  }
};

// The levels of the runs' tree that a thread can keep. They stay within the stack that CUDA reserves anyway.
constexpr int kept_tree_levels(int sums_per_thread) { return std::min(192 / sums_per_thread, 27); }

// Whether weights are decoded in 16-bit arithmetic. The others go through f32, and have fewer tiles.
constexpr bool decodes_quickly(const weights::Layout& layout, DType into) {
  return layout.format == WeightFormat::int4 ? layout.scale_type == into
                                             : layout.format == WeightFormat::mxfp4 && into == DType::bf16;
}

inline bool has_aligned_rows(const Operand& a) {
  return has_aligned_lines(a.dtype, a.k_stride, a.row_stride) && has_aligned_starts(a.data, {});
}

// TMA reads a in whole lines of 64 k.
inline bool suits_tma(const weights::ProductProblem& problem) {
  return problem.gemm.k % 64 == 0 && has_aligned_rows(problem.gemm.a);
}

}  // namespace repro::cuda
