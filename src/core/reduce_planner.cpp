#include "src/core/reduce_planner.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace repro::core {
namespace {

using arith::ceil_div;
using cuda::kReduceThreads;
using Count = std::int64_t;

Count knob(const char* name, Count usual) {
  const char* v = std::getenv(name);
  return v ? std::atoll(v) : usual;
}

// Below this many steps, a block spends too much of its time starting and joining its teams.
#define kEfficientSteps knob("EFF", 4)
// A second pass takes as long as this many steps.
#define kSecondPassSteps knob("SEC", 2)
// More waves of blocks even out the SMs' speeds, but each block of an exact second pass reads every part.
#define kOrderedWaves knob("OW", 16)
#define kExactWaves knob("EW", 4)

Count power_above(Count value) {
  return static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

Count resident_blocks(int sms) { return Count{sms} * cuda::kReduceBlocksPerSm; }

// Returns the number of parts.
int plan_pass(const ReduceProblem& problem, int sms, Count most_parts, cuda::ReducePass& pass) {
  const bool ordered = problem.mode == Mode::ordered;
  const Count lane_steps =
      std::max<Count>(ceil_div<Count>(problem.length, cuda::lane_step_terms(problem.input())), 1);
  // A warp's loads should be neighbours, along a row or across rows.
  const Count adjacent_rows =
      problem.rows_interleave() ? std::min(power_above(problem.rows), knob("ADJ", 32)) : 1;
  const Count lanes = adjacent_rows >= 8 ? 1 : std::min<Count>(power_above(lane_steps), 32);
  const Count row_steps = ceil_div(lane_steps, lanes);
  const Count block_teams = kReduceThreads / lanes;

  const Count wave_teams = resident_blocks(sms) * block_teams;
  const Count most_teams = wave_teams * (ordered ? kOrderedWaves : kExactWaves) / problem.rows;
  const Count wanted_teams = std::clamp<Count>(
      std::max(wave_teams / problem.rows, std::min(most_teams, row_steps / kEfficientSteps)), 1, row_steps);
  const Count teams = std::min(power_above(wanted_teams), block_teams / adjacent_rows);
  const Count steps_alone = ceil_div(row_steps, teams);
  Count parts = std::clamp<Count>(wanted_teams / teams, 1, std::max<Count>(most_parts, 1));
  if (wanted_teams == row_steps) parts = std::min(steps_alone, std::max<Count>(most_parts, 1));
  if (steps_alone - ceil_div(steps_alone, parts) < kSecondPassSteps) parts = 1;

  const Count steps = ceil_div(steps_alone, parts);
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
      std::max<Count>(std::min(Count{sms} * knob("HB", 4) / problem.rows, block_steps / knob("HS", 1)), 1));
}

cuda::ReducePlan plan_reduction(const ReduceProblem& problem, int sms, std::size_t scratch_bytes) {
  scratch_bytes = std::min(scratch_bytes, kMaxReduceScratchBytes);
  const auto parts_that_fit =
      static_cast<Count>(scratch_bytes / cuda::ReducePlan::part_bytes(problem)) / problem.rows;
  cuda::ReducePlan plan;
  plan.parts = plan_pass(problem, sms, parts_that_fit / 4 * 4, plan.first);
  if (plan.parts == 1) return plan;
  if (problem.mode == Mode::exact) {
    plan_exact_second_pass(problem, sms, scratch_bytes, plan);
  } else {
    plan_pass(plan.tree_of_parts(problem, nullptr), sms, 1, plan.second);
  }
  return plan;
}

}  // namespace repro::core
