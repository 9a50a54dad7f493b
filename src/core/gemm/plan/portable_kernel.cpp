// The portable GEMM kernel, for the planner.
#include "src/core/fail.hpp"
#include "src/core/gemm/plan/estimate.hpp"
#include "src/core/gemm/plan/kernel_record.hpp"

namespace repro::core {
namespace {

using cuda::GemmPlan;

class PortableEstimate : Estimate {
 public:
  using Estimate::Estimate;

  [[nodiscard]] double mma_sync() const {
    const double step =
        plan_.rows * plan_.width * costs_.mma_step_sum + (rows_ + width_) * costs_.mma_step_row;
    const double tile = steps_ * (costs_.mma_step + blocks_per_sm_ * step) + runs_ * costs_.mma_leaf +
                        tree(plan_.rows, cuda::kPortableTiles[plan_.tile].register_levels) +
                        store_tile(plan_.rows);
    return costs_.launch + soft_max(rounds_ * tile, dram_ns(shape_, gpu_, costs_) * costs_.dram_byte_time) +
           combine();
  }

  // A step waits for the one before, for the tensor cores, or for its operands.
  [[nodiscard]] double aligned_mma_sync() const {
    const cuda::PortableTile& tile = cuda::kPortableTiles[plan_.tile];
    const double products = tile.family == Family::widened_fp8 ? 2 : 1;
    const double fragments = tile.threads() / 32.0 * (tile.row_blocks + tile.warp_width / 16.0);
    const double step =
        soft_max(products * costs_.aligned_step,
                 blocks_per_sm_ * products *
                     (plan_.rows * plan_.width * costs_.aligned_sum + fragments * costs_.aligned_fragment),
                 blocks_per_sm_ * (rows_ + width_) * costs_.aligned_row);
    const double one_tile = steps_ * step + runs_ * costs_.aligned_run +
                            tree(plan_.rows, tile.register_levels) + store_tile(plan_.rows);
    return costs_.launch +
           soft_max(rounds_ * one_tile, dram_ns(shape_, gpu_, costs_) * costs_.dram_byte_time) + combine();
  }

  [[nodiscard]] double ieee() const {
    const cuda::PortableTile& tile = cuda::kPortableTiles[plan_.tile];
    const double warps = tile.warps_down * tile.warps_across;
    // What one thread does for each k.
    const double products = tile.row_blocks * tile.warp_width / 2.0;
    const double operands = 2 * tile.row_blocks + tile.warp_width / 4.0;
    const bool f64 = tile.family == Family::f64;
    const double issue = f64 ? products * costs_.f64_product + operands * costs_.f64_operand
                             : products * costs_.fma_product + operands * costs_.fma_operand;
    const double one_k = std::max(std::ceil(blocks_per_sm_ * warps / 4) * issue,
                                  blocks_per_sm_ * warps * operands * costs_.shared_operand) +
                         (costs_.ieee_k + costs_.ieee_stage / tile.depth) / blocks_per_sm_;
    const double one_tile = static_cast<double>(plan_.part_depth(shape_.runs)) * one_k +
                            runs_ * costs_.mma_leaf + tree(plan_.rows, tile.register_levels) +
                            store_tile(plan_.rows);
    const double from_l2 =
        work_ / gpu_.sms * steps_ * cuda::kStepBytes * (rows_ + width_) * costs_.ieee_l2_byte_at_one_sm;
    return costs_.launch + soft_max(rounds_ * one_tile, from_l2, dram_ns(shape_, gpu_, costs_)) + combine();
  }
};

bool has_aligned_lines(const GemmShape& shape) {
  // The tensor cores' other inputs are packed if they must be.
  return shape.family != Family::half ||
         (shape.a == cuda::Layout::k_major && shape.b == cuda::Layout::k_major);
}

bool suits_portable(const GemmShape& /*shape*/, const Gpu& /*gpu*/) { return true; }

void visit_portable_tiles(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit,
                          const TileFilter& /*wanted*/) {
  for (plan.tile = 0; plan.tile < std::ssize(cuda::kPortableTiles); ++plan.tile) {
    const cuda::PortableTile& tile = cuda::kPortableTiles[plan.tile];
    if (tile.family != shape.family || (tile.needs_aligned_lines() && !has_aligned_lines(shape))) continue;
    plan.rows = tile.rows();
    plan.width = tile.width();
    const int fitting = gpu.shared_bytes_per_sm / (tile.shared_bytes() + kReservedSharedBytes);
    visit_parts(shape, plan, gpu.sms * std::min(tile.blocks_per_sm, fitting), tile.register_levels, visit);
  }
}

double portable_ns(const GemmShape& shape, const Gpu& gpu, const GemmPlan& plan, const Costs& costs) {
  const PortableEstimate estimate(shape, gpu, plan, costs);
  if (cuda::is_ieee(shape.family)) return estimate.ieee();
  return has_aligned_lines(shape) ? estimate.aligned_mma_sync() : estimate.mma_sync();
}

std::string describe_portable_tile(const GemmPlan& plan) {
  return concatenate(plan.family() == Family::f32 ? "fma " : "mma.sync ", plan.rows, "x", plan.width, " #",
                     plan.tile);
}

}  // namespace

constinit const KernelRecord kPortableRecord{suits_portable, visit_portable_tiles, portable_ns,
                                             describe_portable_tile};

}  // namespace repro::core
