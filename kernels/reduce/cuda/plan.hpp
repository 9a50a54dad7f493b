// How a GPU's threads share a reduction. No choice here changes a bit.
#pragma once

#include <cstddef>

#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/reduce/problem.hpp"

namespace repro::cuda {

inline constexpr int kReduceThreads = 256;
inline constexpr int kReduceBlocksPerSm = 4;

// In one step a thread loads this many packs of neighbouring terms.
inline constexpr int kPackBytes = 16;
inline constexpr int kPacksPerStep = 4;

// So that the parts of each row start on a whole pack.
inline constexpr int kPartPitchUnit = kPackBytes / sizeof(float);

REPRO_HOST_DEVICE constexpr int lane_step_terms(DType input) {
  return kPacksPerStep * kPackBytes / size_of(input);
}

// A block is cut into teams of neighbouring threads. Neighbouring teams take neighbouring rows, and once the
// block's rows are used up, those rows' next segments. All three counts are powers of two.
struct BlockShape {
  int lanes = 1;  // in a team: at most 32
  int rows = 1;
};

struct ReducePass {
  BlockShape shape;
  // Each team's, of lanes * lane_step_terms terms. In ordered mode it is a power of two, so a segment is a
  // subtree.
  std::int64_t steps = 1;
};

// Where blocks that recompute one row add their shares.
struct SharedRow {
  std::uint64_t sum[sizeof(ExactSum) / 8];  // a FixedPoint of the input's range
  std::uint64_t arrivals;
};

struct ReducePlan {
  ReducePass first;
  // Blocks that share a row. With more than one, they leave sums in scratch for a second pass.
  int parts = 1;
  ReducePass second = {};
  // In exact mode, the second pass has this many blocks for each row, in case it is in doubt.
  int helpers = 1;

  [[nodiscard]] int part_pitch() const { return arith::round_up(parts, kPartPitchUnit); }
  [[nodiscard]] std::size_t parts_bytes(const ReduceProblem& problem) const {
    return parts == 1 ? 0 : problem.rows * part_pitch() * part_bytes(problem);
  }
  [[nodiscard]] std::size_t scratch_bytes(const ReduceProblem& problem) const {
    return parts_bytes(problem) + (helpers > 1 ? problem.rows * sizeof(SharedRow) : 0);
  }

  // What an ordered second pass sums.
  [[nodiscard]] ReduceProblem tree_of_parts(const ReduceProblem& problem, const void* scratch) const {
    const StridedMatrix<const void> sums{scratch, arith::tree_dtype(problem.input()), part_pitch(), 1};
    return {Terms::values, Mode::ordered, problem.rows, parts, sums, {}, problem.out};
  }

  static std::size_t part_bytes(const ReduceProblem& problem) {
    return problem.mode == Mode::exact ? sizeof(arith::Enclosure)
                                       : size_of(arith::tree_dtype(problem.input()));
  }
};

}  // namespace repro::cuda
