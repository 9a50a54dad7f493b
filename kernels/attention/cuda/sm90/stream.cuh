// What Hopper's attention kernels share: a warpgroup that loads tiles into rings, and two that multiply them.
#pragma once

#include "kernels/attention/cuda/softmax.cuh"
#include "kernels/ptx/barrier.cuh"
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma_fragments.cuh"

namespace repro::cuda {

inline constexpr int kGroupThreads = 128;
inline constexpr int kHopperThreads = 3 * kGroupThreads;
inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kHopperRows = 128;

// Barrier 0 is __syncthreads.
inline constexpr int kLoadersBarrier = 1;
inline constexpr int kFirstTurnBarrier = 2;

constexpr int chunks_of(int width) { return arith::ceil_div(width, kChunkBytes / 2); }

// Gives the first warpgroup so many registers for each thread, and the other two all the rest.
template <int kLoaderRegisters>
__device__ __forceinline__ void split_roles(const auto& load, const auto& multiply) {
  constexpr int kStartingRegisters = 168;
  if (warp_index() < 4) {
    ptx::shrink_registers<kLoaderRegisters>();
    load();
  } else {
    ptx::grow_registers<kStartingRegisters + (kStartingRegisters - kLoaderRegisters) / 2>();
    multiply();
  }
}

// Stages that one side fills and the other empties. Each thread keeps its own place in it.
template <int kStages, int kStageBytes>
class Ring {
 public:
  static constexpr int kBytes = kStages * kStageBytes;
  static constexpr int kBarrierBytes = 16 * kStages;

  __device__ __forceinline__ Ring(ptx::SharedAddress start, ptx::SharedAddress barriers)
      : start_(start), barriers_(barriers) {}

  __device__ __forceinline__ void init_barriers(int fillers = 64, int emptiers = kMultiplyingWarps) const {
    for (int stage = 0; stage < kStages; ++stage) {
      ptx::init_barrier(barriers_ + 16 * stage, fillers);
      ptx::init_barrier(barriers_ + 16 * stage + 8, emptiers);
    }
  }

  [[nodiscard]] __device__ __forceinline__ unsigned index() const { return count_ % kStages; }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress stage() const {
    return start_ + index() * kStageBytes;
  }
  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress full() const {
    return barriers_ + 16 * index();
  }

  __device__ __forceinline__ void wait_until_empty() const { ptx::wait_barrier(full() + 8, lap() ^ 1); }
  __device__ __forceinline__ void sleep_until_empty() const { ptx::sleep_at_barrier(full() + 8, lap() ^ 1); }
  __device__ __forceinline__ void advance() { count_ = (count_ + 1) % (2 * kStages); }

  __device__ __forceinline__ void wait_until_full() const { ptx::wait_barrier(full(), lap()); }

  // For a stage that every lane has read for itself.
  __device__ __forceinline__ void release_by_lanes() {
    ptx::arrive(full() + 8);
    advance();
  }

  __device__ __forceinline__ void release() {
    if (lane_index() == 0) ptx::arrive(full() + 8);
    advance();
  }

 private:
  [[nodiscard]] __device__ __forceinline__ std::uint32_t lap() const { return count_ / kStages; }

  ptx::SharedAddress start_;
  ptx::SharedAddress barriers_;
  unsigned count_ = 0;
};

// Two loading warps fill a ring, half of each tile each. The first pair has the first product's tiles, and
// the second pair the rest.
__device__ __forceinline__ bool is_second_pair() { return threadIdx.x >= 64; }

template <int kLines, int kWidth, int kStages>
struct TileRing : Ring<kStages, kLines * chunks_of(kWidth) * kChunkBytes> {
  static constexpr int kChunks = chunks_of(kWidth);
  static constexpr int kWarpLines = kLines / 2;
  using Ring<kStages, kLines * kChunks * kChunkBytes>::Ring;

  __device__ __forceinline__ static int first_line() {
    return static_cast<int>(threadIdx.x / 32 % 2) * kWarpLines;
  }

  // Each of these fills the warp's part of a stage that is empty. A lane that `has_box` loads one at `line`,
  // and the boxes have so many lines together.
  __device__ __forceinline__ void fill_by_tma(const HeadsMap& map, bool has_box, int line,
                                              arith::KeySlot slot, int head, int lines) {
    if (lane_index() == 0) {
      ptx::arrive_expecting(this->full(), lines * kChunks * kChunkBytes);
    } else {
      ptx::arrive(this->full());
    }
    __syncwarp();
    if (has_box) load_boxes(LineTile<kLines>{this->stage()}, line, kChunks, map, slot, head, this->full());
    __syncwarp();
    this->advance();
  }

  __device__ __forceinline__ void stream_boxes(const HeadsMap& map, arith::KeySlot slot, int head,
                                               int steps) {
#pragma unroll 1
    for (; steps > 0; --steps, slot.token += kLines) {
      this->sleep_until_empty();
      if (ptx::elect_one()) {
        ptx::arrive_expecting(this->full(), kWarpLines * kChunks * kChunkBytes);
        ptx::arrive_for(this->full(), 31);
        load_boxes(LineTile<kLines>{this->stage()}, first_line(), kChunks, map, slot, head, this->full());
      }
      this->advance();
    }
  }

