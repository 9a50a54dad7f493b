#include "src/core/gemm/plan/plan.hpp"

#include <algorithm>
#include <limits>

#include "src/core/fail.hpp"
#include "src/core/gemm/plan/kernel_record.hpp"

namespace repro::core {
namespace {

// A small batch only streams its weights. Where whole tiles are enough to keep DRAM busy, smaller ones would
// multiply idle rows or read the weights twice: that costs up to 15% more energy, to save 1 us.
bool wastes_energy(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan) {
  constexpr double kSmBytesPerNs = 95;    // of DRAM's nominal rate, that one SM can take up
  constexpr double kLongStreamNs = 24e3;  // beside which that saving is a few percent
  const std::int64_t rows = std::max(shape.m, shape.n);
  const std::int64_t batch = std::min(shape.m, shape.n);
  const std::int64_t whole_tiles = arith::ceil_div<std::int64_t>(rows, 64);
  const double weight_bytes = shape.input_bytes() * static_cast<double>(rows) * static_cast<double>(shape.k);
  // Each SM takes in the batch too.
  const double sm_weight_bytes_per_ns = kSmBytesPerNs * 64 / static_cast<double>(64 + batch);
  // With more blocks than half the SMs, the next kernel could not set up beside them.
  return !cuda::is_ieee(shape.family) && batch <= 32 && shape.runs.count == 1 && shape.products == 1 &&
         2 * whole_tiles <= gpu.sms &&
         static_cast<double>(whole_tiles) * sm_weight_bytes_per_ns >= gpu.dram_bytes_per_ns &&
         weight_bytes >= kLongStreamNs * gpu.dram_bytes_per_ns &&
         count_tiles(plan.swap ? shape.swapped() : shape, plan) > whole_tiles;
}

}  // namespace

cuda::Kernel kernel_for(const GemmShape& shape, const Gpu& gpu) {
  return *std::ranges::find_if(kKernelsBySpeed,
                               [&](cuda::Kernel kernel) { return record_of(kernel).supports(shape, gpu); });
}

void for_each_candidate(const GemmShape& shape, const Gpu& gpu, cuda::Kernel kernel, const PlanVisitor& visit,
                        const TileFilter& wanted) {
  for (const bool swap : {false, true}) {
    record_of(kernel).visit_candidates(swap ? shape.swapped() : shape, gpu, {.kernel = kernel, .swap = swap},
                                       visit, wanted);
  }
}

double estimated_ns(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan, const Costs& costs) {
  return record_of(plan.kernel).estimated_ns(plan.swap ? shape.swapped() : shape, gpu, plan, costs);
}

cuda::GemmPlan choose_plan(const GemmShape& shape, const Gpu& gpu, std::size_t scratch_bytes) {
  cuda::GemmPlan best;
  std::size_t best_missing_bytes = std::numeric_limits<std::size_t>::max();
  double best_ns = 0;
  const auto weigh = [&](const cuda::GemmPlan& plan) {
    const std::size_t missing_bytes =
        std::max(plan.scratch_bytes(shape.outputs()), scratch_bytes) - scratch_bytes;
    const double ns = estimated_ns(shape, gpu, plan);
    if (std::pair(missing_bytes, ns) >= std::pair(best_missing_bytes, best_ns)) return;
    best = plan;
    best_missing_bytes = missing_bytes;
    best_ns = ns;
  };
  const auto could_win = [&](const cuda::GemmPlan& plan) {
    if (wastes_energy(shape, gpu, plan)) return false;
    return best_missing_bytes > 0 || least_ns_with_tile(shape, gpu, plan) <= best_ns;
  };
  // By reference, so that std::function does not allocate.
  const cuda::Kernel kernel = kernel_for(shape, gpu);
  for_each_candidate(shape, gpu, kernel, std::ref(weigh), std::ref(could_win));
  // Its smallest tiles need the least scratch.
  if (best_missing_bytes > 0 && kernel != cuda::Kernel::portable && cuda::is_ieee(shape.family))
    for_each_candidate(shape, gpu, cuda::Kernel::portable, std::ref(weigh));
  if (best.blocks == 0) {
    fail(Status::unsupported, "gemm: c is ", shape.m, "x", shape.n, " and K is ", shape.k,
         ", but a GPU takes at most 2^31 tiles, and with 8-bit floats sizes below 2^31");
  }
  return best;
}

std::string describe(const cuda::GemmPlan& plan) {
  std::string text = record_of(plan.kernel).describe_tile(plan);
  if (plan.swap) text += ", swapped";
  if (plan.cluster_size() > 1) text += concatenate(", cluster ", plan.cluster_down, "x", plan.cluster_across);
  if (plan.parts > 1) text += concatenate(", ", plan.parts, " parts");
  if (plan.staged_levels > 0) text += concatenate(", ", plan.staged_levels, " levels staged");
  return text + concatenate(", ", plan.blocks, " blocks");
}

const cuda::GemmPlan& PlanCache::find_or_choose(const GemmShape& shape, const Gpu& gpu,
                                                std::size_t scratch_bytes) {
  std::uint64_t hash = 0;
  for (const std::int64_t value : {shape.runs.leaf_length, shape.k, shape.n, shape.m, shape.products,
                                   static_cast<std::int64_t>(shape.family)}) {
    hash = (hash + value) * 0x9E3779B97F4A7C15;
  }
  auto& set = sets_[hash >> (64 - kSetBits)];
  const auto* found = std::ranges::find_if(
      set, [&](const Entry& entry) { return entry.shape == shape && entry.scratch_bytes == scratch_bytes; });
  if (found != set.end()) return found->plan;
  const Entry entry{shape, scratch_bytes, choose_plan(shape, gpu, scratch_bytes)};
  std::shift_right(set.begin(), set.end(), 1);
  set.front() = entry;
  return set.front().plan;
}

}  // namespace repro::core
