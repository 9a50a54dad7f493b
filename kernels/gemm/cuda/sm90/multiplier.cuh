// The warps of Hopper's kernel that multiply: each takes its share of one tile after another through the
// chains, the tree and the stores.
#pragma once

#include "kernels/gemm/cuda/common/fragment_scales.cuh"
#include "kernels/gemm/cuda/common/run_tree.cuh"
#include "kernels/gemm/cuda/common/store_pairs.cuh"
#include "kernels/gemm/cuda/sm90/fp8_chain.cuh"
#include "kernels/gemm/cuda/sm90/ieee_chain.cuh"
#include "kernels/gemm/cuda/sm90/store_bulk.cuh"
#include "kernels/gemm/cuda/sm90/store_pieces.cuh"

namespace repro::cuda {

// Of the warp whose sums start at this row and column of the tile. A rehearsal has no rows.
template <HopperTile kTile>
__device__ __forceinline__ FragmentPlace place_in_tile(const Sm90Params& params, const BlockWork& block,
                                                       int row, int col, bool rehearsal) {
  return {.row = params.tiles[0].first_loaded(block.row) + row,
          .col = params.tiles[1].first_loaded(block.col) + col,
          .block_rows = kTile.block_rows(),
          .row_begin = block.row,
          .row_end = rehearsal ? 0 : min(block.row + params.tiles[0].rows, block.row_end),
          .col_begin = block.col,
          .col_end = block.col_end};
}

// For any call.
template <HopperTile kTile>
class Multiplier {
 public:
  __device__ __forceinline__ Multiplier(const Sm90Params& params, const ClusterPlace& place,
                                        Pipeline<kTile> pipeline, int warp, std::byte* shared)
      : params_(params),
        place_(place),
        chains_({params, pipeline, warp / 4, place.size}, warp),
        first_row_(kTile.first_row_of(warp)),
        first_col_(kTile.first_col_of(warp)),
        staging_(shared + pipeline.staging_offset() + warp * params.staging_bytes) {}

  // It stores only after a stage has arrived, and so after the loaders' wait for the earlier grid. Where a
  // part may have no stage, the whole block `waits_early`.
  __device__ __forceinline__ void run(BlockWork block) {
    // A small tile first goes through the motions with no k and no rows, while its first stage is on the way.
    // That brings the epilogue's code and parameters into the caches, and saves 0.1 us.
    for (bool rehearsal = kTile.warpgroups == 1; block.exists; rehearsal = false) {
      const PartRange range(params_, block.part);
      if (is_idle(block)) {
        const int first_k = range.first_k / kTile.slab_depth() * kTile.slab_depth();
        chains_.stages().skip(arith::ceil_div(range.end_k - first_k, kTile.slabs * kTile.slab_depth()));
        block.advance(params_, place_);
        continue;
      }
      FragmentScales<kBlocks, kTile.width> scales;
      const auto load_scales = [&] {
        if (!is_scaled() || rehearsal) return;
        ptx::wait_for_earlier_grid();
        scales.load(params_.scales[0].of(block.product), params_.scales[1].of(block.product),
                    place_of(block, false));
      };
      if (!kTile.is_crowded()) load_scales();
      const auto store = prepare_store(block, rehearsal);
      Sum sums[kSums];
      chains_.begin_part(rehearsal ? 0 : range.first_k, block.col);
      run_part(sums, rehearsal ? kPastTheLastRun : range.first_run, rehearsal ? 1 : range.runs);
      if (block.row < block.row_end && block.col < block.col_end) {
        if (kTile.is_crowded()) load_scales();
        Real values[kSums];
        to_reals(sums, values, params_.out.c.dtype, params_.moduli, block.product);
        if constexpr (element_bytes(kFamily) == 1) {
          if (is_scaled()) scales.apply(values);
        }
        store(values);
      }
      if (!rehearsal) block.advance(params_, place_);
    }
    if (params_.bulk_stores) ptx::wait_for_store_reads();
  }

