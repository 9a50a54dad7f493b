// A warpgroup's chains for 8-bit floats. Each slab is one part: it starts from +0 in the tensor cores, and
// joins the total in f32. While one warpgroup adds, the other's products run.
#pragma once

#include "kernels/gemm/cuda/sm90/chain.cuh"
#include "kernels/gemm/cuda/sm90/scales.cuh"

namespace repro::cuda {

enum class PartScaling : std::uint8_t {
  none,
  spans,  // the columns of each span share a scale
  columns,
};

// What a loop is compiled for. A branch between two parts would leave the tensor cores idle.
struct Fp8Form {
  DType a;
  DType b;
  PartScaling scaling;
};

template <Fp8Form kForm>
struct Fp8FormTag {};

template <HopperTile kTile, bool kPlain = false>
class Fp8Chains {
 public:
  using Sum = float;
  static constexpr int kSums = kTile.thread_sums();
  static_assert(kTile.slab_depth() == arith::kPartDepth);

  __device__ __forceinline__ Fp8Chains(const StageConsumer<kTile>& stages, int warp)
      : stages_(stages),
        first_row_(kTile.first_row_of(warp) + static_cast<int>(threadIdx.x % 32 / 4)),
        first_pair_(static_cast<int>(threadIdx.x % 4)) {
    ptx::compute_now(first_row_);
    ptx::compute_now(first_pair_);
  }

  __device__ __forceinline__ void begin_part(int /*first_k*/, int col) {
    scaling_ = !stages_.params.block_scales                     ? PartScaling::none
               : spans_share_scales<kTile>(stages_.params, col) ? PartScaling::spans
                                                                : PartScaling::columns;
  }

  __device__ __forceinline__ StageConsumer<kTile>& stages() { return stages_; }

  // Runs are whole slabs. The zeros that fill the last one change nothing.
  __device__ __forceinline__ void run_chain(float (&sums)[kSums], int steps) {
    float totals[kSums] = {};
    ptx::pin_registers(totals);  // Else each loop clears them again.
    with_form([&](auto form) { run_slabs(form, totals, arith::ceil_div(steps, kSlabSteps)); });
    // A scaled part may round to -0.
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = ptx::pinned_add(0.0F, totals[i]);
  }

 private:
  static constexpr int kBlockSums = kTile.width / 2;
  static constexpr int kSlabScales = kTile.max_rows() + kTile.width;
  static constexpr int kSpans = kTile.width / kTile.scale_span();

  // One block of rows in some slabs of a stage. Parts do not depend on each other, so these share one wait.
  template <int kSlabs>
  struct Parts {
    float sums[kSlabs * kBlockSums];
    float of_rows[kSlabs][2];
    float of_spans[kSlabs][kSpans];
    ptx::SharedAddress scales;
  };

  struct Stage {
    StageTiles<kTile> tiles;
    ptx::SharedAddress scales;
  };

  [[nodiscard]] __device__ __forceinline__ Stage current_stage(const StageTiles<kTile>& first_tiles) const {
    return {first_tiles.moved_by(stages_.pipeline.stage_offset()), stages_.pipeline.scales()};
  }

  template <Fp8Form kForm>
  __device__ __forceinline__ void run_slabs(Fp8FormTag<kForm> /*form*/, float (&totals)[kSums], int slabs) {
    const StageTiles<kTile> first_tiles = stages_.first_tiles();
#pragma unroll 1
    while (slabs > 0) {
      if (kTile.slabs == 1 || (stages_.step == 0 && slabs >= kTile.slabs)) {
        run_stages<kForm>(totals, slabs / kTile.slabs, first_tiles);
        slabs %= kTile.slabs;
        continue;
      }
      stages_.pipeline.wait_until_full();
      Parts<1> parts;
#pragma unroll
      for (int block = 0; block < kTile.row_blocks; ++block) {
        start<kForm>(parts, stages_.step / kSlabSteps, block, current_stage(first_tiles));
        ptx::wgmma_wait<0>();
        add<kForm>(totals, parts, block);
      }
      --slabs;
      stages_.step += kSlabSteps;
      if (stages_.step == kTile.slabs * kSlabSteps) stages_.leave_stage();
    }
  }

  template <Fp8Form kForm>
  __device__ __forceinline__ void run_stages(float (&totals)[kSums], int stages,
                                             const StageTiles<kTile>& first_tiles) {
    bool arrived = false;
    if constexpr (kTile.warpgroups == 1) {
      // A lone warpgroup mostly waits for DRAM, and looking ahead only slows it.
#pragma unroll 1
      for (; stages > 0; --stages) {
        if (!arrived) stages_.pipeline.wait_until_full();
        arrived = run_stage<kForm>(totals, current_stage(first_tiles), [] {});
      }
    } else {
      // Each cycle from a stage's additions to the next one's products idles the tensor cores. So the next
      // stage is found while products run, and if it has arrived, only one branch lies between the two.
#pragma unroll 1
      while (stages > 0) {
        stages_.pipeline.wait_until_full();
        Stage stage = current_stage(first_tiles);
#pragma unroll 1
        do {
          arrived = run_stage<kForm>(totals, stage, [&] {
            stage = current_stage(first_tiles);
            stage.tiles.compute_now();
            ptx::compute_now(stage.scales);
          });
        } while (--stages > 0 && arrived);
      }
    }
  }

