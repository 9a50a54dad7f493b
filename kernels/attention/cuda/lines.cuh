// Tiles of heads in shared memory. A head is one *line* of a tile.
//
// A tile is cut into chunks that are 128 bytes wide, and each line's eight pieces of 16 bytes are swizzled by
// its number. TMA writes that layout, wgmma reads it, and ldmatrix meets no bank twice.
#pragma once

#include "kernels/attention/cuda/maps.hpp"
#include "kernels/attention/cuda/work.cuh"
#include "kernels/ptx/mma.cuh"
#include "kernels/ptx/shared.cuh"

namespace repro::cuda {

inline constexpr int kChunkBytes = 128;
inline constexpr int kChunkPieces = kChunkBytes / kPieceBytes;
inline constexpr int kTileAlignment = 8 * kChunkBytes;

// Turing has 64 KB of shared memory, and so narrower tiles. Its kernels know that by how they were compiled,
// and the host by `Gpu::is_turing`.
inline constexpr bool kIsTuring = !ptx::kHasFloatMma;

template <DType kType>
using RealOf = std::conditional_t<kType == DType::f64, double, float>;
template <DType kType>
inline constexpr int kPieceElements = kPieceBytes / size_of(kType);
template <DType kType>
inline constexpr int kChunkElements = kChunkBytes / size_of(kType);

template <int kLines>
struct LineTile {
  static constexpr int kChunkStride = kLines * kChunkBytes;

  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress piece(int line, int number) const {
    const auto piece = static_cast<unsigned>(number);
    return start + piece / kChunkPieces * kChunkStride + line * kChunkBytes +
           (piece ^ line) % kChunkPieces * kPieceBytes;
  }

  ptx::SharedAddress start;
};

// Where a key lies, or nowhere for the key -1. Making one reads the page table, but only `line` waits for
// that.
class KeyPlace {
 public:
  KeyPlace() = default;
  __device__ __forceinline__ KeyPlace(const AttentionProblem& problem, const Sequence& sequence, int its_key)
      : key(its_key) {
    if (key >= 0) slot_ = arith::listed_slot(problem, sequence, key);
  }

  [[nodiscard]] __device__ __forceinline__ const char* line(const AttentionProblem& problem,
                                                            const StridedHeads<const void>& view,
                                                            int key_head) const {
    return key >= 0 ? line_of(view, slot(problem).batch, slot_.token, key_head) : nullptr;
  }
  [[nodiscard]] __device__ __forceinline__ arith::KeySlot slot(const AttentionProblem& problem) const {
    return slot_.within(problem);
  }

  int key = -1;

 private:
  arith::KeySlot slot_{};
};

__device__ __forceinline__ const char* key_line(const AttentionProblem& problem,
                                                const StridedHeads<const void>& view,
                                                const Sequence& sequence, int key, int key_head) {
  return KeyPlace(problem, sequence, key).line(problem, view, key_head);
}

// The query and the head of a tile's row.
struct TileRow {
  __device__ __forceinline__ TileRow(const TileGrid& grid, const TokenTile& tile, int row)
      : query(tile.first + static_cast<int>(grid.by_heads.quotient(row))),
        head(tile.first_head + row - (query - tile.first) * grid.heads) {}
  __device__ __forceinline__ TileRow(int its_query, int its_head) : query(its_query), head(its_head) {}

  template <class Void>
  [[nodiscard]] __device__ __forceinline__ std::int64_t index(const StridedHeads<Void>& view,
                                                              const Sequence& sequence) const {
    return view.index(sequence.query_batch, sequence.first_query + query, head);
  }

  // Null unless the run holds the query.
  [[nodiscard]] __device__ __forceinline__ const char* line(const StridedHeads<const void>& view,
                                                            const Sequence& sequence, const Run& run) const {
    return run.holds(query) ? line_of(view, sequence.query_batch, sequence.first_query + query, head)
                            : nullptr;
  }