 private:
  static constexpr Family kFamily = kTile.family;
  static constexpr int kBlocks = kTile.row_blocks;
  using TileChains =
      std::conditional_t<is_ieee(kFamily), IeeeChains<kTile>,
                         std::conditional_t<kFamily == Family::fp8, Fp8Chains<kTile>, Chains<kTile>>>;
  using Real = RealOf<kFamily>;
  using Sum = SumOf<kFamily>;
  static constexpr int kSums = kTile.thread_sums();
  static constexpr std::uint32_t kPastTheLastRun = INT32_MAX;

  [[nodiscard]] __device__ __forceinline__ bool is_scaled() const {
    return element_bytes(kFamily) == 1 && params_.scales_after_tree;
  }

  // The end of a group may leave a warpgroup with no rows. Without wgmma, any warp can rest.
  [[nodiscard]] __device__ __forceinline__ bool is_idle(const BlockWork& block) const {
    if constexpr (is_ieee(kFamily)) {
      const FragmentPlace place = place_of(block, false);
      return first_row_ >= params_.tiles[0].rows || place.row >= place.row_end || place.col >= place.col_end;
    }
    return kTile.warpgroups > 1 && params_.groups.exist() &&
           (params_.tiles[0].first_loaded(block.row) + first_row_ / 64 * 64 >= block.row_end ||
            block.col >= block.col_end);
  }

  [[nodiscard]] __device__ __forceinline__ FragmentPlace place_of(const BlockWork& block,
                                                                  bool rehearsal) const {
    return place_in_tile<kTile>(params_, block, first_row_, first_col_, rehearsal);
  }

  [[nodiscard]] __device__ __forceinline__ int steps_of(std::uint32_t run) const {
    const std::uint32_t depth = params_.schedule.first_k(run + 1) - params_.schedule.first_k(run);
    return static_cast<int>((depth + kTile.step_depth() - 1) / kTile.step_depth());
  }

  __device__ __forceinline__ void run_part(Sum (&sums)[kSums], std::uint32_t first_run, int runs) {
    if constexpr (kFamily == Family::int8) {
      chains_.run_chain(sums, steps_of(first_run));
    } else {
      RunTree<Real, kSums, kTile.register_levels, kTile.warps()> tree(
          {staging_, params_.staged_levels, params_.spill, params_.spilled_levels});
      int run = 0;
      do {
        chains_.run_chain(sums, steps_of(first_run + run));
        if (runs == 1) break;
        // The tree shares the staging with the last tile's stores.
        if (run == 0) wait_for_staging();
        tree.add_run(sums, run, runs);
      } while (++run < runs);
    }
    chains_.stages().end_part();
    __syncwarp();
  }

  // Returns what stores the block's sums. A narrow tile has registers to spare for their addresses.
  [[nodiscard]] __device__ __forceinline__ auto prepare_store(const BlockWork& block, bool rehearsal) const {
    const auto matrix = static_cast<int>(params_.schedule.output_of(block.product, block.part));
    if constexpr (kBlocks == 1 && kTile.warp_width() <= kMaxDirectWidth) {
      return DirectStore<kFamily, kTile.warp_width()>(params_.out.at(matrix), place_of(block, rehearsal));
    } else if constexpr (is_ieee(kFamily)) {
      return [=, this, &block](Real(&sums)[kSums]) { store_ieee(sums, matrix, place_of(block, rehearsal)); };
    } else {
      return [=, this, &block](float(&sums)[kSums]) { store_wide(sums, matrix, place_of(block, rehearsal)); };
    }
  }

  __device__ __forceinline__ void store_ieee(Real (&sums)[kSums], int matrix,
                                             const FragmentPlace& place) const {
    const Output out = params_.out.at(matrix);
    if (takes_pairs<Real>(out, place)) return store_pairs<kBlocks, kTile.warp_width()>(sums, out, place);
    store_fragments<kFamily, kBlocks, kTile.warp_width()>(sums, reinterpret_cast<Real*>(staging_), out,
                                                          place);
  }