  // Calls `look_ahead` while the last products run, and returns whether the next stage has arrived.
  template <Fp8Form kForm>
  __device__ __forceinline__ bool run_stage(float (&totals)[kSums], const Stage stage,
                                            const auto& look_ahead) {
    const ptx::SharedAddress empty = stages_.pipeline.empty();
    bool next_arrived = false;
    Parts<kTile.slabs> parts;
#pragma unroll
    for (int block = 0; block < kTile.row_blocks; ++block) {
      const bool is_last = block == kTile.row_blocks - 1;
      start<kForm>(parts, 0, block, stage);
      if (is_last) {
        stages_.pipeline.advance();
        look_ahead();
        next_arrived = stages_.pipeline.is_full();
      }
      ptx::wgmma_wait<0>();
      if (is_last && kForm.scaling != PartScaling::columns) release<kForm>(empty);
      add<kForm>(totals, parts, block);
    }
    if (kForm.scaling == PartScaling::columns) release<kForm>(empty);
    return next_arrived;
  }

  template <Fp8Form kForm>
  __device__ __forceinline__ void release(ptx::SharedAddress empty) const {
    stages_.release(empty, kForm.scaling != PartScaling::none);
  }

  template <Fp8Form kForm, int kSlabs>
  __device__ __forceinline__ void start(Parts<kSlabs>& parts, int first_slab, int block,
                                        const Stage& stage) const {
    parts.scales = stage.scales + 4 * first_slab * kSlabScales;
    // A lone warpgroup's products must not wait. With two, the scales should be there when they end.
    if (kTile.warpgroups > 1) read_scales<kForm>(parts, block);
    ptx::pin_registers(parts.sums);
    ptx::wgmma_fence();
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      float* const sums = parts.sums + slab * kBlockSums;
      const int first_step = (first_slab + slab) * kSlabSteps;
      stage.tiles.template multiply<kForm.a, kForm.b, false>(sums, first_step, block);
#pragma unroll
      for (int step = 1; step < kSlabSteps; ++step)
        stage.tiles.template multiply<kForm.a, kForm.b>(sums, first_step + step, block);
    }
    ptx::wgmma_commit();
    if (kTile.warpgroups == 1) read_scales<kForm>(parts, block);
  }

  template <Fp8Form kForm, int kSlabs>
  __device__ __forceinline__ void read_scales(Parts<kSlabs>& parts, int block) const {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const auto scale = [&](int i) {
        return kForm.scaling == PartScaling::none
                   ? 1
                   : ptx::shared_at<float>(parts.scales + 4 * (slab * kSlabScales + i));
      };
#pragma unroll
      for (int i = 0; i < 2; ++i) parts.of_rows[slab][i] = scale(first_row_ + 64 * block + 8 * i);
#pragma unroll
      for (int i = 0; i < kSpans && block == 0; ++i) parts.of_spans[slab][i] = scale(kTile.max_rows() + i);
    }
  }

  template <Fp8Form kForm, int kSlabs>
  __device__ __forceinline__ void add(float (&totals)[kSums], Parts<kSlabs>& parts, int block) const {
    ptx::pin_registers(parts.sums);
    const float2* pairs = &ptx::shared_at<float2>(parts.scales + 4 * kTile.max_rows() + 8 * first_pair_);
#pragma unroll
    for (int i = 0; i < kSlabs * kBlockSums; i += 4) {
      const int slab = i / kBlockSums;
      const int first = i % kBlockSums;
      const float shared = parts.of_spans[slab][2 * first / kTile.scale_span()];
      const float2 pair = kForm.scaling == PartScaling::columns ? pairs[slab * kSlabScales / 2 + first]
                                                                : float2{shared, shared};
      float* four = totals + block * kBlockSums + first;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        four[j] = arith::add_part(four[j], parts.sums[i + j], parts.of_rows[slab][j / 2],
                                  j % 2 == 0 ? pair.x : pair.y);
      }
    }
  }

  __device__ __forceinline__ void with_form(const auto& use) const {
    using enum DType;
    [[maybe_unused]] const DType(&inputs)[2] = stages_.params.inputs;
    if constexpr (kPlain) {
      with_types<e4m3, e4m3>(use);
    } else if (inputs[0] == e4m3) {
      inputs[1] == e4m3 ? with_types<e4m3, e4m3>(use) : with_types<e4m3, e5m2>(use);
    } else {
      inputs[1] == e4m3 ? with_types<e5m2, e4m3>(use) : with_types<e5m2, e5m2>(use);
    }
  }

  template <DType kA, DType kB>
  __device__ __forceinline__ void with_types(const auto& use) const {
    if constexpr (!kPlain) {
      if (scaling_ == PartScaling::none) return use(Fp8FormTag<Fp8Form{kA, kB, PartScaling::none}>{});
    }
    scaling_ == PartScaling::spans ? use(Fp8FormTag<Fp8Form{kA, kB, PartScaling::spans}>{})
                                   : use(Fp8FormTag<Fp8Form{kA, kB, PartScaling::columns}>{});
  }

  StageConsumer<kTile> stages_;
  int first_row_;   // of this lane's, within the tile
  int first_pair_;  // of its columns
  PartScaling scaling_ = PartScaling::none;
};

}  // namespace repro::cuda
