// One part of a product with GGUF's blocks, by mma.sync.
#pragma once

#include "kernels/ptx/mma.cuh"
#include "kernels/ptx/mma_bytes.cuh"
#include "kernels/weights/cuda/blocks/part.cuh"

namespace repro::cuda {

struct RowTail {
  template <class Words>
  [[nodiscard]] __device__ __forceinline__ Words at(int byte) const {
    return *reinterpret_cast<const Words*>(row.tail + byte / 4);
  }

  const ActivationPart& row;
};

// `row_of(index)` is a row of a in shared memory. `take(strip, fragment, sums)` gets each 8 rows' sums.
template <class Weights, int kStrips, int kFragments>
__device__ __forceinline__ void multiply_part(const Weights (&strips)[kStrips], const auto& row_of,
                                              const auto& take) {
  const auto lane = static_cast<int>(threadIdx.x % 32);
  const auto tail_of = [&](int fragment, int i) { return RowTail{row_of(8 * fragment + lane % 4 * 2 + i)}; };
  typename Weights::Partial partials[kStrips][kFragments][4] = {};
#pragma unroll
  for (int first = 0; first < kSubBlocks; first += 2) {
    typename Weights::Sub subs[2 * kStrips];
#pragma unroll
    for (int held = 0; held < 2 * kStrips; ++held) subs[held] = strips[held / 2].sub_block(first + held % 2);
#pragma unroll
    for (int fragment = 0; fragment < kFragments; ++fragment) {
      std::uint32_t codes[4];
      ptx::load_matrices(
          codes, ptx::shared_address(row_of(8 * fragment + lane % 8).codes) + 32 * first + lane / 8 * 16,
          false);
      const float2 units[2] = {tail_of(fragment, 0).template at<float2>(4 * first),
                               tail_of(fragment, 1).template at<float2>(4 * first)};
#pragma unroll
      for (int product = 0; product < 2 * kStrips * Weights::kPieces; ++product) {
        const int held = product / Weights::kPieces;
        const int piece = product % Weights::kPieces;
        const std::uint32_t* const of_a = codes + held % 2 * 2;
        int dots[4] = {};
        if constexpr (Weights::kPieces == 1) {
          ptx::mma_bytes<true, true>(dots, subs[held].codes, of_a[0], of_a[1]);
        } else {
          ptx::mma_16_bytes(dots, subs[held].codes[2 * piece], subs[held].codes[2 * piece + 1], of_a[piece]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          auto& partial = partials[held / 2][fragment][i];
          partial = Weights::fold(partial, dots[i], subs[held].factors[piece][i / 2],
                                  held % 2 == 0 ? units[i % 2].x : units[i % 2].y);
        }
      }
    }
  }
#pragma unroll
  for (int index = 0; index < kStrips * kFragments; ++index) {
    const int strip = index % kStrips;
    const int fragment = index / kStrips;
    float sums[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      sums[i] = strips[strip].finish(partials[strip][fragment][i], i / 2, tail_of(fragment, i % 2));
    take(strip, fragment, sums);
  }
}

}  // namespace repro::cuda
