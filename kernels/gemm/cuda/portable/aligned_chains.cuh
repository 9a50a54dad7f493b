// The portable kernel's chains on tensor cores, where both operands are aligned and k-major. Every offset is
// then a constant, and a step's fragments are read while the step before it is multiplied.
#pragma once

#include "kernels/gemm/cuda/common/schedule.hpp"
#include "kernels/gemm/cuda/portable/operand_lines.cuh"
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/mma.cuh"

namespace repro::cuda {

// One operand's lines, a stage after another. A stage has slabs, with up to 128 bytes of each line. Their
// pieces are swizzled, since padded lines would be copied at half the speed.
//
// Rows past the matrix's end are not written: their sums are never stored.
template <PortableTile kTile, int kRows>
class AlignedLines {
 public:
  static constexpr int kLineBytes = kTile.depth * element_bytes(kTile.family);

  // `place` is this operand's in the first stage.
  __device__ __forceinline__ AlignedLines(const OperandLines& lines, std::uint32_t product,
                                          std::int64_t first_row, std::int64_t row_end, std::int64_t first_k,
                                          ptx::SharedAddress place, int warps_row)
      : group_stride_(kGroupLines * kElementBytes * lines.line_stride),
        lines_left_(static_cast<int>(min(row_end - first_row, std::int64_t{kRows})) - first_line()),
        source_(moved_by(
            lines.matrix_of(product),
            ((first_row + first_line()) * lines.line_stride + first_k) * kElementBytes + first_byte())),
        target_(place + swizzled(first_line(), first_byte())),
        fragments_(place + swizzled(warps_row + static_cast<int>(threadIdx.x % 16),
                                    static_cast<int>(threadIdx.x % 32 / 16) * kPieceBytes)) {}

  // One of `kShares` shares of a whole stage.
  template <int kShares>
  __device__ __forceinline__ void fetch(int share, int stage_offset, bool wanted) const {
    constexpr int kPieces = kRows / kGroupLines * kSlabs;
    const int lines = wanted ? lines_left_ : 0;
#pragma unroll
    for (int piece = share * kPieces / kShares; piece < (share + 1) * kPieces / kShares; ++piece) {
      const int group = piece / kSlabs;
      const int slab = piece % kSlabs;
      ptx::copy_async_if<kPieceBytes>(group * kGroupLines < lines,
                                      target_ + stage_offset + (slab * kRows + group * kGroupLines) * kPitch,
                                      moved_by(source_, group * group_stride_ + slab * kPitch));
    }
  }

  // A stage that has only `depth` k. Zeros fill the rest.
  __device__ __forceinline__ void fetch_last(int stage_offset, int depth) const {
#pragma unroll 1
    for (int slab = 0; slab < kSlabs; ++slab) {
      const int bytes = max(0, min(depth * kElementBytes - slab * kPitch - first_byte(), kPieceBytes));
      const void* source = moved_by(source_, bytes > 0 ? slab * kPitch : -first_byte());
#pragma unroll 1
      for (int line = 0; line < lines_left_; line += kGroupLines, source = moved_by(source, group_stride_))
        ptx::copy_async_filled(target_ + stage_offset + (slab * kRows + line) * kPitch, source, bytes);
    }
  }

  __device__ __forceinline__ void advance() { source_ = moved_by(source_, kLineBytes); }

  // A step of each of the warp's blocks of 16 rows: the upper rows and then the lower, of the low k and then
  // the high.
  template <int kBlocks>
  __device__ __forceinline__ void read(std::uint32_t (&blocks)[kBlocks][4], int stage_offset,
                                       int step) const {
    const ptx::SharedAddress first = (fragments_ + stage_offset) ^ step * kStepBytes % kPitch;
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const int line = step * kStepBytes / kPitch * kRows + block * kFragmentRows;
      ptx::load_matrices(blocks[block], first + line * kPitch, false);
    }
  }

 private:
  static constexpr int kElementBytes = element_bytes(kTile.family);
  static constexpr int kPitch = kLineBytes < kSlabLineBytes ? kLineBytes : kSlabLineBytes;
  static constexpr int kSlabs = kLineBytes / kPitch;
  // The lines that the block copies at once.
  static constexpr int kGroupLines = kTile.threads() * kPieceBytes / kPitch;
  static_assert(kRows % kGroupLines == 0 && kGroupLines % 8 == 0 &&
                kTile.stage_bytes() % kSlabLineBytes == 0);

  static __device__ __forceinline__ int first_line() {
    return static_cast<int>(threadIdx.x * kPieceBytes / kPitch);
  }
  static __device__ __forceinline__ int first_byte() {
    return static_cast<int>(threadIdx.x * kPieceBytes % kPitch);
  }
  static __device__ __forceinline__ int swizzled(int line, int byte) {
    return line * kPitch + (byte ^ line * kPitch / kSlabLineBytes * kPieceBytes % kPitch);
  }

