// A warpgroup's chains: wgmma over the stages, in ascending k.
#pragma once

#include "kernels/gemm/cuda/sm90/pipeline.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace repro::cuda {

// Finds an operand's tile in a stage. The swizzle follows the address, so a slab may start on any line.
template <int kSlabs, bool kKMajor>
class TileReader {
 public:
  __device__ __forceinline__ TileReader(ptx::SharedAddress start, int rows, int loaded_rows)
      : line_bytes_(kKMajor ? kSlabLineBytes : 2 * chunk_of(rows)),
        slab_bytes_(kKMajor ? loaded_rows * kSlabLineBytes : kHalfSlabDepth * line_bytes_),
        // A tile of one chunk is read again for the rows that it lacks.
        first_(ptx::matrix_descriptor(start, line_bytes_, kKMajor || rows <= 32 ? 0 : kSlabs * slab_bytes_)) {
  }

  // From the tile's first row to its 64th.
  static constexpr int kRowBlockBytes = 64 * kSlabLineBytes * (kKMajor ? 1 : kSlabs);

  __device__ __forceinline__ void move_by(int bytes) { first_ = first_.advanced(bytes); }
  __device__ __forceinline__ void compute_now() { ptx::compute_now(first_.low); }

  [[nodiscard]] __device__ __forceinline__ ptx::MatrixDescriptor at(unsigned step) const {
    const int step_bytes = kKMajor ? kStepBytes : kHalfSlabDepth / kSlabSteps * line_bytes_;
    return first_.advanced(static_cast<int>(step / kSlabSteps) * slab_bytes_)
        .advanced(static_cast<int>(step % kSlabSteps) * step_bytes);
  }

 private:
  static constexpr int kHalfSlabDepth = kSlabLineBytes / 2;

  int line_bytes_;
  int slab_bytes_;
  ptx::MatrixDescriptor first_;
};

// A warpgroup's two tiles in one stage.
template <HopperTile kTile, bool kKMajorA = true, bool kKMajorB = true>
class StageTiles {
 public:
  // In the first stage.
  __device__ __forceinline__ StageTiles(const Sm90Params& params, ptx::SharedAddress base, int warpgroup)
      : a_(base + warpgroup * kTile.row_blocks * ReaderA::kRowBlockBytes, params.tiles[0].rows,
           params.tiles[0].loaded_rows),
        b_(base + params.tiles[0].rows * kSlabLineBytes * kTile.slabs, kTile.width,
           params.tiles[1].loaded_rows) {}

  [[nodiscard]] __device__ __forceinline__ StageTiles moved_by(int stage_offset) const {
    StageTiles moved = *this;
    moved.a_.move_by(stage_offset);
    moved.b_.move_by(stage_offset);
    return moved;
  }

  __device__ __forceinline__ void compute_now() {
    a_.compute_now();
    b_.compute_now();
  }

  // Queues one step of one block of 64 rows.
  template <DType kA, DType kB, bool kAccumulates = true>
  __device__ __forceinline__ void multiply(auto* sums, unsigned step, int block) const {
    ptx::Wgmma<kTile.width>::template run<ptx::WgmmaKind{kA, kB, kKMajorA, kKMajorB, kAccumulates}>(
        sums, a_.at(step).advanced(block * ReaderA::kRowBlockBytes), b_.at(step));
  }

 private:
  using ReaderA = TileReader<kTile.slabs, kKMajorA>;

  ReaderA a_;
  TileReader<kTile.slabs, kKMajorB> b_;
};

// A warpgroup's side of the pipeline.
template <HopperTile kTile>
class StageConsumer {
 public:
  __device__ __forceinline__ StageConsumer(const Sm90Params& params, Pipeline<kTile> pipeline, int warpgroup,
                                           int cluster_size)
      : params(params),
        pipeline(pipeline),
        warpgroup(warpgroup),
        // Lane r tells block r of the cluster that this warp has read a stage.
        signals_(static_cast<int>(threadIdx.x % 32) < cluster_size),
        to_signalled_block_(
            ptx::address_in_block(pipeline.base(), signals_ ? static_cast<int>(threadIdx.x % 32) : 0) -
            pipeline.base()) {}

  template <bool kKMajorA = true, bool kKMajorB = true>
  [[nodiscard]] __device__ __forceinline__ StageTiles<kTile, kKMajorA, kKMajorB> first_tiles() const {
    return {params, pipeline.base(), warpgroup};
  }

  __device__ __forceinline__ void release(ptx::SharedAddress empty, bool has_scales = false) const {
    // Each lane releases the scales that it read: racecheck does not follow __syncwarp to another's arrival.
    if (has_scales) {
      ptx::arrive(empty);
      __syncwarp();
    }
    // Last, since another block may then refill its stage, and signal our barrier for the next lap.
    if (signals_) ptx::arrive_in_cluster(empty + to_signalled_block_);
  }

  __device__ __forceinline__ void leave_stage() {
    release(pipeline.empty(), kTile.family == Family::fp8 && params.block_scales);
    pipeline.advance();
    step = 0;
  }

  __device__ __forceinline__ void end_part() {
    if (step != 0) leave_stage();
  }

