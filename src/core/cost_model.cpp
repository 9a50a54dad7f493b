#include "src/core/cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace repro::core {

double estimated_ns(const GemmShape& upright, const Gpu& gpu, const cuda::GemmPlan& plan) {
  const GemmShape shape = plan.swap ? upright.swapped() : upright;
  const double down = std::ceil(double(shape.m) / (plan.rows * plan.cluster_down)) * plan.cluster_down;
  const double across = std::ceil(double(shape.n) / (plan.width * plan.cluster_across)) * plan.cluster_across;
  const double work = down * across * plan.parts;
  const double rounds = std::ceil(work / plan.blocks) * std::ceil(double(plan.blocks) / gpu.sms);
  const double steps = std::min<double>(shape.k, plan.leaves_per_part * shape.leaves.length) / 16;
  const double blocks64 = std::ceil(plan.rows / 64.0);
  const double mma = blocks64 * std::max(plan.width / 2.0, 16 + plan.width / 4.0);
  const double load = (plan.rows + plan.width) * 32 / 64.0;
  const double l2 = work * steps * 32 * (double(plan.rows) / plan.cluster_across + double(plan.width) / plan.cluster_down) / 7000;
  const double dram = 2.0 * (shape.m + shape.n) * shape.k / gpu.dram_bytes_per_ns;
  const double store = plan.rows * plan.width / (shape.bulk_stores && plan.parts == 1 ? 24.0 : 8.0);
  const double spill = plan.spilled_levels == 0 ? 0 : ((1 << std::min(plan.spilled_levels, 20)) - 1) * plan.rows * plan.width / 8.0;
  const double sm = rounds * (steps * std::max(mma, load) + store + spill) / 1.7;
  return 2000 + std::pow(std::pow(sm, 6) + std::pow(l2, 6) + std::pow(dram, 6), 1 / 6.0) +
         (plan.parts > 1 ? 1500 + 8.0 * plan.parts * shape.m * shape.n / 3000 : 0);
}

}  // namespace repro::core