  std::int64_t group_stride_;
  int lines_left_;
  const void* source_;
  ptx::SharedAddress target_;
  ptx::SharedAddress fragments_;
};

// A warp's operands for one step.
template <PortableTile kTile>
struct StepFragments {
  template <DType kInput, class Sum>
  __device__ __forceinline__ void multiply_into(Sum* sums) const {
#pragma unroll
    for (int col = 0; col < kTile.warp_width; col += kFragmentRows) {
      const std::uint32_t(&columns)[4] = b[col / kFragmentRows];
#pragma unroll
      for (int block = 0; block < kTile.row_blocks; ++block) {
        Sum* const piece = sums + (block * kTile.warp_width + col) / 2;
        ptx::mma<kInput>(piece, a[block], columns[0], columns[2]);
        ptx::mma<kInput>(piece + 4, a[block], columns[1], columns[3]);
      }
    }
  }

  std::uint32_t a[kTile.row_blocks][4];
  std::uint32_t b[kTile.warp_width / kFragmentRows][4];
};

// For inputs that the tensor cores take as they are.
template <DType kInput, PortableTile kTile>
struct PlainSteps {
  __device__ __forceinline__ void multiply(const StepFragments<kTile>& step) const {
    step.template multiply_into<kInput>(sums);
  }
  __device__ __forceinline__ void end_stage() const {}

  SumOf<kTile.family>* sums;
};

template <PortableTile kTile>
class AlignedChains {
 public:
  static __device__ __forceinline__ bool suits(const OperandLines& lines, std::uint32_t product) {
    return lines.k_major && lines.is_aligned_at(lines.matrix_of(product));
  }

  __device__ __forceinline__ AlignedChains(const OperandLines& a, const OperandLines& b,
                                           const Work<std::int64_t>& work, ptx::SharedAddress shared,
                                           std::int64_t first_k, std::int64_t end_k)
      : a_(a, work.product, work.row, work.row_end, first_k, shared, warp_place<kTile>().row),
        b_(b, work.product, work.col, work.col_end, first_k, shared + kTile.rows() * decltype(a_)::kLineBytes,
           warp_place<kTile>().col),
        depth_(static_cast<int>(end_k - first_k)) {}

  // Gives `steps` the fragments in order. Fetches run all but one stage ahead.
  __device__ __forceinline__ void run(auto& steps) {
    constexpr int kLead = (kTile.stages - 1) * kTile.depth;
    __syncthreads();
#pragma unroll 1
    for (int stage = 0; stage < kTile.stages - 1; ++stage)
      fetch<1>(0, stage * kStageBytes, depth_ - stage * kTile.depth);
    StepFragments<kTile> fragments[2];
    int stage = 0;
    int free_stage = (kTile.stages - 1) * kStageBytes;
    wait_for_stage();
    read(fragments[0], stage, 0);
#pragma unroll 1
    for (int left = depth_; left > 0; left -= kTile.depth) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (step == kSteps - 1) {
          wait_for_stage();
          free_stage = stage;
          stage = stage == (kTile.stages - 1) * kStageBytes ? 0 : stage + kStageBytes;
        }
        read(fragments[1 - step % 2], stage, (step + 1) % kSteps);
        steps.multiply(fragments[step % 2]);
        if (step < kSteps - 1) fetch<kSteps - 1>(step, free_stage, left - kLead);
      }
      steps.end_stage();
    }
  }

 private:
  static constexpr int kSteps = kTile.depth * element_bytes(kTile.family) / kStepBytes;
  static constexpr int kStageBytes = kTile.stage_bytes();
  static_assert(kSteps % 2 == 0);

  // Of the next stage, from which `left` k remain.
  template <int kShares>
  __device__ __forceinline__ void fetch(int share, int stage, int left) {
    a_.template fetch<kShares>(share, stage, left >= kTile.depth);
    b_.template fetch<kShares>(share, stage, left >= kTile.depth);
    if (share < kShares - 1) return;
    if (left > 0 && left < kTile.depth) {
      a_.fetch_last(stage, left);
      b_.fetch_last(stage, left);
    }
    a_.advance();
    b_.advance();
    ptx::commit_copies();
  }

  static __device__ __forceinline__ void wait_for_stage() {
    ptx::wait_for_copies<kTile.stages - 2>();
    __syncthreads();
  }

  __device__ __forceinline__ void read(StepFragments<kTile>& fragments, int stage, int step) const {
    a_.read(fragments.a, stage, step);
    b_.read(fragments.b, stage, step);
  }

  AlignedLines<kTile, kTile.rows()> a_;
  AlignedLines<kTile, kTile.width()> b_;
  int depth_;
};

}  // namespace repro::cuda
