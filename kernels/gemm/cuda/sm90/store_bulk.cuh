// Stores a warp's sums through the copy engine, which works on while the next tile's products start.
#pragma once

#include "kernels/gemm/cuda/common/store_fragments.cuh"
#include "kernels/ptx/tma.cuh"

namespace repro::cuda {

struct BulkStaging {
  ptx::SharedAddress start;
  int round_bytes;  // a power of two
};

// The map has boxes of 16 rows by `bulk_chunk` columns.
struct BulkTarget {
  const CUtensorMap& map;
  int matrix;
  // A group may end at any row. Its map has 16 rows in each matrix, and the next matrix starts one row down,
  // so that a box can be placed to lose its last rows.
  bool grouped;

  [[nodiscard]] __device__ __forceinline__ ptx::Coordinates box_at(int row, int col, int row_end) const {
    const int rows = min(row_end - row, kFragmentRows);
    return {col, grouped ? kFragmentRows - rows : row, grouped ? row + rows : matrix};
  }
};

// Returns once the copy engine has read what this warp gave it to store.
__device__ __forceinline__ void wait_for_staging() {
  ptx::wait_for_store_reads();
  __syncwarp();
}

// For outputs that `takes_bulk_stores`; f32 stands for i32 too. Where tiles overlap, both store the same
// bits.
template <DType kOutput, int kBlocks, int kWidth>
__device__ __forceinline__ void store_bulk(float (&sums)[kBlocks * kWidth / 2], const BulkStaging& staging,
                                           const BulkTarget& target, const FragmentPlace& place) {
  constexpr int kChunk = bulk_chunk(kWidth, size_of(kOutput));
  constexpr int kLineBytes = kChunk * size_of(kOutput);
  constexpr int kBoxBytes = kFragmentRows * kLineBytes;
  constexpr bool kInPairs = size_of(kOutput) != 2;
  constexpr auto kPack = kOutput == DType::bf16 ? ptx::pack_bf16 : ptx::pack_f16;
  const int lane = static_cast<int>(threadIdx.x % 32);
  const int line = (kInPairs ? lane / 4 : lane % 16) * kLineBytes;
  const int in_line = kInPairs ? lane % 4 * 2 * size_of(kOutput) : lane / 16 * 16;
  const int swizzled = (line + in_line) ^ (line / 128 % (kLineBytes / 16) * 16);

  // A round fills the staging, and sends it with one fence.
  constexpr int kBoxesAcross = kWidth / kChunk;
  const int round_boxes = staging.round_bytes / kBoxBytes;
#pragma unroll
  for (int box = 0; box < kBlocks * kBoxesAcross; ++box) {
    const int slot = box & (round_boxes - 1);
    if (slot == 0) wait_for_staging();
#pragma unroll
    for (int col = 0; col < kChunk; col += 16) {
      const float* s = sums + (box * kChunk + col) / 2;
      const auto at = [&](int offset) {
        return staging.start + slot * kBoxBytes + (swizzled ^ (offset * size_of(kOutput)));
      };
      if constexpr (kInPairs) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const ptx::SharedAddress pair = at(col + i / 2 * 8) + i % 2 * 8 * kLineBytes;
          kOutput == DType::i8 ? ptx::store_low_bytes(pair, s[2 * i], s[2 * i + 1])
                               : ptx::store_pair(pair, s[2 * i], s[2 * i + 1]);
        }
      } else {
        ptx::store_matrices(at(col),
                            {kPack(s[0], s[1]), kPack(s[2], s[3]), kPack(s[4], s[5]), kPack(s[6], s[7])});
      }
    }
    if (slot != round_boxes - 1 && box != kBlocks * kBoxesAcross - 1) continue;
    ptx::publish_to_copy_engine();
    __syncwarp();
    if (ptx::elect_one()) {
#pragma unroll 1
      for (int sent = box - slot; sent <= box; ++sent) {
        const int row =
            static_cast<int>(place.row) + (kBlocks > 1 ? sent / kBoxesAcross * place.block_rows : 0);
        const int col = static_cast<int>(place.col) + (kBlocks > 1 ? sent % kBoxesAcross : sent) * kChunk;
        if (row < place.row_end) {
          ptx::store_box(target.map, target.box_at(row, col, static_cast<int>(place.row_end)),
                         staging.start + (sent - (box - slot)) * kBoxBytes);
        }
      }
      ptx::commit_stores();
    }
  }
}

