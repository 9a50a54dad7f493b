// The ways for a warp of the portable kernel to take its sums through one stage. Each says how a stage is
// filled.
#pragma once

#include "kernels/cuda/ieee_operand.cuh"
#include "kernels/cuda/sm80_operand.cuh"

namespace repro::cuda {

// A warp's rows and columns of a stage.
struct WarpPlace {
  int row;
  int col;
};

// mma.sync runs the GPU's own arithmetic: one hopper block, or two ampere blocks in ascending k.
template <PortableTile kTile, DType kInput>
struct TensorProducts {
  template <int kRows>
  using Stage = TensorStage<kTile.family, kRows, kTile.depth, kTile.threads()>;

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

// One fused multiply-add for each product.
template <PortableTile kTile>
struct FmaProducts {
  using Real = RealOf<kTile.family>;
  template <int kRows>
  using Stage = IeeeStage<kTile.family, kRows, kTile.depth, kTile.threads()>;

  template <int kSums>
  static __device__ __forceinline__ void multiply(Real (&sums)[kSums], const auto& /*a_stage*/,
                                                  const auto& /*b_stage*/, const std::byte* a_tile,
                                                  const std::byte* b_tile, WarpPlace warp) {
    // Shared memory serves a warp's vectors in half the time if each lane shares its address with the lane 1
    // or 2 away. So lanes hold each other's places in the fragments.
    const int lane = static_cast<int>(threadIdx.x % 32);
    const std::byte* a_lines = a_tile + (warp.row + lane / 2 % 8) * kPitchBytes;
    const std::byte* b_lines = b_tile + (warp.col + lane / 16 * 4 + lane % 2 * 2) * kPitchBytes;
#pragma unroll kUnroll
    for (int offset = 0; offset < kTile.depth * kBytes; offset += kPieceBytes) {
      Piece b[kColumns];
#pragma unroll
      for (int col = 0; col < kColumns; ++col)
        b[col] = read<kScalarColumns>(b_lines + (col / 2 * 8 + col % 2) * kPitchBytes + offset);
#pragma unroll
      for (int row = 0; row < 2 * kTile.row_blocks; ++row) {
        const Piece a = read<false>(a_lines + 8 * row * kPitchBytes + offset);
#pragma unroll
        for (int k = 0; k < kPieceBytes / kBytes; ++k) {
#pragma unroll
          for (int col = 0; col < kColumns; ++col) {
            Real& sum = sums[row / 2 * 2 * kColumns + col / 2 * 4 + row % 2 * 2 + col % 2];
            sum = std::fma(a.values[k], b[col].values[k], sum);
          }
        }
      }
    }
  }

  template <int kSums>
  static __device__ __forceinline__ void to_fragments(Real (&sums)[kSums]) {
    const int lane = static_cast<int>(threadIdx.x % 32);
#pragma unroll
    for (int i = 0; i < kSums; ++i)
      sums[i] = __shfl_sync(~0U, sums[i], lane / 2 % 2 * 16 + lane / 4 * 2 + lane % 2);
  }

 private:
  static constexpr int kBytes = sizeof(Real);
  static constexpr int kPitchBytes = Stage<kTile.rows()>::kPitchBytes;
  static constexpr int kColumns = kTile.warp_width / 4;
  static constexpr int kLaneSums = 2 * kTile.row_blocks * kColumns;
  // The loop must stay within the instruction cache.
  static constexpr int kUnroll = kLaneSums >= 128 ? 2 : kLaneSums >= 64 ? 4 : kLaneSums >= 16 ? 8 : 32;
  // Vectors along k would put both factors of every product in the same bank of registers.
  static constexpr bool kScalarColumns = kLaneSums >= 32 && kTile.variant == 0;

  struct alignas(kPieceBytes) Piece {
    Real values[kPieceBytes / kBytes];
  };

  template <bool kScalars>
  static __device__ __forceinline__ Piece read(const std::byte* address) {
    Piece piece = *reinterpret_cast<const Piece*>(address);
#pragma unroll
    for (int k = 0; k < kPieceBytes / kBytes; ++k) {
      if (kScalars) piece.values[k] = reinterpret_cast<const volatile Real*>(address)[k];
    }
    return piece;
  }
};

// Hopper's f64 tensor cores give the chain of fused multiply-adds.
template <PortableTile kTile>
struct F64TensorProducts {
  template <int kRows>
  using Stage = IeeeStage<kTile.family, kRows, kTile.depth, kTile.threads()>;

  template <int kSums>
  static __device__ __forceinline__ void multiply(double (&sums)[kSums], const auto& /*a_stage*/,
                                                  const auto& /*b_stage*/, const std::byte* a_tile,
                                                  const std::byte* b_tile, WarpPlace warp) {
    constexpr int kPitch = Stage<kTile.rows()>::kPitchBytes / sizeof(double);
    const int lane = static_cast<int>(threadIdx.x % 32);
    const double* a_lines =
        reinterpret_cast<const double*>(a_tile) + (warp.row + lane / 4) * kPitch + lane % 4;
    const double* b_lines =
        reinterpret_cast<const double*>(b_tile) + (warp.col + lane / 4) * kPitch + lane % 4;
#pragma unroll
    for (int k = 0; k < kTile.depth; k += 8) {
      double b[kTile.warp_width / 8][2];
#pragma unroll
      for (int i = 0; i < kTile.warp_width / 4; ++i)
        b[i / 2][i % 2] = b_lines[i / 2 * 8 * kPitch + k + i % 2 * 4];
#pragma unroll
      for (int block = 0; block < kTile.row_blocks; ++block) {
        double a[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
          a[i] = a_lines[(block * kFragmentRows + i % 2 * 8) * kPitch + k + i / 2 * 4];
#pragma unroll
        for (int col = 0; col < kTile.warp_width; col += 8) {
          ptx::mma_f64(sums + (block * kTile.warp_width + col) / 2, a, b[col / 8]);
        }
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
using Products = std::conditional_t<!is_ieee(kTile.family), TensorProducts<kTile, kInput>,
                                    std::conditional_t<kTile.family == Family::f64 && kHasF64Chain,
                                                       F64TensorProducts<kTile>, FmaProducts<kTile>>>;

}  // namespace repro::cuda
