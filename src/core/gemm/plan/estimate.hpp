// What the estimates of all kernels share.
#pragma once

#include <algorithm>
#include <cmath>

#include "src/core/gemm/plan/cost_model.hpp"

namespace repro::core {

// The slowest of several resources sets the time, and those that come close add to it.
template <class... Times>
double soft_max(Times... times) {
  const auto eighth_power = [](double x) { return x * x * x * x * (x * x * x * x); };
  return std::sqrt(std::sqrt(std::sqrt((eighth_power(times) + ...))));
}

inline double ceil_ratio(std::int64_t count, std::int64_t divisor) {
  return static_cast<double>(arith::ceil_div(count, divisor));
}

inline double operand_bytes(const GemmShape& shape) {
  return static_cast<double>(shape.products) * static_cast<double>(shape.m + shape.n) *
         static_cast<double>(shape.k * shape.input_bytes());
}

// Each operand and the output once, at the memory's peak rate.
inline double dram_ns(const GemmShape& shape, const Gpu& gpu, const Costs& costs) {
  const double outputs = static_cast<double>(shape.products * shape.m) * static_cast<double>(shape.n);
  return (operand_bytes(shape) + outputs * shape.output_bytes * costs.written_byte) / gpu.dram_bytes_per_ns;
}

// For a shape turned as the plan has it. Most methods give the time that one resource, or one phase, needs.
class Estimate {
 public:
  Estimate(const GemmShape& shape, const Gpu& gpu, const cuda::GemmPlan& plan, const Costs& costs)
      : shape_(shape),
        gpu_(gpu),
        plan_(plan),
        costs_(costs),
        m_(static_cast<double>(shape.m)),
        n_(static_cast<double>(shape.n)),
        rows_(std::min<double>(plan.rows, m_)),
        width_(std::min<double>(plan.width, n_)),
        work_(static_cast<double>(count_tiles(shape, plan)) * plan.cluster_size() * plan.parts),
        rounds_(std::ceil(work_ / plan.blocks)),
        blocks_per_sm_(ceil_ratio(plan.blocks, usable_sms())),
        runs_(static_cast<double>(std::min(plan.runs_per_part, shape.runs.count))),
        steps_(static_cast<double>(shape.steps(plan.part_depth(shape.runs)))) {}

 protected:
  [[nodiscard]] double tree(int held_rows, int register_levels) const {
    // How often the levels from this one up are written or read.
    const auto uses_from = [&](int level) { return 2 * std::max(runs_ / (1 << level) - 1, 0.0); };
    const double spilled = uses_from(register_levels + plan_.staged_levels);
    const double staged = uses_from(register_levels) - spilled;
    const double each_sum =
        (runs_ - 1) * costs_.leaf_sum + staged * costs_.staged_sum + spilled * costs_.spilled_sum;
    return (runs_ - 1) * costs_.leaf + held_rows * plan_.width * each_sum;
  }

  [[nodiscard]] double store_tile(int held_rows) const {
    const double sums = rows_ * width_;
    if (shape_.bulk_stores && cuda::tile_takes_bulk_stores(plan_, shape_.output_bytes)) {
      const double boxes = sums / (cuda::kFragmentRows * cuda::bulk_chunk(plan_.width, shape_.output_bytes));
      const bool straddles = (shape_.n | plan_.width) % 64 != 0;
      return costs_.bulk_store + boxes * costs_.bulk_store_box +
             (straddles ? sums * costs_.straddled_store_sum : 0);
    }
    if (shape_.turned_stores && cuda::tile_takes_bulk_stores(plan_, shape_.output_bytes))
      return costs_.bulk_store + sums * costs_.turned_store_sum;
    if (shape_.piece_stores[0] && cuda::tile_takes_piece_stores(plan_)) {
      // Lines that two tiles share are slow to come from DRAM. If rows end within lines, no plan avoids that.
      const auto fills_lines = [&](std::int64_t columns) {
        return columns * shape_.output_bytes % cuda::kSlabLineBytes == 0;
      };
      const bool straddles = fills_lines(shape_.n) && !fills_lines(plan_.width) &&
                             m_ * n_ * shape_.output_bytes > costs_.l2_capacity_bytes;
      return costs_.piece_store + held_rows * width_ * shape_.output_bytes * costs_.piece_store_byte +
             (straddles ? rows_ * costs_.straddled_piece_row : 0);
    }
    const double column =
        (plan_.width <= cuda::kMaxDirectWidth ? costs_.direct_store_column : costs_.staged_store_column) +
        (shape_.reads_c && plan_.parts == 1 ? costs_.read_column : 0);
    const double columns =
        plan_.width <= cuda::kMaxDirectWidth ? plan_.width : width_ * (held_rows > 128 ? 2 : 1);
    // Where the swapped plan could take pieces, this one reads and writes across the output's rows.
    const bool reads_across_rows =
        shape_.piece_stores[1] && plan_.parts == 1 && plan_.width > cuda::kMaxDirectWidth;
    return columns * column +
           sums * (costs_.plain_store_sum + (reads_across_rows ? costs_.turned_read_sum : 0));
  }

  [[nodiscard]] double combine() const {
    return plan_.parts == 1
               ? 0
               : costs_.combine + static_cast<double>(shape_.outputs()) * plan_.parts * costs_.combined_sum;
  }

  [[nodiscard]] int usable_sms() const {
    const int size = plan_.cluster_size();
    return size == 1 ? gpu_.sms : size * gpu_.resident_clusters_of(size);
  }

  const GemmShape& shape_;
  const Gpu& gpu_;
  const cuda::GemmPlan& plan_;
  const Costs& costs_;
  double m_;
  double n_;
  double rows_;  // that a tile loads
  double width_;
  double work_;    // tiles times parts
  double rounds_;  // of a block
  double blocks_per_sm_;
  double runs_;   // of a part
  double steps_;  // in a part
};

}  // namespace repro::core
