// Stores a warp's sums through the copy engine, which works on while the next tile's products start.
#pragma once

#include "kernels/cuda/ptx/tma.cuh"
#include "kernels/cuda/store_fragments.cuh"

namespace repro::cuda {

// For outputs that `takes_bulk_stores`. `map` has boxes of 16 rows by `chunk_of(kWidth)` columns.
template <DType kOutput, int kBlocks, int kWidth>
__device__ __forceinline__ void store_bulk(float (&sums)[kBlocks * kWidth / 2], ptx::SharedAddress staging,
                                           int staging_bytes, const CUtensorMap& map, const FragmentPlace& place) {
  constexpr int kChunk = chunk_of(kWidth);
  constexpr int kLineBytes = kChunk * 2;
  constexpr int kBoxBytes = kFragmentRows * kLineBytes;
  constexpr auto kPack = kOutput == DType::bf16 ? ptx::pack_bf16 : ptx::pack_f16;
  const int lane = static_cast<int>(threadIdx.x % 32);
  const int line = lane % 16 * kLineBytes;
  const int swizzled = (line + lane / 16 * 16) ^ (line / 128 % (kLineBytes / 16) * 16);

  if (lane == 0) ptx::wait_for_store_reads<0>();
  __syncwarp();
  int used = 0;
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    const auto row = static_cast<int>(place.row) + block * place.block_rows;
    if (row >= place.row_end) break;
#pragma unroll
    for (int offset = 0; offset < kWidth; offset += kChunk) {
      if (used >= staging_bytes) {
        if (lane == 0 && staging_bytes > kBoxBytes) ptx::wait_for_store_reads<1>();
        if (lane == 0 && staging_bytes == kBoxBytes) ptx::wait_for_store_reads<0>();
        __syncwarp();
      }
      const ptx::SharedAddress box = staging + (used & (staging_bytes - 1));
#pragma unroll
      for (int col = 0; col < kChunk; col += 16) {
        const float* s = sums + (block * kWidth + offset + col) / 2;
        ptx::store_matrices(box + (swizzled ^ (col * 2)),
                            {kPack(s[0], s[1]), kPack(s[2], s[3]), kPack(s[4], s[5]), kPack(s[6], s[7])});
      }
      ptx::publish_to_copy_engine();
      __syncwarp();
      if (lane == 0) ptx::store_box(map, {static_cast<int>(place.col) + offset, row, 0}, box);
      used += kBoxBytes;
    }
  }
}

// Applies an epilogue that does not read c, in place. The bias runs along the fragments' rows.
template <int kBlocks, int kWidth>
__device__ __forceinline__ void apply_epilogue(float (&sums)[kBlocks * kWidth / 2], const Output& out,
                                               std::int64_t first_col) {
  if (!out.epilogue.has_bias) {
    const arith::Epilogue scale{out.epilogue.alpha, 0, false};
    // Multiplying by one could only change a NaN's bits, which rounding to 16 bits sets anyway.
    if (scale.alpha == 1) return;
#pragma unroll
    for (int i = 0; i < kBlocks * kWidth / 2; ++i) sums[i] = scale(sums[i], 0, 0);
    return;
  }
  constexpr int kLoads = arith::ceil_div(kWidth, 32);
  const arith::Epilogue scale_and_bias{out.epilogue.alpha, 0, true};
  const int lane = static_cast<int>(threadIdx.x % 32);
  const std::int64_t col = first_col + lane;
  float bias[kLoads] = {};
  load_batch(bias, out.bias.data, out.bias.dtype, out.bias.index(0, col), out.bias.index(0, 32),
             static_cast<int>((out.cols - col + 31) / 32));
#pragma unroll
  for (int i = 0; i < kWidth / 4; ++i) {
    const float offset = __shfl_sync(~0U, bias[i / 8], i / 2 % 4 * 8 + lane % 4 * 2 + i % 2);
#pragma unroll
    for (int half = 0; half < 2 * kBlocks; ++half) {
      float& sum = sums[half / 2 * kWidth / 2 + i / 2 * 4 + half % 2 * 2 + i % 2];
      sum = scale_and_bias(sum, 0, offset);
    }
  }
}

}  // namespace repro::cuda