  __device__ __forceinline__ void store_wide(float (&sums)[kSums], int matrix,
                                             const FragmentPlace& place) const {
    const Output out = params_.out.at(matrix);
    if (params_.bulk_stores) {
      apply_epilogue<kFamily, kBlocks, kTile.width>(sums, out, place);
      const BulkStaging staging{ptx::shared_address(staging_), params_.round_bytes};
      const BulkTarget target{params_.c_map, matrix, params_.groups.exist()};
      if (params_.turned_stores) {
        store_bulk_turned<kBlocks, kTile.width>(sums, out.c.dtype, staging, target, place);
      } else if (out.c.dtype == DType::bf16) {
        store_bulk<DType::bf16, kBlocks, kTile.width>(sums, staging, target, place);
      } else if (out.c.dtype == DType::f16) {
        store_bulk<DType::f16, kBlocks, kTile.width>(sums, staging, target, place);
      } else if (kFamily == Family::int8 && out.c.dtype == DType::i8) {
        if constexpr (kFamily == Family::int8 && fills_bulk_lines(kTile.width, 1))
          store_bulk<DType::i8, kBlocks, kTile.width>(sums, staging, target, place);
      } else {
        store_bulk<DType::f32, kBlocks, kTile.width>(sums, staging, target, place);
      }
      return;
    }
    auto* staging = reinterpret_cast<float*>(staging_);
    if constexpr (kTile.takes_piece_stores()) {
      if (params_.piece_stores) {
        if (out.c.dtype == DType::f32) return PieceStore<4, kBlocks, kTile.width>(out, place, staging)(sums);
        return PieceStore<2, kBlocks, kTile.width>(out, place, staging)(sums);
      }
    }
    store_fragments<kFamily, kBlocks, kTile.width>(sums, staging, out, place);
  }

  const Sm90Params& params_;
  const ClusterPlace& place_;
  TileChains chains_;
  int first_row_;  // within the tile
  int first_col_;
  std::byte* staging_;
};

// For a plain layer, as `is_plain_layer` defines it. The tensor cores idle from one tile's last product to
// the next one's first, and the choices that other calls need would double that time.
template <HopperTile kTile>
class PlainMultiplier {
 public:
  __device__ __forceinline__ PlainMultiplier(const Sm90Params& params, const ClusterPlace& place,
                                             Pipeline<kTile> pipeline, int warp, std::byte* /*shared*/)
      : params_(params),
        place_(place),
        chains_({params, pipeline, warp / 4, place.size}, warp),
        first_row_(kTile.first_row_of(warp)),
        staging_{pipeline.base() + pipeline.staging_offset() + warp * params.staging_bytes,
                 params.round_bytes} {}

  __device__ __forceinline__ void run(BlockWork block) {
    const int steps = arith::ceil_div<int>(params_.schedule.depth(), kTile.step_depth());
    for (bool rehearsal = kTile.warpgroups == 1; block.exists; rehearsal = false) {
      float sums[kTile.thread_sums()];
      chains_.begin_part(0, block.col);
      chains_.run_chain(sums, rehearsal ? 0 : steps);
      chains_.stages().end_part();
      if (block.row < block.row_end && block.col < block.col_end) {
        store_bulk<DType::bf16, kTile.row_blocks, kTile.width>(
            sums, staging_, {params_.c_map, static_cast<int>(block.product), false},
            place_in_tile<kTile>(params_, block, first_row_, 0, rehearsal));
      }
      if (!rehearsal) block.advance<false>(params_, place_);
    }
    ptx::wait_for_store_reads();
  }

 private:
  const Sm90Params& params_;
  const ClusterPlace& place_;
  std::conditional_t<kTile.family == Family::fp8, Fp8Chains<kTile, true>, Chains<kTile, true>> chains_;
  int first_row_;  // within the tile
  BulkStaging staging_;
};

}  // namespace repro::cuda