  // For small pages, e4m3, and tiles that must end in zeros. address_of(line) is null for zeros.
  template <DType kType>
  __device__ __forceinline__ void fill_by_lines(const auto& address_of, DType dtype, int width) {
#pragma unroll 1
    for (int first = first_line(); first < first_line() + kWarpLines; first += 32) {
      load_aligned_lines<kType, 32, kChunks>(LineTile<kLines>{this->stage()}, first,
                                             address_of(first + lane_index()), dtype, {0, width, kChunks});
    }
    ptx::commit_copies();
    ptx::wait_for_copies<0>();
    ptx::publish_to_copy_engine();
    ptx::arrive(this->full());
    this->advance();
  }

  // Boxes would bring in whatever lies outside the sequence. Pages before a window may have been given up
  // too.
  __device__ __forceinline__ static bool takes_boxes(const AttentionProblem& problem, const HeadsMap& map,
                                                     const Sequence& sequence, const Run& run,
                                                     int first_rank) {
    return starts_box(problem, map, run.origin + first_rank) &&
           run.origin + first_rank + kLines <= sequence.keys &&
           (!problem.is_paged() || first_rank >= run.first_rank);
  }

  // The keys or values of a run's steps, from one rank up to another.
  template <DType kType>
  __device__ __forceinline__ void stream_keys(const AttentionProblem& problem, const HeadsMap& map,
                                              const StridedHeads<const void>& view, int width,
                                              const TokenTile& tile, const Run& run, int first_rank,
                                              int end_rank) {
    const Sequence& sequence = tile.sequence;
    const int key_head = tile.first_head / problem.group();
    const int box_line = lane_index() * map.tokens;
    const bool has_box = box_line < kWarpLines;
    for (int rank = first_rank; rank < end_rank; rank += kLines) {
      if (!problem.is_paged() && takes_boxes(problem, map, sequence, run, rank)) {
        // Most steps come this way, so it is kept short.
        const int steps =
            arith::ceil_div(min(end_rank, sequence.keys - run.origin - kLines + 1) - rank, kLines);
        stream_boxes(map, arith::find_slot(problem, sequence, run.origin + rank + first_line()), key_head,
                     steps);
        rank += (steps - 1) * kLines;
        continue;
      }
      if (takes_boxes(problem, map, sequence, run, rank)) {
        const KeyPlace place(problem, sequence, has_box ? run.origin + rank + first_line() + box_line : -1);
        this->wait_until_empty();
        fill_by_tma(map, has_box, first_line() + box_line, place.slot(problem), key_head, kWarpLines);
        continue;
      }
      this->wait_until_empty();
      fill_by_lines<kType>(
          [&](int line) {
            const bool is_seen = rank + line >= run.first_rank && rank + line < run.end_rank;
            return key_line(problem, view, sequence, is_seen ? run.origin + rank + line : -1, key_head);
          },
          view.dtype, width);
    }
  }
};

// Queues the dot products of a warpgroup's 64 rows, from `rows` on, with the kLines lines of a tile.
template <DType kType, int kWidth, int kLines>
__device__ __forceinline__ void queue_dot_products(float (&dots)[kLines / 2], ptx::SharedAddress rows,
                                                   ptx::SharedAddress lines) {
  const ptx::MatrixDescriptor a = ptx::matrix_descriptor(rows, kChunkBytes, 0);
  const ptx::MatrixDescriptor b = ptx::matrix_descriptor(lines, kChunkBytes, 0);
  ptx::wgmma_fence();
  ptx::ChainedWgmma<kLines>::template start<kType>(dots, a, b);
#pragma unroll
  for (int byte = 32; byte < 2 * kWidth; byte += 32) {
    const int chunk = byte / kChunkBytes;
    ptx::Wgmma<kLines>::template run<ptx::WgmmaKind{kType, kType}>(
        dots, a.advanced(chunk * LineTile<kHopperRows>::kChunkStride + byte % kChunkBytes),
        b.advanced(chunk * LineTile<kLines>::kChunkStride + byte % kChunkBytes));
  }
  ptx::wgmma_commit();
}

// Queues the sums of weight times line.
template <DType kType, int kWidth, int kLines>
__device__ __forceinline__ void queue_weighted_lines(float (&sums)[kWidth / 2],
                                                     std::uint32_t (&weights)[kLines / 4],
                                                     ptx::SharedAddress lines) {
  const ptx::MatrixDescriptor b = ptx::matrix_descriptor(lines, kChunkBytes, LineTile<kLines>::kChunkStride);
  ptx::pin_registers(weights);
  ptx::pin_registers(sums);
  ptx::wgmma_fence();
#pragma unroll
  for (int line = 0; line < kLines; line += 16) {
    ptx::ChainedWgmma<kWidth>::template add<kType>(sums, weights + line / 4, b.advanced(line * kChunkBytes));
  }
  ptx::wgmma_commit();
}

// The two multiplying warpgroups take turns to queue products, so that one's softmax hides behind the
// other's.
class Turns {
 public:
  __device__ __forceinline__ explicit Turns(int warpgroup) : own_(kFirstTurnBarrier + warpgroup) {
    if (warpgroup == 1) end();
  }

  __device__ __forceinline__ void begin() const { ptx::meet_at(own_, 2 * kGroupThreads); }
  __device__ __forceinline__ void end() const { ptx::pass_by(own_ ^ 1, 2 * kGroupThreads); }

 private:
  int own_;
};

}  // namespace repro::cuda
