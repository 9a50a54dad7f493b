// The order in which blocks take a GEMM's tiles and parts.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/divisor.hpp"
#include "kernels/gemm/cuda/common/plan.hpp"
#include "kernels/gemm/problem.hpp"

namespace repro::cuda {

// One part of one cluster's tiles.
template <class Index>
struct Work {
  Index row;
  Index col;
  Index row_end;  // of the product
  Index col_end;
  std::uint32_t product;
  std::uint32_t part;
};

// How far a thread has read the groups' ends. A block's work comes in order, so it reads each of them once.
struct GroupCursor {
  std::uint32_t next_group = 0;
  std::uint32_t first_tile = 0;  // of the group before that
  int begin = 0;
  int end = 0;
};

// Work sweeps a band of rows from side to side and the next band back, so that the tiles in flight share
// operands in L2. Products follow one another. Index is wide enough for twice K.
template <class Index>
class Schedule {
 public:
  Schedule() = default;
  Schedule(const GemmProblem& problem, const GemmPlan& plan)
      : runs_{static_cast<Index>(problem.runs.k), static_cast<Index>(problem.runs.leaf_length),
              static_cast<Index>(problem.runs.count), problem.runs.leaf_levels},
        runs_per_part_(static_cast<Index>(plan.runs_per_part)),
        rows_(static_cast<Index>(problem.out.rows)),
        cols_(static_cast<Index>(problem.out.cols)),
        tile_rows_(plan.rows * plan.cluster_down),
        tile_cols_(plan.width * plan.cluster_across),
        across_(arith::ceil_div<std::int64_t>(problem.out.cols, tile_cols_)),
        parts_(plan.parts) {
    const std::uint32_t down = arith::ceil_div<std::int64_t>(problem.out.rows, tile_rows_);
    if (problem.groups.exist()) {
      groups_ = problem.products;
      if (problem.groups.of_cols) across_ = down;
      height_ = Divisor(problem.groups.of_cols ? tile_cols_ : tile_rows_);
      return;
    }
    const std::uint32_t height =
        std::min<std::uint32_t>(band_height(problem.out.rows, problem.out.cols, plan), down);
    total_ = down * across_ * plan.parts * problem.products;
    last_band_ = (down - 1) / height;
    product_tiles_ = Divisor(down * across_);
    band_tiles_ = Divisor(height * across_);
    height_ = Divisor(height);
    last_height_ = Divisor(down - last_band_ * height);
  }

  // Returns false past the last work. With one cursor, `index` must not decrease.
  template <bool kMayHaveGroups = true>
  REPRO_HOST_DEVICE bool find(std::uint32_t index, const Groups& groups, GroupCursor& cursor,
                              Work<Index>& work) const {
    // A block's exit waits for this answer.
    if (index >= total_) return false;
    if (kMayHaveGroups && groups_ != 0) [[unlikely]] {
      return find_in_groups(index, groups, cursor, work);
    }
    const std::uint32_t in_call = parts_.quotient(index);
    const std::uint32_t product = product_tiles_.quotient(in_call);
    const std::uint32_t tile = in_call - product * product_tiles_.value();
    const std::uint32_t band = band_tiles_.quotient(tile);
    const std::uint32_t in_band = tile - band * band_tiles_.value();
    const Divisor height = band == last_band_ ? last_height_ : height_;
    const std::uint32_t column = height.quotient(in_band);
    const Index down = band * height_.value() + in_band - column * height.value();
    const Index across = band % 2 == 0 ? column : across_ - 1 - column;
    work = {down * tile_rows_, across * tile_cols_, rows_, cols_, product, index - in_call * parts_.value()};
    return true;
  }

  [[nodiscard]] REPRO_HOST_DEVICE Index first_run(std::uint32_t part) const {
    const Index run = part * runs_per_part_;
    return run < runs_.count ? run : runs_.count;
  }
  [[nodiscard]] REPRO_HOST_DEVICE Index first_k(Index run) const { return runs_.first_k(run); }
  [[nodiscard]] REPRO_HOST_DEVICE Index depth() const { return runs_.k; }

  // The parts' sums are stored as if each were a product of its own.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t output_of(std::uint32_t product, std::uint32_t part) const {
    return product * parts_.value() + part;
  }

 private:
  // Here "down" is the way that the groups follow one another, and `height_` is a tile's size that way.
  REPRO_HOST_DEVICE bool find_in_groups(std::uint32_t index, const Groups& groups, GroupCursor& cursor,
                                        Work<Index>& work) const {
    const Index extent = groups.of_cols ? cols_ : rows_;
    if (cursor.next_group == 0) cursor.begin = cursor.end = static_cast<int>(groups.first_begin(extent));
    std::uint32_t down = 0;
    while (true) {
      down = cursor.end == cursor.begin ? 0 : height_.quotient(cursor.end - cursor.begin - 1) + 1;
      if (index - cursor.first_tile < down * across_) break;
      if (cursor.next_group == groups_) return false;
      cursor.first_tile += down * across_;
      cursor.begin = cursor.end;
      cursor.end = static_cast<int>(groups.end_of(cursor.next_group++, cursor.begin, extent));
    }
    const std::uint32_t tile = index - cursor.first_tile;
    const std::uint32_t top = tile / across_ / kBandHeight * kBandHeight;
    const std::uint32_t height = down - top < kBandHeight ? down - top : kBandHeight;
    const std::uint32_t in_band = tile - top * across_;
    const Index start = cursor.begin + Index{top + in_band % height} * height_.value();
    const Index across = in_band / height;
    const auto end = static_cast<Index>(cursor.end);
    work = groups.of_cols ? Work<Index>{across * tile_rows_, start, rows_, end, cursor.next_group - 1, 0}
                          : Work<Index>{start, across * tile_cols_, end, cols_, cursor.next_group - 1, 0};
    return true;
  }

  arith::RunsOf<Index> runs_;
  Index runs_per_part_ = 0;
  Index rows_ = 0;
  Index cols_ = 0;
  std::uint32_t tile_rows_ = 0;  // of a cluster
  std::uint32_t tile_cols_ = 0;
  std::uint32_t groups_ = 0;
  std::uint32_t across_ = 0;
  std::uint32_t total_ = UINT32_MAX;  // not known for groups
  std::uint32_t last_band_ = 0;
  Divisor parts_;
  Divisor product_tiles_;
  Divisor band_tiles_;
  Divisor height_;
  Divisor last_height_;
};

}  // namespace repro::cuda
