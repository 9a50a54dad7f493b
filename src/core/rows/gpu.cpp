#include <algorithm>
#include <bit>
#include <climits>

#include "kernels/cuda/alignment.hpp"
#include "kernels/rows/cuda/launch.hpp"
#include "kernels/rows/cuda/statistics.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/rows/call.hpp"
#include "src/core/rows/plan.hpp"

namespace repro::core {
namespace {

void check_blocks_of_rows(const RowsCall& call, std::int64_t blocks) {
  if (blocks < INT_MAX) return;
  fail(Status::unsupported, call.checks.operation, ": x is ", call.inputs().front().shape(),
       ", which is too large for one call on a GPU");
}

bool takes_wide_runs(const RowsProblem& problem) {
  const StridedRows<const void>& x = problem.x;
  return problem.operation != RowOperation::prefix_sum && !problem.works_in_f64 && arith::is_half(x.dtype) &&
         x.col_stride == 1 && cuda::has_aligned_starts(x.data, {}) &&
         (problem.length | x.row_stride | x.matrix_stride) % cuda::kStatisticsRun == 0;
}

cuda::StatisticsPlan plan_statistics(const RowsProblem& problem, int sms, std::size_t scratch_bytes) {
  using arith::ceil_div;
  constexpr std::int64_t kThreads = cuda::kStatisticsThreads;
  const auto power_of_two = [](std::int64_t least) {
    return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(least));
  };
  const int run = takes_wide_runs(problem) ? cuda::kWideStatisticsRun : cuda::kStatisticsRun;
  const std::int64_t runs = std::max<std::int64_t>(ceil_div<std::int64_t>(problem.length, run), 1);
  // A warp then reads neighbouring rows together.
  if (problem.rows_interleave() && problem.rows >= 32 * sms) return {.rounds = runs, .run = run};
  const auto team = static_cast<int>(std::min(power_of_two(runs), kThreads));
  const cuda::StatisticsPlan whole{.team = team, .rounds = ceil_div<std::int64_t>(runs, team), .run = run};
  // Segments cost another kernel, and a prefix sum another reading of x.
  if (whole.rounds <= 4 || problem.rows >= sms) return whole;
  const std::int64_t most_segments = std::min(ceil_div<std::int64_t>(8 * sms, problem.rows), kThreads);
  const std::int64_t rounds = power_of_two(ceil_div(whole.rounds, most_segments));
  const cuda::StatisticsPlan cut{team, static_cast<int>(ceil_div(whole.rounds, rounds)), rounds, run};
  return cut.scratch_bytes(problem.rows) <= scratch_bytes ? cut : whole;
}

void queue_statistics(const RowsCall& call, CudaBackend& gpu) {
  const auto plan_within = [&](std::size_t bytes) {
    const cuda::StatisticsPlan plan = plan_statistics(call.problem, gpu.properties.sms, bytes);
    check_blocks_of_rows(call, plan.blocks(call.problem.rows));
    return std::pair{plan, plan.scratch_bytes(call.problem.rows)};
  };
  gpu.with_scratch(call.operands(), plan_within,
                   [&](const cuda::StatisticsPlan& plan, const Scratch& scratch) {
                     check(cuda::launch_statistics(call.problem, plan, scratch.data, gpu.queue()),
                           "queue an operation on rows");
                   });
}

}  // namespace

void queue_on_gpu(const RowsCall& call, CudaBackend& gpu) {
  if (is_statistic(call.problem.operation)) return queue_statistics(call, gpu);
  const auto forced = gpu.tuning.forced<cuda::RowsPlan>();
  const cuda::RowsPlan plan = forced ? *forced : plan_rows(call.problem, gpu.properties);
  check_blocks_of_rows(call, plan.all_blocks(call.problem.rows));
  check(cuda::launch_rows(call.problem, plan, gpu.queue()), "queue an operation on rows");
}

void load_rows(CudaBackend& /*gpu*/) {
  check(cuda::prepare_rows(), "load the kernels");
  check(cuda::prepare_statistics(), "load the kernels");
}

}  // namespace repro::core
