// The ways for a warp of the portable kernel to take its sums through one stage. Each says how a stage is
// filled.
#pragma once

#include "kernels/gemm/cuda/common/fma_lanes.cuh"
#include "kernels/gemm/cuda/portable/half_operand.cuh"
#include "kernels/gemm/cuda/portable/ieee_operand.cuh"
#include "kernels/gemm/cuda/portable/transposed_operand.cuh"

namespace repro::cuda {

// mma.sync runs the GPU's own arithmetic: one hopper block, or two ampere blocks in ascending k.
template <PortableTile kTile, DType kInput>
struct TensorProducts {
  template <int kRows, bool kIsA>
  using Stage = TensorStage<kRows, kTile.depth, kTile.threads()>;

  template <class Sum, int kSums>
  static __device__ __forceinline__ void multiply(Sum (&sums)[kSums], const auto& a_stage,
                                                  const auto& b_stage, const std::byte* a_tile,
                                                  const std::byte* b_tile, WarpPlace warp) {
#pragma unroll
    for (int k = 0; k < kTile.depth; k += kStepBytes / element_bytes(kTile.family)) {
      std::uint32_t a[kTile.row_blocks][4];
#pragma unroll
      for (int block = 0; block < kTile.row_blocks; ++block) {
        a_stage.read(a[block], a_tile, warp.row + block * kFragmentRows, k);
      }
#pragma unroll
      for (int col = 0; col < kTile.warp_width; col += 16) {
        std::uint32_t b[4];
        b_stage.read(b, b_tile, warp.col + col, k);
#pragma unroll
        for (int block = 0; block < kTile.row_blocks; ++block) {
          Sum* piece = sums + (block * kTile.warp_width + col) / 2;
          ptx::mma<kInput>(piece, a[block], b[0], b[2]);
          ptx::mma<kInput>(piece + 4, a[block], b[1], b[3]);
        }
      }
    }
  }

  static __device__ __forceinline__ void to_fragments(auto& /*sums*/) {}
};

template <PortableTile kTile>
using LanesOf = FmaLanes<RealOf<kTile.family>, kTile.row_blocks, kTile.warp_width>;

// For thin tiles, whose speed is that of their loads: the stages are as memory has them.
template <PortableTile kTile>
struct FmaAlongK : LanesOf<kTile> {
  using Lanes = LanesOf<kTile>;
  template <int kRows, bool kIsA>
  using Stage = IeeeStage<kTile.family, kRows, kTile.depth, kTile.threads()>;

  static __device__ __forceinline__ void multiply(typename Lanes::Real* sums, auto& a_stage, auto& b_stage,
                                                  const std::byte* a_tile, const std::byte* b_tile,
                                                  WarpPlace warp) {
    using Piece = typename Lanes::Piece;
    constexpr int kPitch = Stage<kTile.rows(), true>::kPitchBytes / kPieceBytes;
    constexpr int kSteps = kTile.depth / Lanes::kPiece;
    const Piece* a_lines = reinterpret_cast<const Piece*>(a_tile) + (warp.row + Lanes::row()) * kPitch;
    const Piece* b_lines =
        reinterpret_cast<const Piece*>(b_tile) + (warp.col + 2 * Lanes::column_pair()) * kPitch;
    // Reads cannot pass a copy, so they are made some steps ahead.
    constexpr int kAhead = Lanes::kRows * Lanes::kColumns <= 16 ? 2 : 0;
    Piece a[kSteps][Lanes::kRows];
    Piece b[kSteps][Lanes::kColumns];
#pragma unroll
    for (int step = -kAhead; step < kSteps; ++step) {
      if (const int next = step + kAhead; next < kSteps) {
#pragma unroll
        for (int row = 0; row < Lanes::kRows; ++row) a[next][row] = a_lines[8 * row * kPitch + next];
#pragma unroll
        for (int col = 0; col < Lanes::kColumns; ++col)
          b[next][col] = b_lines[(col / 2 * 8 + col % 2) * kPitch + next];
      }
      if (step < 0) continue;
      a_stage.template continue_fetch<kSteps>(step);
      b_stage.template continue_fetch<kSteps>(step);
#pragma unroll
      for (int i = 0; i < Lanes::kPiece * Lanes::kRows * Lanes::kColumns; ++i) {
        const int col = i % Lanes::kColumns;
        const int row = i / Lanes::kColumns % Lanes::kRows;
        const int k = i / Lanes::kColumns / Lanes::kRows;
        Lanes::add_product(sums, row, col, a[step][row].values[k], b[step][col].values[k]);
      }
    }
  }
};

// For large tiles. Vectors along k would put both factors of each product in one bank of registers, which
// costs a quarter of the speed.
template <PortableTile kTile>
struct FmaAcrossRows : LanesOf<kTile> {
  using Lanes = LanesOf<kTile>;
  template <int kRows, bool kIsA>
  using Stage = TransposedStage<kRows, kTile.depth, kTile.threads(), kIsA>;