// For a 16-bit output whose lines run down the tile: each 16 x 16 sums are a box, transposed.
template <int kBlocks, int kWidth>
__device__ __forceinline__ void store_bulk_turned(float (&sums)[kBlocks * kWidth / 2], DType output,
                                                  const BulkStaging& staging, const BulkTarget& target,
                                                  const FragmentPlace& place) {
  constexpr int kLineBytes = 2 * kFragmentRows;
  constexpr int kBoxBytes = kFragmentRows * kLineBytes;
  constexpr int kBoxesAcross = kWidth / kFragmentRows;
  constexpr int kRoundBoxes = kStagedSums * sizeof(float) / kBoxBytes;
  const int lane = static_cast<int>(threadIdx.x % 32);
  const int swizzled = (lane % 16 * kLineBytes + lane / 16 * 16) ^ (lane / 4 % 2 * 16);
  std::uint32_t pairs[kBlocks * kWidth / 4];
  const auto pack_with = [&](auto pack) {
#pragma unroll
    for (int i = 0; i < kBlocks * kWidth / 4; ++i) pairs[i] = pack(sums[2 * i], sums[2 * i + 1]);
  };
  output == DType::bf16 ? pack_with([](float low, float high) { return ptx::pack_bf16(low, high); })
                        : pack_with([](float low, float high) { return ptx::pack_f16(low, high); });

#pragma unroll
  for (int first = 0; first < kBlocks * kBoxesAcross; first += kRoundBoxes) {
    const int offset = first * kBoxBytes & (staging.round_bytes - 1);
    if (offset == 0) wait_for_staging();
    __syncwarp();
    const int boxes = min(kRoundBoxes, kBlocks * kBoxesAcross - first);
#pragma unroll
    for (int i = 0; i < boxes; ++i) {
      const std::uint32_t* p = pairs + 4 * (first + i);
      ptx::store_matrices_turned(staging.start + offset + i * kBoxBytes + swizzled, {p[0], p[2], p[1], p[3]});
    }
    ptx::publish_to_copy_engine();
    __syncwarp();
    if (!ptx::elect_one()) continue;
#pragma unroll 1
    for (int i = 0; i < boxes; ++i) {
      const int row = static_cast<int>(place.row) + (first + i) / kBoxesAcross * place.block_rows;
      const int col = static_cast<int>(place.col) + (first + i) % kBoxesAcross * kFragmentRows;
      if (row >= place.row_end || col >= place.col_end) continue;
      ptx::store_box(target.map, target.box_at(col, row, static_cast<int>(place.col_end)),
                     staging.start + offset + i * kBoxBytes);
    }
    ptx::commit_stores();
  }
}

// Applies an epilogue that does not read c, in place. A bias runs along the fragments' rows.
template <Family kFamily, int kBlocks, int kWidth>
__device__ __forceinline__ void apply_epilogue(float (&sums)[kBlocks * kWidth / 2], const Output& out,
                                               const FragmentPlace& place) {
  if (!out.epilogue.has_bias) {
    const arith::Epilogue<float> scale{out.epilogue.alpha, 0, false};
    // Multiplying by one could only change a NaN's bits, which rounding to 16 bits sets anyway.
    if (scale.alpha == 1 && out.c.dtype != DType::f32) return;
#pragma unroll
    for (int i = 0; i < kBlocks * kWidth / 2; ++i) sums[i] = scale(sums[i], 0, 0);
    return;
  }
  constexpr int kLoads = arith::ceil_div(kWidth, 32);
  const arith::Epilogue<float> scale_and_bias{out.epilogue.alpha, 0, true};
  const int lane = static_cast<int>(threadIdx.x % 32);
  const std::int64_t col = place.col + lane;
  float bias[kLoads] = {};
  // A warp with no rows reads nothing: it may not have waited for the earlier grid yet.
  const Span steps{0, place.row < place.row_end ? static_cast<int>((place.col_end - col + 31) / 32) : 0};
  load_along<kFamily>(bias, out.bias, LineWalk{0, col, 0, 32, steps});
  visit_with_columns<kBlocks, kWidth>(
      sums, bias, [&](float& sum, int /*row*/, float offset) { sum = scale_and_bias(sum, 0, offset); });
}

}  // namespace repro::cuda
