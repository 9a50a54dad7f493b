// A warp's chains in the ieee arithmetic. TMA does all the copying, so the warp only reads and multiplies.
#pragma once

#include "kernels/gemm/cuda/common/fma_lanes.cuh"
#include "kernels/gemm/cuda/sm90/chain.cuh"
#include "kernels/ptx/mma.cuh"

namespace repro::cuda {

// Where TMA puts the first byte of a line. Byte i is at the exclusive or of that and i, and every eighth line
// is swizzled alike.
__device__ __forceinline__ ptx::SharedAddress swizzled_line(ptx::SharedAddress slab, int row) {
  const ptx::SharedAddress line = slab + row * kSlabLineBytes;
  return line | line / kSlabLineBytes % 8 * kPieceBytes;
}

template <class Value>
__device__ __forceinline__ Value read_line(ptx::SharedAddress line, int byte, int eights_down) {
  return ptx::shared_at<Value>((line ^ byte) + eights_down * 8 * kSlabLineBytes);
}

// `add` takes the sums through some steps of one slab. `a` and `b` are the warp's first lines of it.
template <HopperTile kTile>
struct F32Steps : FmaLanes<float, kTile.row_blocks, kTile.warp_width()> {
  using Lanes = FmaLanes<float, kTile.row_blocks, kTile.warp_width()>;

  template <int kSteps>
  static __device__ __forceinline__ void add(float* sums, ptx::SharedAddress a, ptx::SharedAddress b,
                                             int first_step) {
    using Piece = typename Lanes::Piece;
    const ptx::SharedAddress a_line = swizzled_line(a, Lanes::row());
    const ptx::SharedAddress b_lines[]{swizzled_line(b, 2 * Lanes::column_pair()),
                                       swizzled_line(b, 2 * Lanes::column_pair() + 1)};
#pragma unroll
    for (int piece = 0; piece < kSteps * kStepBytes / kPieceBytes; ++piece) {
      const int byte = first_step * kStepBytes + piece * kPieceBytes;
      Piece of_rows[Lanes::kRows];
      Piece of_cols[Lanes::kColumns];
#pragma unroll
      for (int row = 0; row < Lanes::kRows; ++row) of_rows[row] = read_line<Piece>(a_line, byte, row);
#pragma unroll
      for (int col = 0; col < Lanes::kColumns; ++col)
        of_cols[col] = read_line<Piece>(b_lines[col % 2], byte, col / 2);
      // To and fro, so that each product shares a factor with the one before.
#pragma unroll
      for (int i = 0; i < Lanes::kPiece * Lanes::kRows * Lanes::kColumns; ++i) {
        const int k = i / Lanes::kColumns / Lanes::kRows;
        const int row = i / Lanes::kColumns % Lanes::kRows;
        const int col = row % 2 == 0 ? i % Lanes::kColumns : Lanes::kColumns - 1 - i % Lanes::kColumns;
        Lanes::add_product(sums, row, col, of_rows[row].values[k], of_cols[col].values[k]);
      }
    }
  }
};

// Hopper's f64 tensor cores give the chain of fused multiply-adds. Half a warp reads 32 bytes of four lines
// at once, and neighbouring lines would share banks. So the first half takes the even lines.
template <HopperTile kTile>
struct F64Steps {
  static constexpr int kColumnBlocks = kTile.warp_width() / 8;

  template <int kSteps>
  static __device__ __forceinline__ void add(double* sums, ptx::SharedAddress a, ptx::SharedAddress b,
                                             int first_step) {
    const int lane = static_cast<int>(threadIdx.x % 32);
    const int row = lane / 4 % 4 * 2 + lane / 16;
    const ptx::SharedAddress a_line = swizzled_line(a, row) ^ lane % 4 * 8;
    const ptx::SharedAddress b_line = swizzled_line(b, row) ^ lane % 4 * 8;
#pragma unroll
    for (int step = 0; step < kSteps; step += 2) {
      // An instruction takes two steps. Zeros stand in for a missing one.
      const auto read = [&](ptx::SharedAddress line, int later, int eights_down) {
        const int byte = (first_step + step + later) * kStepBytes;
        return step + later < kSteps ? read_line<double>(line, byte, eights_down) : 0;
      };
      double of_rows[kTile.row_blocks][4];
#pragma unroll
      for (int i = 0; i < 4 * kTile.row_blocks; ++i)
        of_rows[i / 4][i % 4] = read(a_line, i / 2 % 2, i / 4 * 2 + i % 2);
#pragma unroll
      for (int col = 0; col < kColumnBlocks; ++col) {
        const double of_cols[]{read(b_line, 0, col), read(b_line, 1, col)};
#pragma unroll
        for (int block = 0; block < kTile.row_blocks; ++block)
          ptx::mma_f64(sums + 4 * (block * kColumnBlocks + col), of_rows[block], of_cols);
      }
    }
  }

