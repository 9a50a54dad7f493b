// A warpgroup's chains for 8-bit floats. Each slab is one part: it starts from +0 in the tensor cores, and
// joins the total in f32. While one warpgroup adds, the other's products run.
#pragma once

#include "kernels/gemm/cuda/sm90/chain.cuh"
#include "kernels/gemm/cuda/sm90/scales.cuh"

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
        first_pair_(static_cast<int>(threadIdx.x % 4)),
        types_(2 * (stages.params.inputs[0] == DType::e5m2) + (stages.params.inputs[1] == DType::e5m2)) {
    ptx::compute_now(first_row_);
    ptx::compute_now(first_pair_);
    ptx::compute_now(types_);
  }

  __device__ __forceinline__ void begin_part(int /*first_k*/, int col) {
    scales_by_column_ = stages_.params.block_scales && !columns_share_a_scale<kTile>(stages_.params, col);
  }

  __device__ __forceinline__ StageConsumer<kTile>& stages() { return stages_; }

  // Runs are whole slabs. The zeros that fill the last one change nothing.
  __device__ __forceinline__ void run_chain(float (&sums)[kSums], int steps) {
    const auto multiply_block = stages_.multiplier();
    float totals[kSums] = {};
    bool arrived = false;
#pragma unroll 1
    for (int slabs = arith::ceil_div(steps, kSlabSteps); slabs > 0;) {
      if (!arrived) stages_.pipeline.wait_until_full();
      if (kTile.slabs == 1 || (stages_.step == 0 && slabs >= kTile.slabs)) {
        arrived = run_slabs<kTile.slabs>(totals, 0, multiply_block);
        slabs -= kTile.slabs;
        stages_.leave_stage();
      } else {
        run_slabs<1>(totals, stages_.step / kSlabSteps, multiply_block);
        arrived = false;
        --slabs;
        stages_.step += kSlabSteps;
        if (stages_.step == kTile.slabs * kSlabSteps) stages_.leave_stage();
      }
    }
    // A scaled part may round to -0.
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = ptx::pinned_add(0.0F, totals[i]);
  }

 private:
  static constexpr int kBlockSums = kTile.width / 2;
  static constexpr int kSlabScales = kTile.max_rows() + kTile.width;

  // Parts do not depend on each other, so several share one wait. Returns whether the next stage is full.
  template <int kSlabs>
  __device__ __forceinline__ bool run_slabs(float (&totals)[kSums], int first_slab,
                                            const auto& multiply_block) {
    const auto* scales =
        reinterpret_cast<const float*>(shared_ + stages_.pipeline.scales_offset()) + first_slab * kSlabScales;
    bool next_is_full = false;
#pragma unroll
    for (int block = 0; block < kTile.row_blocks; ++block) {
      float parts[kSlabs * kBlockSums];
      float of_rows[kSlabs][2];
      float of_first_column[kSlabs];
      const auto multiply_as = [&](auto first_kind, auto later_kind) {
        ptx::pin_registers(parts);
        ptx::wgmma_fence();
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
          const auto multiply = [&](auto kind, int step) {
            multiply_block(kind, parts + slab * kBlockSums, stages_.pipeline.stage_offset(),
                           (first_slab + slab) * kSlabSteps + step, block);
          };
          multiply(first_kind, 0);
#pragma unroll
          for (int step = 1; step < kSlabSteps; ++step) multiply(later_kind, step);
        }
        ptx::wgmma_commit();
        // The products hide the time that these take.
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
          const auto scale = [&](int i) {
            return stages_.params.block_scales ? scales[slab * kSlabScales + i] : 1;
          };
          of_rows[slab][0] = scale(first_row_ + 64 * block);
          of_rows[slab][1] = scale(first_row_ + 64 * block + 8);
          of_first_column[slab] = scale(kTile.max_rows());
        }
        if (block == kTile.row_blocks - 1) {
          Pipeline<kTile> next = stages_.pipeline;
          next.advance();
          next_is_full = next.is_full();
        }
        ptx::wgmma_wait<0>();
        ptx::pin_registers(parts);
      };
      with_kinds(multiply_as);

      const auto add_parts = [&](const auto& scales_of_columns) {
#pragma unroll
        for (int i = 0; i < kSlabs * kBlockSums; i += 4) {
          const int slab = i / kBlockSums;
          const float2 pair = scales_of_columns(slab, i % kBlockSums);
          float* four = totals + block * kBlockSums + i % kBlockSums;
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            four[j] =
                arith::add_part(four[j], parts[i + j], of_rows[slab][j / 2], j % 2 == 0 ? pair.x : pair.y);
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
    return next_is_full;
  }

  // Gives `use` the instructions for a part's first step and for its others.
  __device__ __forceinline__ void with_kinds(const auto& use) const {
    if (types_ == 0) {
      use_kinds<DType::e4m3, DType::e4m3>(use);
    } else if (types_ == 1) {
      use_kinds<DType::e4m3, DType::e5m2>(use);
    } else if (types_ == 2) {
      use_kinds<DType::e5m2, DType::e4m3>(use);
    } else {
      use_kinds<DType::e5m2, DType::e5m2>(use);
    }
  }

  template <DType kA, DType kB>
  static __device__ __forceinline__ void use_kinds(const auto& use) {
    use(KindTag<ptx::WgmmaKind{kA, kB, true, true, false}>{}, KindTag<ptx::WgmmaKind{kA, kB}>{});
  }

  StageConsumer<kTile> stages_;
  const std::byte* shared_;
  int first_row_;   // of this lane's, within the tile
  int first_pair_;  // of its columns
  int types_;       // a bit for each operand that is e5m2
  bool scales_by_column_ = false;
};

}  // namespace repro::cuda