  int query;
  int head;
};

template <DType kType>
__device__ __forceinline__ std::uint32_t pack_pair(float low, float high) {
  return kType == DType::bf16 ? ptx::pack_bf16(low, high) : ptx::pack_f16(low, high);
}

template <DType kType>
__device__ __forceinline__ float2 unpack_pair(std::uint32_t pair) {
  if constexpr (kType == DType::bf16)
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  return {ptx::f16_to_f32(pair & 0xFFFF), ptx::f16_to_f32(pair >> 16)};
}

// Of the two e4m3 in the low half.
template <DType kType>
__device__ __forceinline__ std::uint32_t widen_e4m3_pair(std::uint32_t bytes) {
  const std::uint32_t halves = ptx::e4m3_pair_to_f16(static_cast<std::uint16_t>(bytes));
  if constexpr (kType == DType::f16) return halves;
  const float2 pair = unpack_pair<DType::f16>(halves);
  return ptx::pack_bf16(pair.x, pair.y);
}

// Some chunks of each head, from `first_column` on. Zeros follow the head's last element.
struct Columns {
  int first;
  int width;  // of the head
  int chunks;
};

// A warp loads kCount lines, from `first_line` on. Lane l has the address of line l, or null for zeros. The
// copies may be asynchronous. The heads must be aligned, and of the tile's type or e4m3.
template <DType kType, int kCount, int kMostChunks, int kLines>
__device__ __forceinline__ void load_aligned_lines(LineTile<kLines> tile, int first_line,
                                                   const char* own_line, DType dtype,
                                                   const Columns& columns) {
  constexpr int kAtOnce = 32 / kChunkPieces;
  constexpr int kRounds = kCount / kAtOnce;
  const int line = lane_index() / kChunkPieces;
  const int piece = lane_index() % kChunkPieces;
  const auto address_of = [&](int round) {
    return reinterpret_cast<const char*>(  // NOLINT(performance-no-int-to-ptr)
        __shfl_sync(kWholeWarp, reinterpret_cast<std::uintptr_t>(own_line), kAtOnce * round + line));
  };
  const int first_column = columns.first + piece * kPieceElements<kType>;
  const auto is_inside = [&](int chunk) {
    return first_column + chunk * kChunkElements<kType> < columns.width;
  };
  // Every other round has the same swizzle.
  const ptx::SharedAddress targets[2] = {tile.piece(first_line + line, piece),
                                         tile.piece(first_line + kAtOnce + line, piece)};
  const auto target = [&](int round, int chunk) {
    return targets[round % 2] + round / 2 * 8 * kChunkBytes + chunk * tile.kChunkStride;
  };
  if constexpr (arith::is_half(kType)) {
    if (dtype == DType::e4m3) {
#pragma unroll 1
      for (int chunk = 0; chunk < columns.chunks; ++chunk) {
        uint2 bytes[kRounds] = {};
#pragma unroll
        for (int round = 0; round < kRounds; ++round) {
          const char* source = address_of(round);
          if (source == nullptr || !is_inside(chunk)) continue;
          bytes[round] =
              __ldcg(reinterpret_cast<const uint2*>(source + first_column + chunk * kChunkElements<kType>));
        }
#pragma unroll
        for (int round = 0; round < kRounds; ++round) {
          const auto [low, high] = bytes[round];
          ptx::shared_at<uint4>(target(round, chunk)) = {
              widen_e4m3_pair<kType>(low), widen_e4m3_pair<kType>(low >> 16), widen_e4m3_pair<kType>(high),
              widen_e4m3_pair<kType>(high >> 16)};
        }
      }
      return;
    }
  }
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const char* source = address_of(round);
#pragma unroll
    for (int chunk = 0; chunk < kMostChunks; ++chunk) {
      if (chunk >= columns.chunks) break;
      ptx::copy_async_or_zeros(source != nullptr && is_inside(chunk), target(round, chunk),
                               source + first_column * size_of(kType) + chunk * kChunkBytes);
    }
  }
}

// Whether the map's boxes can take neighbouring keys from this one on.
__device__ __forceinline__ bool starts_box(const AttentionProblem& problem, const HeadsMap& map, int key) {
  return map.exists() && key >= 0 && (!problem.is_paged() || (key & (map.tokens - 1)) == 0);
}

// One thread loads a box into each chunk, from `line` on. The barrier counts the bytes.
template <int kLines>
__device__ __forceinline__ void load_boxes(LineTile<kLines> tile, int line, int chunks, const HeadsMap& map,
                                           arith::KeySlot first, int head, ptx::SharedAddress barrier) {
  for (int chunk = 0; chunk < chunks; ++chunk) {
    ptx::load_box(tile.start + line * kChunkBytes + chunk * tile.kChunkStride, map.map,
                  {chunk * kChunkBytes / 2, head, first.token, first.batch}, barrier, ptx::l2_policy(false));
  }
}

// For heads of any type and layout, an element at a time.
template <DType kType>
__device__ __noinline__ void load_odd_lines(ptx::SharedAddress first_line, int chunk_stride, int count,
                                            const char* own_line, DType dtype, std::int64_t element_stride,
                                            Columns columns) {
  using Real = RealOf<kType>;
  for (int line = 0; line < count; ++line) {
    const auto* source = reinterpret_cast<const char*>(  // NOLINT(performance-no-int-to-ptr)
        __shfl_sync(kWholeWarp, reinterpret_cast<std::uintptr_t>(own_line), line));
    for (int at = lane_index(); at < columns.chunks * kChunkElements<kType>; at += 32) {
      const int column = columns.first + at;
      const Real value = source != nullptr && column < columns.width
                             ? arith::load_real<Real>(source, dtype, column * element_stride)
                             : 0;
      const int byte = at % kChunkElements<kType> * size_of(kType);
      const ptx::SharedAddress target = LineTile<1>{first_line}.piece(line, byte / kPieceBytes) +
                                        at / kChunkElements<kType> * chunk_stride + byte % kPieceBytes;
      if constexpr (arith::is_half(kType)) {
        ptx::shared_at<std::uint16_t>(target) = arith::narrow(value, kType);
      } else {
        ptx::shared_at<Real>(target) = value;
      }
    }
  }
}

// The four warps of a block load a tile, a quarter each, whatever the view.
template <DType kType, int kLines>
__device__ __forceinline__ void load_lines(LineTile<kLines> tile, const char* own_line,
                                           const StridedHeads<const void>& view, const Columns& columns) {
  constexpr int kCount = kLines / 4;
  const int first_line = warp_index() * kCount;
  const bool widens = arith::is_half(kType) && view.dtype == DType::e4m3;
  if ((view.dtype == kType || widens) && has_aligned_heads(view, columns.width, widens ? 8 : kPieceBytes)) {
    return load_aligned_lines<kType, kCount, 4>(tile, first_line, own_line, view.dtype, columns);
  }
  load_odd_lines<kType>(tile.piece(first_line, 0), tile.kChunkStride, kCount, own_line, view.dtype,
                        view.element_stride, columns);
}

// The chunks that hold a head's columns from `first` on, up to `most` columns.
template <DType kType>
__device__ __forceinline__ Columns columns_from(int first, int width, int most) {
  return {first, width, arith::ceil_div(arith::clamped(width - first, 0, most), kChunkElements<kType>)};
}

}  // namespace repro::cuda
