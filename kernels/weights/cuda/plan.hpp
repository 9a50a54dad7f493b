// How a product with quantised weights is laid out on a GPU. A plan decides the speed alone.
#pragma once

#include <algorithm>

#include "kernels/cuda/alignment.hpp"
#include "kernels/weights/cuda/activations.hpp"
#include "kernels/weights/problem.hpp"

namespace repro::cuda {

enum class WeightsKernel : std::uint8_t {
  wgmma,     // decodes weights into a's type, on Hopper
  relay,     // the same for one strip, whose chain several warpgroups take in turn
  portable,  // the same, by mma.sync and for any layout of a
  thin,      // GGUF's blocks: warps take a strip's parts side by side
  tiled,     // GGUF's blocks: each warp takes all of K
};

// In every kernel the weights are the tensor cores' first operand, so a few rows of a waste little.
struct WeightsPlan {
  // A warp's share of a `tiled` block.
  static constexpr int kWarpRows = 32;
  static constexpr int kWarpWidth = 32;
  static constexpr int kTiledStages = 2;
  // Of the kernels that decode.
  static constexpr int kMostStages = 8;
  static constexpr int kBarrierBytes = 16 * kMostStages;
  static constexpr int stage_tiles(int width) { return width <= 32 ? 2 : 1; }

  WeightsKernel kernel = WeightsKernel::portable;
  int rows = 0;   // of weights, in a block's tile
  int width = 0;  // rows of a
  int blocks_per_sm = 1;
  int runners = 1;  // the warpgroups of a relay

  bool operator==(const WeightsPlan&) const = default;

  [[nodiscard]] constexpr bool decodes() const {
    return kernel != WeightsKernel::thin && kernel != WeightsKernel::tiled;
  }

  [[nodiscard]] constexpr int sums_per_thread() const {
    if (decodes()) return width / 2;
    return kernel == WeightsKernel::thin ? 1 : kWarpWidth;
  }

  [[nodiscard]] int stage_bytes(const weights::Layout& layout) const {
    const int tiles_bytes = rows / layout.tile_rows * layout.tile_bytes;
    // The swizzle wants each stage at a multiple of 1024.
    if (decodes())
      return arith::round_up(stage_tiles(width) * (tiles_bytes + width * 2 * weights::kTileDepth), 1024);
    return weights::kPartDepth / layout.tile_depth * tiles_bytes +
           width * static_cast<int>(sizeof(ActivationPart));
  }

  // After the stages: their barriers, and the sums that a relay hands on.
  [[nodiscard]] int other_shared_bytes() const {
    return kBarrierBytes + (runners > 1 ? 4 * rows * width : 0);
  }

  // Of the kernels that decode. CUDA keeps 1 KiB for each block.
  [[nodiscard]] int stages(const weights::Layout& layout, int shared_bytes_per_sm) const {
    return std::min((shared_bytes_per_sm / blocks_per_sm - 1024 - other_shared_bytes()) / stage_bytes(layout),
                    kMostStages);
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