  // Puts the rows and the columns back in order.
  template <int kSums>
  static __device__ __forceinline__ void to_fragments(double (&sums)[kSums]) {
    const int lane = static_cast<int>(threadIdx.x % 32);
    const int source = lane / 4 % 2 * 16 + lane / 8 * 4 + lane % 4 / 2 + lane % 2 * 2;
    const bool has_odd_columns = lane % 4 >= 2;
#pragma unroll
    for (int i = 0; i < kSums; i += 2) {
      const double first = __shfl_sync(~0U, has_odd_columns ? sums[i + 1] : sums[i], source);
      const double second = __shfl_sync(~0U, has_odd_columns ? sums[i] : sums[i + 1], source ^ 2);
      sums[i] = lane % 2 == 0 ? first : second;
      sums[i + 1] = lane % 2 == 0 ? second : first;
    }
  }
};

template <HopperTile kTile>
class IeeeChains {
 public:
  using Sum = RealOf<kTile.family>;
  static constexpr int kSums = kTile.thread_sums();

  __device__ __forceinline__ IeeeChains(const StageConsumer<kTile>& stages, int warp)
      : stages_(stages),
        a_(stages.pipeline.base() + kTile.first_row_of(warp) * kSlabLineBytes),
        b_(stages.pipeline.base() +
           (stages.params.tiles[0].rows * kTile.slabs + kTile.first_col_of(warp)) * kSlabLineBytes) {}

  // A part's loads start on a slab's edge, which may lie before its first k.
  __device__ __forceinline__ void begin_part(int first_k, int /*col*/) {
    stages_.step = first_k % kTile.slab_depth() / kTile.step_depth();
  }

  __device__ __forceinline__ StageConsumer<kTile>& stages() { return stages_; }

  // Starts the sums from +0 and takes them through the next `steps` blocks of k.
  __device__ __forceinline__ void run_chain(Sum (&sums)[kSums], int steps) {
#pragma unroll
    for (Sum& sum : sums) sum = 0;
#pragma unroll 1
    while (steps > 0) {
      stages_.pipeline.wait_until_full();
      const int end = min(stages_.step + steps, kStageSteps);
      steps -= end - stages_.step;
      if (kUnrolledSlabs > 0 && end - stages_.step == kStageSteps) {
#pragma unroll kUnrolledSlabs> 0 ? kUnrolledSlabs : 1
        for (int slab = 0; slab < kTile.slabs; ++slab) add<kSlabSteps>(sums, slab, 0);
      } else {
#pragma unroll 1
        for (int step = stages_.step; step < end; ++step) add<1>(sums, step / kSlabSteps, step % kSlabSteps);
      }
      stages_.step = end;
      __syncwarp();
      if (end == kStageSteps) stages_.leave_stage();
    }
    Steps::to_fragments(sums);
    // A run is never -0.
#pragma unroll
    for (Sum& sum : sums) sum = ptx::pinned_add(Sum{0}, sum);
  }

 private:
  using Steps = std::conditional_t<kTile.family == Family::f64, F64Steps<kTile>, F32Steps<kTile>>;
  static constexpr int kStageSteps = kTile.slabs * kSlabSteps;
  // Reads run ahead only within the loop's body, and a longer body would not fit the instruction cache. So
  // the largest f32 tile goes a step at a time.
  static constexpr int kUnrolledSlabs = kTile.family == Family::f64 ? kTile.slabs : 32 / kSums;

  template <int kSteps>
  __device__ __forceinline__ void add(Sum (&sums)[kSums], int slab, int first_step) const {
    const auto offset = [&](int operand) {
      return stages_.pipeline.stage_offset() +
             slab * stages_.params.tiles[operand].loaded_rows * kSlabLineBytes;
    };
    Steps::template add<kSteps>(sums, a_ + offset(0), b_ + offset(1), first_step);
  }

  StageConsumer<kTile> stages_;
  ptx::SharedAddress a_;  // the warp's first lines, in the first stage
  ptx::SharedAddress b_;
};

}  // namespace repro::cuda
