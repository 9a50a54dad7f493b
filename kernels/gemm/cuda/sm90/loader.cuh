// The two threads of Hopper's kernel that keep the stages full, one for each operand.
//
// A lone thread takes several cycles for each instruction, and a small tile's stage is used up in two
// hundred. So whatever depends on the layout is settled before the loop.
#pragma once

#include "kernels/gemm/cuda/sm90/pipeline.cuh"
#include "kernels/ptx/tma.cuh"

namespace repro::cuda {

template <HopperTile kTile>
class Loader {
 public:
  __device__ __forceinline__ Loader(const Sm90Params& params, const ClusterPlace& place,
                                    Pipeline<kTile> pipeline, int operand)
      : params_(params),
        place_(place),
        maps_(params.maps[operand]),
        tile_(params.tiles[operand]),
        pipeline_(pipeline),
        is_a_(operand == 0),
        offset_(is_a_ ? 0 : params.tiles[0].rows * kTile.slabs * kSlabLineBytes),
        slab_bytes_(tile_.loaded_rows * kSlabLineBytes),
        turn_(is_a_ ? place.across : place.down),
        ranks_(tile_.sharer_ranks << (is_a_ ? place.down : place.across * params.cluster_down)),
        l2_policy_(ptx::l2_policy(tile_.evict_first)) {}

  __device__ __forceinline__ void run(BlockWork block) {
    for (; block.exists; block.advance(params_, place_)) {
      const PartRange range(params_, block.part);
      matrix_ = static_cast<int>(tile_.repeat.quotient(block.product));
      load_part(tile_.first_loaded(is_a_ ? block.row : block.col), range.first_k / kSlabDepth,
                arith::ceil_div<unsigned>(range.end_k, kSlabDepth));
    }
    ptx::let_next_grid_start();
    // Other blocks still signal this one's barriers, so it must outlive their last read.
    if (place_.size > 1 && is_a_) {
      for (int stage = 0; stage < params_.stages; ++stage, pipeline_.advance()) pipeline_.wait_until_empty();
    }
  }

 private:
  static constexpr int kSlabDepth = kTile.slab_depth();

  [[nodiscard]] __device__ __forceinline__ bool is_k_major() const {
    return kTile.family != Family::half || tile_.chunk == 0;
  }

  // A k-major tile is slab after slab, and an mn-major one is chunk after chunk.
  __device__ __forceinline__ void load_part(int row, int slab, int end_slab) {
    const int last_whole_stage = min(end_slab, tile_.slab_limit) - kTile.slabs;
    if (is_k_major()) {
#pragma unroll 1
      for (; slab <= last_whole_stage; slab += kTile.slabs) {
        fill_stage(kTile.slabs, [&] {
          copy(maps_.stage,
               kTile.slabs > 1 ? ptx::Coordinates{0, row, slab} : ptx::Coordinates{slab * kSlabDepth, row, 0},
               0);
        });
      }
    } else {
#pragma unroll 1
      for (; slab <= last_whole_stage; slab += kTile.slabs) {
        fill_stage(kTile.slabs, [&] { copy_chunks(maps_.stage, row, slab, 0); });
      }
    }
    if (kTile.slabs == 1 || slab >= end_slab) return;
    fill_stage(end_slab - slab, [&] {
#pragma unroll 1
      for (int i = 0; slab + i < end_slab; ++i) {
        if (is_k_major()) {
          copy(maps_.slab, {(slab + i) * kSlabDepth, row, 0}, i * slab_bytes_);
        } else {
          copy_chunks(maps_.slab, row, slab + i, i * tile_.chunk * kSlabLineBytes);
        }
      }
    });
  }

  // The blocks of a cluster that need the same tile take turns, stage by stage, to load it for all.
  template <class Copies>
  __device__ __forceinline__ void fill_stage(int slabs, const Copies& start_copies) {
    pipeline_.wait_until_empty();
    // Before the loop, the compiler would move its setup to after this wait.
    if (fills_ == 0) ptx::wait_for_earlier_grid();
    if (turn_ == 0) start_copies();
    ptx::arrive_expecting(pipeline_.full(), slabs * slab_bytes_);
    turn_ = (turn_ - 1) & (tile_.sharers - 1);
    pipeline_.advance();
    if (++fills_ == params_.fill_for_next_grid) ptx::let_next_grid_start();
  }

  __device__ __forceinline__ void copy_chunks(const CUtensorMap& map, int row, int slab, int offset) const {
    int done = 0;
#pragma unroll 1
    do {
      copy(map, {row + done, slab * kSlabDepth, 0}, offset + done * kTile.slabs * kSlabLineBytes);
      done += tile_.chunk;
    } while (done < tile_.loaded_rows);
  }

  __device__ __forceinline__ void copy(const CUtensorMap& map, ptx::Coordinates at, int offset) const {
    const ptx::SharedAddress target = pipeline_.base() + pipeline_.stage_offset() + offset_ + offset;
    at.matrix = matrix_;
    if (tile_.sharers == 1) {
      ptx::load_box(target, map, at, pipeline_.full(), l2_policy_);
    } else {
      ptx::multicast_box(target, map, at, pipeline_.full(), ranks_, l2_policy_);
    }
  }

  const Sm90Params& params_;
  const ClusterPlace& place_;
  const OperandMaps& maps_;
  OperandTile tile_;
  Pipeline<kTile> pipeline_;
  bool is_a_;
  int offset_;  // of this operand's tile in a stage
  int slab_bytes_;
  int turn_;  // stages until this block loads
  std::uint16_t ranks_;
  std::uint64_t l2_policy_;
  int matrix_ = 0;
  unsigned fills_ = 0;
};

// DRAM would idle between two kernels, so the warps that multiply start to fetch the block's first lines into
// L2. That may come before the wait for the earlier kernel, because L2 is where writes land: whatever that
// kernel still writes, the loads after the wait see it.
template <HopperTile kTile>
__device__ __forceinline__ void prefetch_first_lines(const Sm90Params& params, const BlockWork& block) {
  const Prefetch& prefetch = params.prefetch;
  // Of the blocks that read the same rows, the first does it.
  if ((prefetch.of_a ? block.col : block.row) != 0) return;
  const int first_row = prefetch.of_a ? block.row : block.col;
  const int end_row = min(first_row + (prefetch.of_a ? params.tiles[0].rows : kTile.width), prefetch.rows);
  const PartRange range(params, block.part);
  constexpr int kBytes = element_bytes(kTile.family);
  const std::byte* corner = prefetch.data + range.first_k * (prefetch.k_major ? kBytes : prefetch.line_bytes);
  // Where lines run across the rows, a block's share is some whole lines. Its own short runs of each line
  // would take this loop longer than the first stage takes to arrive.
#pragma unroll 1
  for (int piece = first_row * prefetch.slabs + static_cast<int>(threadIdx.x);
       piece < end_row * prefetch.slabs; piece += 32 * kTile.warps()) {
    const auto line = static_cast<int>(prefetch.line_pieces.quotient(piece));
    const int offset = (piece - line * static_cast<int>(prefetch.line_pieces.value())) * kSlabLineBytes;
    if ((prefetch.k_major ? offset / kBytes : line) < range.end_k - range.first_k)
      ptx::prefetch_line_to_l2(corner + line * prefetch.line_bytes + offset);
  }
}

}  // namespace repro::cuda
