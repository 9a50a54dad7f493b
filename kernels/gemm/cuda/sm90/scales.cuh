// The two warps of the wgmma kernel that bring each stage its block scales, one for each operand. Whatever
// their kinds and strides, a slab gets one for each row and one for each column.
#pragma once

#include "kernels/gemm/cuda/sm90/pipeline.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {

static __device__ float absent_scale = 1;

// Then only the first is loaded, and a part takes one instruction less for each sum.
template <WgmmaTile kTile>
__device__ __forceinline__ bool columns_share_a_scale(const Sm90Params& params, int col) {
  const Scales& scales = params.scales[1].scales;
  const std::int64_t first = scales.first_row + params.tiles[1].first_loaded(col);
  return scales.row_stride == 0 || first >> scales.row_shift == (first + kTile.width - 1) >> scales.row_shift;
}

// It shares a scheduler with two busy warps, so the loop over stages only copies and adds.
template <WgmmaTile kTile, int kOperand>
__device__ __forceinline__ void load_scales(const Sm90Params& params, const ClusterPlace& place,
                                            Pipeline<kTile> pipeline) {
  constexpr int kShare = arith::ceil_div(kOperand == 0 ? kTile.max_rows() : kTile.width, 32);
  const int lane = static_cast<int>(threadIdx.x % 32);
  const OperandTile& tile = params.tiles[kOperand];
  ptx::wait_for_earlier_grid();
  for (BlockWork block(params, place); block.exists; block.advance(params, place)) {
    const PartRange range(params, block.part);
    const int first_slab = range.first_k / arith::kPartDepth;
    const Scales scales = params.scales[kOperand].of(block.product);
    const int first_row = tile.first_loaded(kOperand == 0 ? block.row : block.col);
    const int wanted = kOperand == 1 && columns_share_a_scale<kTile>(params, block.col) ? 1 : tile.rows;
    const int rows_left = min(wanted, (kOperand == 0 ? block.row_end : block.col_end) - first_row) - lane;
    const float* sources[kShare];
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      sources[i] =
          scales.data == nullptr ? &absent_scale : scales.address(first_row + lane + 32 * i, first_slab);
    }
#pragma unroll 1
    for (int slabs = arith::ceil_div(range.end_k, arith::kPartDepth) - first_slab; slabs > 0;
         slabs -= kTile.slabs) {
      const ptx::SharedAddress target =
          pipeline.base() + pipeline.scales_offset() + 4 * (kOperand * kTile.max_rows() + lane);
      pipeline.wait_until_empty();
#pragma unroll
      for (int i = 0; i < kTile.slabs * kShare; ++i) {
        const int slab = i / kShare;
        ptx::copy_async_if<4>(slab < slabs && i % kShare * 32 < rows_left,
                              target + slab * (kTile.scale_bytes() / kTile.slabs) + i % kShare * 32 * 4,
                              sources[i % kShare]);
        sources[i % kShare] += scales.part_stride;
      }
      ptx::arrive_after_copies(pipeline.full());
      pipeline.advance();
    }
  }
  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

}  // namespace repro::cuda
