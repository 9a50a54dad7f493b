// How one GEMM is laid out on a GPU. A plan decides the speed alone.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/tiles.hpp"
#include "kernels/problem.hpp"

namespace repro::cuda {

enum class Kernel : std::uint8_t { wgmma, mma_sync };

struct GemmPlan {
  Kernel kernel = Kernel::mma_sync;
  int tile = 0;       // in the kernel's table
  bool swap = false;  // b gives the tile's rows and a its columns
  int rows = 0;       // wgmma may load fewer than it multiplies, so that narrow problems fill the GPU
  int width = 0;
  int blocks = 0;  // each takes tiles in turn

  // Each part is a subtree of the leaves. With several, a second kernel adds their sums.
  int parts = 1;
  std::int64_t leaves_per_part = 1;
  int spilled_levels = 0;  // of a part's tree, which wait in scratch

  // For wgmma alone. The blocks of a cluster share their loads.
  int cluster_down = 1;
  int cluster_across = 1;
  int stages = 0;
  int staging_bytes = 0;    // for each warp
  int prefetch_stages = 0;  // fetched into L2 while the stream's earlier kernel ends
  int trigger = 0;
  int evict = 0;
  int group = 8;

  [[nodiscard]] int cluster_size() const { return cluster_down * cluster_across; }

  // Scratch holds the waiting levels of each block, and then the parts' sums.
  [[nodiscard]] std::size_t spill_bytes() const {
    const int held_rows = kernel == Kernel::wgmma ? kWgmmaTiles[tile].max_rows() : rows;
    return sizeof(float) * held_rows * width * spilled_levels * blocks;
  }
  [[nodiscard]] std::size_t scratch_bytes(std::int64_t outputs) const {
    return spill_bytes() + (parts > 1 ? sizeof(float) * parts * outputs : 0);
  }
};

// Two barriers for each stage.
inline constexpr int kBarrierBytes = 2 * 8 * kMaxStages;

inline int wgmma_shared_bytes(const GemmPlan& plan) {
  const WgmmaTile& tile = kWgmmaTiles[plan.tile];
  return plan.stages * tile.stage_bytes(plan.rows) + tile.warps() * plan.staging_bytes + kBarrierBytes;
}

// How an operand lies in memory. The first two have 16-byte aligned lines, which bulk copies can take.
enum class Layout : std::uint8_t { k_major, mn_major, scattered };

inline bool has_aligned_lines(const void* data, std::int64_t unit_stride, std::int64_t line_stride) {
  constexpr std::int64_t kMaxLineStride = std::int64_t{1} << 39;  // TMA's strides end at 2^40 bytes
  return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 && unit_stride == 1 && line_stride > 0 &&
         line_stride % 8 == 0 && line_stride < kMaxLineStride;
}

inline Layout layout_of(const Operand& operand) {
  if (has_aligned_lines(operand.data, operand.k_stride, operand.row_stride)) return Layout::k_major;
  if (has_aligned_lines(operand.data, operand.row_stride, operand.k_stride)) return Layout::mn_major;
  return Layout::scattered;
}

// Whether the copy engine can store this output: rounded sums go out in whole lines, and c is not read.
inline bool takes_bulk_stores(const Output& out) {
  return out.c.dtype != DType::f32 && !out.epilogue.reads_c() && out.bias.row_stride == 0 &&
         has_aligned_lines(out.c.data, out.c.col_stride, out.c.row_stride);
}

}  // namespace repro::cuda
