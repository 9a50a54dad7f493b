// The two warps of Hopper's kernel that bring each stage its block scales, one for each operand. Whatever
// their kinds and strides, a slab gets one for each row and one for each column.
#pragma once

#include "kernels/cuda/alignment.hpp"
#include "kernels/gemm/cuda/sm90/pipeline.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {

static __device__ float absent_scale = 1;

// Then only each span's first is loaded, and a part takes one instruction less for each sum.
template <HopperTile kTile>
__device__ __forceinline__ bool spans_share_scales(const Sm90Params& params, int col) {
  const Scales& scales = params.scales[1].scales;
  const std::int64_t first = scales.first_row + params.tiles[1].first_loaded(col);
  const bool one_scale = first >> scales.row_shift == (first + kTile.width - 1) >> scales.row_shift;
  return scales.row_stride == 0 || one_scale || ((first | 1 << scales.row_shift) % kTile.scale_span() == 0);
}

// Its instructions delay the two warps that share its scheduler, so each usual layout has a short loop.
template <HopperTile kTile>
__device__ __forceinline__ void load_scales(const Sm90Params& params, const ClusterPlace& place,
                                            Pipeline<kTile> pipeline, int operand, BlockWork block) {
  constexpr int kMostRows = kTile.max_rows() > kTile.width ? kTile.max_rows() : kTile.width;
  const int lane = static_cast<int>(threadIdx.x % 32);
  const OperandTile& tile = params.tiles[operand];
  const Scales& layout = params.scales[operand].scales;
  for (bool has_waited = false; block.exists; block.advance(params, place), has_waited = true) {
    const PartRange range(params, block.part);
    const int first_slab = range.first_k / arith::kPartDepth;
    const int first_row = tile.first_loaded(operand == 0 ? block.row : block.col);
    const int rows = min(tile.rows, (operand == 0 ? block.row_end : block.col_end) - first_row);
    const auto address_of = [&](int row) {
      return layout.data == nullptr
                 ? &absent_scale
                 : params.scales[operand].of(block.product).address(first_row + row, first_slab);
    };
    // Calls copy(wanted, target, source) for each slab, from this lane's first row and place.
    const auto fill_stages = [&](int row, int first_place, const auto& copy) {
      const float* source = address_of(row);
      std::int64_t stride = layout.part_stride;
      int offset = 4 * (operand * kTile.max_rows() + first_place);
      ptx::compute_now(source);
      ptx::compute_now(stride);
      ptx::compute_now(offset);
      if (!has_waited) ptx::wait_for_earlier_grid();
#pragma unroll 1
      for (int slabs = arith::ceil_div(range.end_k, arith::kPartDepth) - first_slab; slabs > 0;
           slabs -= kTile.slabs) {
        pipeline.wait_until_empty();
#pragma unroll
        for (int slab = 0; slab < kTile.slabs; ++slab, source += stride) {
          copy(slab == 0 || slab < slabs,
               pipeline.scales() + offset + slab * (kTile.scale_bytes() / kTile.slabs), source);
        }
        ptx::arrive_after_copies(pipeline.full());
        pipeline.advance();
      }
    };

    if (operand == 1 && spans_share_scales<kTile>(params, block.col)) {
      const int row = lane * kTile.scale_span();
      fill_stages(row, lane, [&](bool wanted, ptx::SharedAddress target, const float* source) {
        ptx::copy_async_if<4>(wanted && row < rows, target, source);
      });
    } else if (layout.row_stride == 1 && layout.row_shift == 0 && (rows | layout.part_stride) % 4 == 0 &&
               reinterpret_cast<std::uintptr_t>(address_of(0)) % kPieceBytes == 0) {
      fill_stages(4 * lane, 4 * lane, [&](bool wanted, ptx::SharedAddress target, const float* source) {
#pragma unroll
        for (int down = 0; down < kMostRows; down += 128)
          ptx::copy_async_if<kPieceBytes>(wanted && 4 * lane + down < rows, target + 4 * down, source + down);
      });
    } else {
      // A block of several rows is left after some steps of 32.
      const int in_block = static_cast<int>(layout.first_row) + first_row + lane;
      const int block_mask = (1 << layout.row_shift) - 1;
      const std::int64_t step = layout.row_shift == 0 ? 32 * layout.row_stride : layout.row_stride;
      fill_stages(lane, lane, [&](bool wanted, ptx::SharedAddress target, const float* source) {
#pragma unroll
        for (int down = 0; down < kMostRows; down += 32) {
          ptx::copy_async_if<4>(wanted && lane + down < rows, target + 4 * down, source);
          if (((in_block + down + 32) & block_mask) < 32) source += step;
        }
      });
    }
  }
  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

}  // namespace repro::cuda
