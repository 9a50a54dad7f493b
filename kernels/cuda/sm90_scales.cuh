// The warp of the wgmma kernel that brings each stage its block scales. Whatever their kinds and strides, a
// slab gets one for each row and one for each column.
#pragma once

#include "kernels/cuda/ptx/copy.cuh"
#include "kernels/cuda/sm90_pipeline.cuh"

namespace repro::cuda {

static __device__ float absent_scale = 1;

// Then only the first is loaded, and a part takes one instruction less for each sum.
template <WgmmaTile kTile>
__device__ __forceinline__ bool columns_share_a_scale(const Sm90Params& params, int col) {
  const Scales& scales = params.scales[1].scales;
  const std::int64_t first = scales.first_row + params.tiles[1].first_loaded(col);
  return scales.row_stride == 0 || first >> scales.row_shift == (first + kTile.width - 1) >> scales.row_shift;
}

template <WgmmaTile kTile>
class ScaleLoader {
 public:
  __device__ __forceinline__ ScaleLoader(const Sm90Params& params, const ClusterPlace& place,
                                         Pipeline<kTile> pipeline)
      : params_(params), place_(place), pipeline_(pipeline) {}

  __device__ __forceinline__ void run() {
    ptx::wait_for_earlier_grid();
    for (BlockWork block(params_, place_); block.exists; block.advance(params_, place_)) {
      const int cols = columns_share_a_scale<kTile>(params_, block.col) ? 1 : kTile.width;
      const PartRange range(params_, block.part);
      const int end_slab = arith::ceil_div(range.end_k, arith::kPartDepth);
#pragma unroll 1
      for (int slab = range.first_k / arith::kPartDepth; slab < end_slab; slab += kTile.slabs) {
        pipeline_.wait_until_empty();
        load<0>(block, block.row, block.row_end, params_.tiles[0].rows, slab, end_slab);
        load<1>(block, block.col, block.col_end, cols, slab, end_slab);
        ptx::arrive_after_copies(pipeline_.full());
        pipeline_.advance();
      }
    }
    ptx::commit_copies();
    ptx::wait_for_copies<0>();
  }

 private:
  template <int kOperand>
  __device__ __forceinline__ void load(const BlockWork& block, int own_row, int row_end, int rows, int slab,
                                       int end_slab) const {
    const Scales scales = params_.scales[kOperand].of(block.product);
    const int first_row = params_.tiles[kOperand].first_loaded(own_row);
    const ptx::SharedAddress target =
        pipeline_.base() + pipeline_.scales_offset() + 4 * kOperand * kTile.max_rows();
#pragma unroll 2
    for (int row = static_cast<int>(threadIdx.x % 32); row < min(rows, row_end - first_row); row += 32) {
      const float* source = scales.data == nullptr ? &absent_scale : scales.address(first_row + row, slab);
#pragma unroll
      for (int i = 0; i < kTile.slabs; ++i) {
        if (slab + i >= end_slab) break;
        ptx::copy_async<4>(target + 4 * row + i * (kTile.scale_bytes() / kTile.slabs),
                           source + i * scales.part_stride);
      }
    }
  }

  const Sm90Params& params_;
  const ClusterPlace& place_;
  Pipeline<kTile> pipeline_;
};

}  // namespace repro::cuda
