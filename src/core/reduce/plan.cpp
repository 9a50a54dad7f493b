#include "src/core/reduce/plan.hpp"

#include <algorithm>
#include <bit>

namespace repro::core {
namespace {

using arith::ceil_div;
using cuda::kReduceThreads;
using Count = std::int64_t;

// Below this many steps, a block spends too much of its time starting and joining its teams.
constexpr Count kEfficientSteps = 8;
// A second pass takes as long as this many steps.
constexpr Count kSecondPassSteps = 3;
// Many waves of blocks even out the SMs' speeds. Exact mode has one, since each block of its second pass
// reads every part.
constexpr Count kOrderedWaves = 16;
constexpr Count kMostAdjacentRows = 64;
constexpr Count kMostParts = 65535;  // CUDA's limit on a grid's y

Count power_above(Count value) {
  return static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

Count resident_blocks(int sms) { return Count{sms} * cuda::kReduceBlocksPerSm; }

// Returns the number of parts.
int plan_pass(const ReduceProblem& problem, int sms, Count most_parts, cuda::ReducePass& pass) {
  const bool ordered = problem.mode == Mode::ordered;
  const Count rows = power_above(problem.rows);
  const Count lane_steps =
      std::max<Count>(ceil_div<Count>(problem.length, cuda::lane_step_terms(problem.input())), 1);

  // A warp's loads should be neighbours, across rows or along one.
  const Count adjacent_rows = problem.rows_interleave() ? std::min(rows, kMostAdjacentRows) : 1;
  const Count lanes = adjacent_rows >= 8 ? 1 : rows == 1 ? 32 : std::min<Count>(power_above(lane_steps), 32);
  const Count row_steps = ceil_div(lane_steps, lanes);
  const Count block_teams = kReduceThreads / lanes;

  // Cut each row among enough teams to fill the GPU once, and among more while each still has enough to do.
  const Count wave_teams = resident_blocks(sms) * block_teams;
  const Count most_teams =
      std::min(wave_teams * (ordered ? kOrderedWaves : 1) / problem.rows, row_steps / kEfficientSteps);
  const Count wanted_teams = std::clamp<Count>(std::max(wave_teams / problem.rows, most_teams), 1, row_steps);
  const Count teams =
      std::min(std::max(power_above(wanted_teams), block_teams / rows), block_teams / adjacent_rows);

  const Count steps_alone = ceil_div(row_steps, teams);
  const Count wanted_parts = wanted_teams == row_steps ? steps_alone : wanted_teams / teams;
  Count steps = ceil_div(steps_alone, std::max<Count>(std::min(wanted_parts, most_parts), 1));
  if (steps_alone - steps < kSecondPassSteps) steps = steps_alone;
  pass = {{static_cast<int>(lanes), static_cast<int>(block_teams / teams)},
          ordered ? power_above(steps) : steps};
  return static_cast<int>(ceil_div(steps_alone, pass.steps));
}

void plan_exact_second_pass(const ReduceProblem& problem, int sms, std::size_t scratch_bytes,
                            cuda::ReducePlan& plan) {
  const auto rows = static_cast<int>(
      std::min<Count>(power_above(ceil_div(problem.rows, resident_blocks(sms))), kReduceThreads));
  plan.second.shape = {std::min(32, kReduceThreads / rows), rows};
  plan.helpers = integer_blocks_per_row(problem, sms);
  if (plan.scratch_bytes(problem) > scratch_bytes) plan.helpers = 1;
}

}  // namespace

int integer_blocks_per_row(const ReduceProblem& problem, int sms) {
  const Count block_steps =
      ceil_div<Count>(problem.length, kReduceThreads * cuda::lane_step_terms(problem.input()));
  return static_cast<int>(
      std::max<Count>(std::min(resident_blocks(sms) / problem.rows, block_steps / kEfficientSteps), 1));
}

cuda::ReducePlan plan_reduction(const ReduceProblem& problem, int sms, std::size_t scratch_bytes) {
  const auto input_bytes = static_cast<std::size_t>(problem.rows * problem.length * size_of(problem.input()));
  scratch_bytes =
      std::min({scratch_bytes, kMaxReduceScratchBytes, std::max(input_bytes / 100, kOneWaveScratchBytes)});
  // Blocks that share a recomputation save more time than further parts do.
  const bool wants_helpers = problem.mode == Mode::exact && integer_blocks_per_row(problem, sms) > 1;
  const std::size_t helper_bytes = wants_helpers ? problem.rows * sizeof(cuda::SharedRow) : 0;
  const std::size_t part_room =
      scratch_bytes > 2 * helper_bytes ? scratch_bytes - helper_bytes : scratch_bytes;
  const auto pitch_that_fits =
      static_cast<Count>(part_room / cuda::ReducePlan::part_bytes(problem)) / problem.rows;
  cuda::ReducePlan plan;
  plan.parts = plan_pass(problem, sms,
                         std::min(pitch_that_fits / cuda::kPartPitchUnit * cuda::kPartPitchUnit, kMostParts),
                         plan.first);
  if (plan.parts == 1) return plan;
  if (problem.mode == Mode::exact) {
    plan_exact_second_pass(problem, sms, scratch_bytes, plan);
  } else {
    plan_pass(plan.tree_of_parts(problem, nullptr), sms, 1, plan.second);
  }
  return plan;
}

}  // namespace repro::core
