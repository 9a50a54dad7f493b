#include <algorithm>
#include <climits>

#include "kernels/selection/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/selection/call.hpp"

namespace repro::core {
namespace {

void check_rows_to_rank(const ViewChecks& checks, std::int64_t rows) {
  if (rows < INT_MAX) return;
  fail(Status::unsupported, checks.operation, ": ", rows, " rows are too many for one call on a GPU");
}

// A cluster pays if it brings idle SMs, and each of its threads has a run of the row.
int blocks_to_rank_row(std::int64_t rows, int length, const Gpu& gpu) {
  const auto pays = [&](int blocks) {
    const int clusters = gpu.has_wgmma() ? gpu.resident_clusters_of(blocks) : gpu.sms / (2 * blocks);
    return rows <= clusters && length >= blocks * 8 * cuda::kRankThreads;
  };
  int blocks = gpu.capability >= 90 ? cuda::kMaxRankBlocks : 1;
  while (blocks > 1 && !pays(blocks)) blocks /= 2;
  return blocks;
}

void queue_sort(const TopKCall& call, CudaBackend& gpu) {
  const std::size_t row_bytes = cuda::sort_bytes_per_row(call.problem);
  // More rows at once than fill the default scratch would gain nothing.
  const auto plan_within = [&](std::size_t bytes) {
    const std::size_t fitting = row_bytes == 0 ? INT_MAX : std::min(bytes, kDefaultScratchBytes) / row_bytes;
    const std::int64_t rows =
        std::clamp<std::int64_t>(static_cast<std::int64_t>(fitting), 1, call.problem.rows);
    return std::pair{rows, rows * row_bytes};
  };
  gpu.with_scratch(call.operands(), plan_within, [&](std::int64_t rows, const Scratch& scratch) {
    check(cuda::launch_sort(call.problem, rows, scratch.data, gpu.queue()), "queue a sort");
  });
}

}  // namespace

void queue_on_gpu(const TopKCall& call, CudaBackend& gpu) {
  const TopKProblem& problem = call.problem;
  check_rows_to_rank(call.checks, problem.rows);
  const bool can_select = problem.x.dtype != DType::f64;
  if (can_select && problem.length <= cuda::kMaxWarpSelectLength && problem.k <= cuda::kMaxWarpSelected) {
    check(cuda::launch_warp_select(problem, gpu.queue()), "queue a top-k");
  } else if (can_select && problem.length > cuda::kSortTile && problem.k <= cuda::kRankThreads) {
    const int blocks = blocks_to_rank_row(problem.rows, problem.length, gpu.properties);
    check(cuda::launch_block_select(problem, blocks, gpu.queue()), "queue a top-k");
  } else {
    queue_sort(call, gpu);
  }
}

void queue_on_gpu(const SampleCall& call, CudaBackend& gpu) {
  const SampleProblem& problem = call.problem;
  check_rows_to_rank(call.checks, problem.rows);
  const int blocks = blocks_to_rank_row(problem.rows, problem.length, gpu.properties);
  check(cuda::launch_sample(problem, blocks, gpu.queue()), "queue the sampler");
}

void load_selection(CudaBackend& /*gpu*/) {
  check(cuda::prepare_selection(), "load the kernels");
  check(cuda::prepare_sort(), "load the kernels");
}

}  // namespace repro::core