  static __device__ __forceinline__ void multiply(float* sums, auto& a_stage, auto& b_stage,
                                                  const std::byte* a_tile, const std::byte* b_tile,
                                                  WarpPlace warp) {
    using Piece = typename Lanes::Piece;
    constexpr int kPitchOfA = Stage<kTile.rows(), true>::kPitch / 4;
    constexpr int kPitchOfB = Stage<kTile.width(), false>::kPitch / 4;
    const Piece* a_lines = reinterpret_cast<const Piece*>(a_tile) + warp.row / 4 + Lanes::row();
    const Piece* b_lines = reinterpret_cast<const Piece*>(b_tile) + warp.col / 4 + Lanes::column_pair();
    // Reads cannot pass a copy, so they are made a step ahead.
    Piece a[kTile.depth][Lanes::kRows / 4];
    Piece b[kTile.depth][Lanes::kColumns / 4];
#pragma unroll
    for (int k = -1; k < kTile.depth; ++k) {
      if (const int next = k + 1; next < kTile.depth) {
#pragma unroll
        for (int i = 0; i < Lanes::kColumns / 4; ++i) b[next][i] = b_lines[next * kPitchOfB + 4 * i];
#pragma unroll
        for (int i = 0; i < Lanes::kRows / 4; ++i) a[next][i] = a_lines[next * kPitchOfA + 8 * i];
      }
      if (k < 0) continue;
      constexpr int kSteps = kTile.depth / 4;
      if (k % 2 == 0 && k / 2 < kSteps) a_stage.template continue_fetch<kSteps>(k / 2);
      if (k % 2 == 0 && k / 2 >= kSteps) b_stage.template continue_fetch<kSteps>(k / 2 - kSteps);
      // To and fro, so that each product shares a factor with the one before.
#pragma unroll
      for (int i = 0; i < Lanes::kRows * Lanes::kColumns; ++i) {
        const int row = i / Lanes::kColumns;
        const int col = row % 2 == 0 ? i % Lanes::kColumns : Lanes::kColumns - 1 - i % Lanes::kColumns;
        Lanes::add_product(sums, row, col, a[k][row / 4].values[row % 4], b[k][col / 4].values[col % 4]);
      }
    }
  }
};

// Hopper's f64 tensor cores give the chain of fused multiply-adds.
template <PortableTile kTile>
struct F64TensorProducts {
  template <int kRows, bool kIsA>
  using Stage = IeeeStage<kTile.family, kRows, kTile.depth, kTile.threads()>;

  static __device__ __forceinline__ void multiply(double* sums, auto& a_stage, auto& b_stage,
                                                  const std::byte* a_tile, const std::byte* b_tile,
                                                  WarpPlace warp) {
    constexpr int kPitch = Stage<kTile.rows(), true>::kPitchBytes / sizeof(double);
    constexpr int kBlocks = kTile.row_blocks;
    constexpr int kSteps = kTile.depth / 8 * kBlocks;
    const int lane = static_cast<int>(threadIdx.x % 32);
    const double* a_lines =
        reinterpret_cast<const double*>(a_tile) + (warp.row + lane / 4) * kPitch + lane % 4;
    const double* b_lines =
        reinterpret_cast<const double*>(b_tile) + (warp.col + lane / 4) * kPitch + lane % 4;
    // Reads cannot pass a copy, so they are made a step ahead. A step takes one block of rows through 8 k.
    double a[kSteps][4];
    double b[kTile.depth / 8][kTile.warp_width / 8][2];
#pragma unroll
    for (int step = -1; step < kSteps; ++step) {
      if (const int next = step + 1; next < kSteps) {
        const int k = next / kBlocks * 8;
#pragma unroll
        for (int i = 0; i < 4; ++i)
          a[next][i] = a_lines[(next % kBlocks * kFragmentRows + i % 2 * 8) * kPitch + k + i / 2 * 4];
#pragma unroll
        for (int i = 0; i < kTile.warp_width / 4; ++i) {
          if (next % kBlocks == 0) b[k / 8][i / 2][i % 2] = b_lines[i / 2 * 8 * kPitch + k + i % 2 * 4];
        }
      }
      if (step < 0) continue;
      a_stage.template continue_fetch<kSteps>(step);
      b_stage.template continue_fetch<kSteps>(step);
#pragma unroll
      for (int col = 0; col < kTile.warp_width; col += 8) {
        ptx::mma_f64(sums + (step % kBlocks * kTile.warp_width + col) / 2, a[step],
                     b[step / kBlocks][col / 8]);
      }
    }
  }

  static __device__ __forceinline__ void to_fragments(auto& /*sums*/) {}
};

// No recording shows the order within other generations' f64 tensor cores.
#if __CUDA_ARCH__ == 900
inline constexpr bool kHasF64Chain = true;
#else
inline constexpr bool kHasF64Chain = false;
#endif

template <PortableTile kTile, DType kInput>
using Products = std::conditional_t<
    !is_ieee(kTile.family), TensorProducts<kTile, kInput>,
    std::conditional_t<kTile.family == Family::f64 && kHasF64Chain, F64TensorProducts<kTile>,
                       std::conditional_t<kTile.transposes(), FmaAcrossRows<kTile>, FmaAlongK<kTile>>>>;

}  // namespace repro::cuda
