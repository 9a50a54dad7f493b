// What Hopper's attention kernels share: a warpgroup that loads tiles into rings, and two that multiply them.
#pragma once

#include "kernels/attention/cuda/sm90/maps.hpp"
#include "kernels/attention/cuda/softmax.cuh"
#include "kernels/ptx/barrier.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma_fragments.cuh"

namespace repro::cuda {

inline constexpr int kGroupThreads = 128;
inline constexpr int kHopperThreads = 3 * kGroupThreads;
inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kHopperRows = 128;
inline constexpr int kLoaderRegisters = 56;
inline constexpr int kMultiplierRegisters = 224;

// Barrier 0 is __syncthreads.
inline constexpr int kLoadersBarrier = 1;
inline constexpr int kFirstTurnBarrier = 2;

constexpr int chunks_of(int width) { return arith::ceil_div(width, kChunkBytes / 2); }

// Stages that one side fills and the other empties. Each thread keeps its own place in it.
template <int kStages, int kStageBytes>
class Ring {
 public:
  static constexpr int kBytes = kStages * kStageBytes;
  static constexpr int kBarrierBytes = 16 * kStages;

  __device__ __forceinline__ Ring(ptx::SharedAddress start, ptx::SharedAddress barriers)
      : start_(start), barriers_(barriers) {}

  __device__ __forceinline__ void init_barriers() const {
    for (int stage = 0; stage < kStages; ++stage) {
      ptx::init_barrier(barriers_ + 16 * stage, 1);
      ptx::init_barrier(barriers_ + 16 * stage + 8, kMultiplyingWarps);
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
  __device__ __forceinline__ void advance() { count_ = (count_ + 1) % (2 * kStages); }

  __device__ __forceinline__ void wait_until_full(bool may_be_gathered) const {
    ptx::wait_barrier(full(), lap());
    if (may_be_gathered) ptx::publish_to_copy_engine();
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

template <int kLines, int kWidth, int kStages>
struct TileRing : Ring<kStages, kLines * chunks_of(kWidth) * kChunkBytes> {
  static constexpr int kChunks = chunks_of(kWidth);
  using Ring<kStages, kLines * kChunks * kChunkBytes>::Ring;

  // The loading warpgroup fills the next stage by TMA. Its first warp does the work, and calls `also` first.
  __device__ __forceinline__ void fill_by_tma(const CUtensorMap& map, arith::KeySlot first, int head,
                                              const auto& also) {
    if (threadIdx.x < 32) {
      this->wait_until_empty();
      also();
      if (ptx::elect_one()) {
        ptx::arrive_expecting(this->full(), kLines * kChunks * kChunkBytes);
#pragma unroll
        for (int chunk = 0; chunk < kChunks; ++chunk) {
          ptx::load_box(this->stage() + chunk * LineTile<kLines>::kChunkStride, map,
                        {chunk * kChunkBytes / 2, first.token, head, first.batch}, this->full(),
                        ptx::l2_policy(false));
        }
      }
    }
    this->advance();
  }

  // The same, line by line: for pages, e4m3, and tiles that must end in zeros. A thread gives the address of
  // line own_line(), or null.
  template <DType kType>
  __device__ __forceinline__ void fill_by_lines(const char* line, DType dtype, int width, const auto& also) {
    if (threadIdx.x < 32) {
      this->wait_until_empty();
      also();
    }
    ptx::meet_at(kLoadersBarrier, kGroupThreads);
    load_aligned_lines<kType, kLines / 4>(LineTile<kLines>{this->stage()}, warp_index() * (kLines / 4), line,
                                          dtype, {0, width, kChunks});
    ptx::hold_for_copies(this->full());
    ptx::meet_at(kLoadersBarrier, kGroupThreads);
    if (threadIdx.x == 0) ptx::arrive(this->full());
    this->advance();
  }

  __device__ __forceinline__ static int own_line() {
    return warp_index() * (kLines / 4) + lane_index() % (kLines / 4);
  }

  // The keys or values of a run's step.
  template <DType kType>
  __device__ __forceinline__ void fill_with_keys(const AttentionProblem& problem, const HeadsMap& map,
                                                 const StridedHeads<const void>& view, int width,
                                                 const TokenTile& tile, const Run& run, int first_rank) {
    const int key_head = tile.first_head / problem.group();
    const int first_key = run.origin + first_rank;
    if (map.exists && first_key >= 0 && first_key + kLines <= tile.sequence.keys) {
      return fill_by_tma(map.map, arith::find_slot(problem, tile.sequence, first_key), key_head, [] {});
    }
    const int rank = first_rank + own_line();
    const int key = rank >= run.first_rank && rank < run.end_rank ? run.origin + rank : -1;
    fill_by_lines<kType>(key_line(problem, view, tile.sequence, key, key_head), view.dtype, width, [] {});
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