  __device__ __forceinline__ void skip(int stages) {
#pragma unroll 1
    for (; stages > 0; --stages) {
      pipeline.wait_until_full();
      __syncwarp();
      leave_stage();
    }
  }

  const Sm90Params& params;
  Pipeline<kTile> pipeline;
  int warpgroup;
  int step = 0;  // within the current stage

 private:
  bool signals_;
  std::uint32_t to_signalled_block_;
};

// For the families whose chain stays for a whole run in the tensor cores.
template <HopperTile kTile, bool kPlain = false>
class Chains {
 public:
  using Sum = SumOf<kTile.family>;
  static constexpr int kSums = kTile.thread_sums();

  __device__ __forceinline__ Chains(const StageConsumer<kTile>& stages, int /*warp*/) : stages_(stages) {}

  // A part's loads start on a slab's edge, which may lie before its first k.
  __device__ __forceinline__ void begin_part(int first_k, int /*col*/) {
    stages_.step = first_k % kTile.slab_depth() / kTile.step_depth();
  }

  __device__ __forceinline__ StageConsumer<kTile>& stages() { return stages_; }

  // Starts the sums from +0 and takes them through the next `steps` blocks of k.
  __device__ __forceinline__ void run_chain(Sum (&sums)[kSums], int steps) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = 0;
    ptx::pin_registers(sums);
    if constexpr (kPlain) {
      run<DType::bf16, true, true>(sums, steps);
    } else if constexpr (kTile.family != Family::half) {
      run<kTile.family == Family::int8 ? DType::i8 : DType::f32, true, true>(sums, steps);
    } else if (stages_.params.inputs[0] == DType::bf16) {
      run_with_type<DType::bf16>(sums, steps);
    } else {
      run_with_type<DType::f16>(sums, steps);
    }
    ptx::pin_registers(sums);
  }

 private:
  static constexpr int kStageSteps = kTile.slabs * kSlabSteps;

  // Types and layouts are part of the instruction. Branching here lets them share the rest of the kernel.
  template <DType kInput>
  __device__ __forceinline__ void run_with_type(Sum (&sums)[kSums], int steps) {
    const bool a_k_major = stages_.params.tiles[0].chunk == 0;
    const bool b_k_major = stages_.params.tiles[1].chunk == 0;
    if (a_k_major && b_k_major) {
      run<kInput, true, true>(sums, steps);
    } else if (a_k_major) {
      run<kInput, true, false>(sums, steps);
    } else if (b_k_major) {
      run<kInput, false, true>(sums, steps);
    } else {
      run<kInput, false, false>(sums, steps);
    }
  }

  template <DType kInput, bool kKMajorA, bool kKMajorB>
  __device__ __forceinline__ void run(Sum (&sums)[kSums], int steps) {
    const auto first_tiles = stages_.template first_tiles<kKMajorA, kKMajorB>();
    const auto multiply = [&](int stage_offset, unsigned step) {
#pragma unroll
      for (int block = 0; block < kTile.row_blocks; ++block) {
        first_tiles.moved_by(stage_offset)
            .template multiply<kInput, kInput>(sums + block * kTile.width / 2, step, block);
      }
    };

    while (steps > 0) {
      if (stages_.step == 0 && steps >= kStageSteps) {
        run_whole_stages(steps / kStageSteps, multiply);
        steps %= kStageSteps;
        continue;
      }
      // A run may start or end within a stage.
      const int end = min(stages_.step + steps, kStageSteps);
      steps -= end - stages_.step;
      stages_.pipeline.wait_until_full();
#pragma unroll 1
      for (; stages_.step < end; ++stages_.step) {
        ptx::wgmma_fence();
        multiply(stages_.pipeline.stage_offset(), stages_.step);
        ptx::wgmma_commit();
      }
      ptx::wgmma_wait<0>();
      if (stages_.step == kStageSteps) stages_.leave_stage();
    }
  }

  // One stage's products are queued before the last one's are awaited, so the tensor cores never drain. The
  // next stage's barrier is tested halfway, where the queued products hide the time that takes.
  template <class Multiply>
  __device__ __forceinline__ void run_whole_stages(int stages, const Multiply& multiply) {
    ptx::SharedAddress last_stage = 0;
    bool arrived = false;
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage) {
      if (!arrived) stages_.pipeline.wait_until_full();
      const int stage_offset = stages_.pipeline.stage_offset();
      const ptx::SharedAddress this_stage = stages_.pipeline.empty();
      ptx::wgmma_fence();
#pragma unroll
      for (int step = 0; step < kStageSteps / 2; ++step) multiply(stage_offset, step);
      stages_.pipeline.advance();
      arrived = stages_.pipeline.is_full();
#pragma unroll
      for (int step = kStageSteps / 2; step < kStageSteps; ++step) multiply(stage_offset, step);
      ptx::wgmma_commit();
      ptx::wgmma_wait<1>();
      if (stage > 0) stages_.release(last_stage);
      last_stage = this_stage;
    }
    ptx::wgmma_wait<0>();
    stages_.release(last_stage);
  }

  StageConsumer<kTile> stages_;
};

}  // namespace repro::cuda
