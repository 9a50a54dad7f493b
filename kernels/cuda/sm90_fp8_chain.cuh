// A warpgroup's chains for 8-bit floats. Each slab is one part: it starts from +0 in the tensor cores, and
// joins the total in f32. While one warpgroup adds, the other's products run.
#pragma once

#include "kernels/cuda/sm90_chain.cuh"
#include "kernels/cuda/sm90_scales.cuh"

namespace repro::cuda {

template <WgmmaTile kTile>
class Fp8Chains {
 public:
  using Sum = float;
  static constexpr int kSums = StageConsumer<kTile>::kSums;
  static_assert(kTile.slab_depth() == arith::kPartDepth);

  __device__ __forceinline__ Fp8Chains(const StageConsumer<kTile>& stages, const std::byte* shared)
      : stages_(stages),
        shared_(shared),
        first_row_(stages.warpgroup * kTile.row_blocks * 64 +
                   static_cast<int>(threadIdx.x / 32 % 4 * kFragmentRows + threadIdx.x % 32 / 4)),
        first_pair_(static_cast<int>(threadIdx.x % 4)) {
    ptx::compute_now(first_row_);
    ptx::compute_now(first_pair_);
  }

  __device__ __forceinline__ void begin_part(int /*first_k*/, int col) {
    scales_by_column_ = stages_.params.block_scales && !columns_share_a_scale<kTile>(stages_.params, col);
  }

  __device__ __forceinline__ void end_part() { stages_.end_part(); }

  // Leaves are whole slabs. The zeros that fill the last one change nothing.
  __device__ __forceinline__ void run_leaf(float (&sums)[kSums], int steps) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = 0;
#pragma unroll 1
    for (int slabs = arith::ceil_div(steps, kSlabSteps); slabs > 0;) {
      stages_.pipeline.wait_until_full();
      if (kTile.slabs == 1 || (stages_.step == 0 && slabs >= kTile.slabs)) {
        run_slabs<kTile.slabs>(sums, 0);
        slabs -= kTile.slabs;
        stages_.leave_stage();
      } else {
        run_slabs<1>(sums, stages_.step / kSlabSteps);
        --slabs;
        stages_.step += kSlabSteps;
        if (stages_.step == kTile.slabs * kSlabSteps) stages_.leave_stage();
      }
    }
    if (!stages_.params.block_scales) return;
    // A scaled part may round to -0.
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = ptx::pinned_add(0.0F, sums[i]);
  }

 private:
  static constexpr int kBlockSums = kTile.width / 2;
  static constexpr int kSlabScales = kTile.max_rows() + kTile.width;

  // Parts do not depend on each other, so several share one wait.
  template <int kSlabs>
  __device__ __forceinline__ void run_slabs(float (&sums)[kSums], int first_slab) {
    const auto* scales =
        reinterpret_cast<const float*>(shared_ + stages_.pipeline.scales_offset()) + first_slab * kSlabScales;
#pragma unroll
    for (int block = 0; block < kTile.row_blocks; ++block) {
      float of_rows[kSlabs][2];
      float of_first_column[kSlabs];
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        const auto scale = [&](int i) {
          return stages_.params.block_scales ? scales[slab * kSlabScales + i] : 1;
        };
        of_rows[slab][0] = scale(first_row_ + 64 * block);
        of_rows[slab][1] = scale(first_row_ + 64 * block + 8);
        of_first_column[slab] = scale(kTile.max_rows());
      }
      float parts[kSlabs * kBlockSums];
      multiply(parts, first_slab, block);
      const auto add_parts = [&](const auto& scales_of_columns) {
#pragma unroll
        for (int i = 0; i < kSlabs * kBlockSums; i += 4) {
          const int slab = i / kBlockSums;
          const float2 pair = scales_of_columns(slab, i % kBlockSums);
          float* totals = sums + block * kBlockSums + i % kBlockSums;
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            totals[j] =
                arith::add_part(totals[j], parts[i + j], of_rows[slab][j / 2], j % 2 == 0 ? pair.x : pair.y);
          }
        }
      };
      if (scales_by_column_) {
        const auto* pairs = reinterpret_cast<const float2*>(scales + kTile.max_rows()) + first_pair_;
        add_parts([&](int slab, int i) { return pairs[slab * kSlabScales / 2 + i]; });
      } else {
        add_parts([&](int slab, int /*i*/) { return float2{of_first_column[slab], of_first_column[slab]}; });
      }
    }
    __syncwarp();  // One lane releases the scales for all.
  }

  template <int kCount>
  __device__ __forceinline__ void multiply(float (&parts)[kCount], int first_slab, int block) const {
    const bool a_is_e4m3 = stages_.params.inputs[0] == DType::e4m3;
    const bool b_is_e4m3 = stages_.params.inputs[1] == DType::e4m3;
    if (a_is_e4m3 && b_is_e4m3) {
      multiply_as<DType::e4m3, DType::e4m3>(parts, first_slab, block);
    } else if (a_is_e4m3) {
      multiply_as<DType::e4m3, DType::e5m2>(parts, first_slab, block);
    } else if (b_is_e4m3) {
      multiply_as<DType::e5m2, DType::e4m3>(parts, first_slab, block);
    } else {
      multiply_as<DType::e5m2, DType::e5m2>(parts, first_slab, block);
    }
  }

  template <DType kA, DType kB, int kCount>
  __device__ __forceinline__ void multiply_as(float (&parts)[kCount], int first_slab, int block) const {
    const auto multiply_block = stages_.multiplier();
    const int stage_offset = stages_.pipeline.stage_offset();
    ptx::pin_registers(parts);
    ptx::wgmma_fence();
#pragma unroll
    for (int slab = 0; slab < kCount / kBlockSums; ++slab) {
      float* part = parts + slab * kBlockSums;
      const int first_step = (first_slab + slab) * kSlabSteps;
      multiply_block(KindTag<ptx::WgmmaKind{kA, kB, true, true, false}>{}, part, stage_offset, first_step,
                     block);
#pragma unroll
      for (int step = 1; step < kSlabSteps; ++step) {
        multiply_block(KindTag<ptx::WgmmaKind{kA, kB}>{}, part, stage_offset, first_step + step, block);
      }
    }
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    ptx::pin_registers(parts);
  }

  StageConsumer<kTile> stages_;
  const std::byte* shared_;
  int first_row_;   // of this lane's, within the tile
  int first_pair_;  // of its columns
  bool scales_by_column_ = false;
};

}  // namespace repro::cuda
