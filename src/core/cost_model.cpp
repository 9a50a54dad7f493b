#include "src/core/cost_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace repro::core {
namespace {

using cuda::GemmPlan;

// The slowest of several resources sets the time, and those that come close add to it.
template <class... Times>
double soft_max(Times... times) {
  const auto eighth_power = [](double x) { return x * x * x * x * (x * x * x * x); };
  return std::sqrt(std::sqrt(std::sqrt((eighth_power(times) + ...))));
}

double ceil_ratio(std::int64_t count, std::int64_t divisor) {
  return static_cast<double>(arith::ceil_div(count, divisor));
}

// Each method gives the time that one resource, or one phase, needs.
class Estimate {
 public:
  Estimate(const GemmShape& shape, const Gpu& gpu, const GemmPlan& plan, const Costs& costs)
      : shape_(shape),
        gpu_(gpu),
        plan_(plan),
        costs_(costs),
        m_(static_cast<double>(shape.m)),
        n_(static_cast<double>(shape.n)),
        rows_(std::min<double>(plan.rows, m_)),
        width_(std::min<double>(plan.width, n_)),
        work_(ceil_ratio(shape.m, std::int64_t{plan.rows} * plan.cluster_down) *
              ceil_ratio(shape.n, std::int64_t{plan.width} * plan.cluster_across) * plan.cluster_size() *
              plan.parts),
        rounds_(std::ceil(work_ / plan.blocks)),
        blocks_per_sm_(ceil_ratio(plan.blocks, usable_sms())),
        leaves_(static_cast<double>(std::min(plan.leaves_per_part, shape.leaves.count))),
        steps_(ceil_ratio(std::min(shape.k, plan.leaves_per_part * shape.leaves.length), 16)) {}

  [[nodiscard]] double wgmma() const {
    const cuda::WgmmaTile& tile = cuda::kWgmmaTiles[plan_.tile];
    const double stages = std::ceil(steps_ / (4 * tile.slabs));
    const double stage_bytes = (rows_ + width_) * cuda::kSlabLineBytes * tile.slabs;
    const Loads a = loads(shape_.a, shape_.m, plan_.rows, plan_.cluster_across, stages);
    const Loads b = loads(shape_.b, shape_.n, plan_.width, plan_.cluster_down, stages);
    const double loaded_bytes = a.delivered_bytes + b.delivered_bytes;
    const double l2_bytes = a.l2_bytes + b.l2_bytes;
    // wgmma takes a cycle for two columns, and one for each 128 bytes that it reads from shared memory.
    const double instructions = steps_ * tile.warpgroups * tile.row_blocks;
    const double read_cycles = instructions * (64 + tile.width) / 4;
    const double tensor_cycles = instructions * tile.width / 2;

    const double store = store_tile(tile.max_rows());
    const double unstaged_bytes = std::max(2 * rows_ * width_ - tile.warps() * plan_.staging_bytes, 0.0);
    const double serial =
        stages * (tile.warpgroups == 1 ? costs_.stage_of_one_warpgroup : costs_.stage_of_two_warpgroups) +
        ragged_steps(4 * tile.slabs) * costs_.ragged_step + tree(tile.max_rows(), tile.register_levels);
    const double multiply = std::max(read_cycles, tensor_cycles) * costs_.tensor_cycle;
    const double latency = costs_.load_latency + stage_bytes * costs_.latency_per_stage_byte +
                           (plan_.cluster_size() > 1 ? costs_.multicast_latency : 0);
    const double requests = a.request_ns + b.request_ns;
    const double sm = soft_max(
        rounds_ * std::max(sharing() * multiply, multiply + serial) +
            (rounds_ - 1) *
                ((store * costs_.exposed_store + unstaged_bytes * costs_.unstaged_byte) / blocks_per_sm_ +
                 costs_.next_tile),
        rounds_ * sharing() * soft_max(loaded_bytes * costs_.byte_into_sm, requests),
        std::max(rounds_ * stages - plan_.stages, 0.0) * latency / (plan_.stages - 1));

    const double share = work_ / gpu_.sms;
    const double dram =
        dram_ns() * (costs_.dram_byte_time + costs_.short_burst / tile.slabs +
                     costs_.idle_sm * std::max(1 - static_cast<double>(plan_.blocks) / gpu_.sms, 0.0));
    const double fabric =
        share *
        soft_max(l2_bytes * costs_.l2_byte_at_one_sm, loaded_bytes * costs_.delivered_byte_at_one_sm) *
        (1 + costs_.idle_slot * (rounds_ * plan_.blocks / work_ - 1));
    // At its power limit the GPU slows down, so energy is time.
    const double power =
        share * (tensor_cycles * costs_.power_tensor_cycle + l2_bytes * costs_.power_l2_byte +
                 (128 * read_cycles + loaded_bytes) * costs_.power_shared_byte) +
        dram_ns() * costs_.power_dram_byte_time;
    return costs_.launch + start(stage_bytes) +
           (ragged_steps(4 * tile.slabs) > 0 ? costs_.ragged_stage * tile.slabs : 0) +
           (plan_.cluster_size() - 1) * costs_.cluster_start +
           (plan_.cluster_size() > 1 ? costs_.any_cluster : 0) + plan_.blocks * costs_.block_start +
           (soft_max(sm, fabric, dram, power) + costs_.sm_share * sm + costs_.fabric_share * fabric) *
               (1 + (plan_.cluster_size() - 1) * costs_.cluster_share) +
           store + combine();
  }

  [[nodiscard]] double mma_sync() const {
    const double step =
        plan_.rows * plan_.width * costs_.mma_step_sum + (rows_ + width_) * costs_.mma_step_row;
    const double tile = steps_ * (costs_.mma_step + blocks_per_sm_ * step) + leaves_ * costs_.mma_leaf +
                        tree(plan_.rows, cuda::kMmaTiles[plan_.tile].register_levels) +
                        store_tile(plan_.rows);
    return costs_.launch + soft_max(rounds_ * tile, dram_ns() * costs_.dram_byte_time) + combine();
  }

 private:
  [[nodiscard]] int usable_sms() const {
    const auto size = static_cast<unsigned>(plan_.cluster_size());
    return size == 1 ? gpu_.sms : plan_.cluster_size() * gpu_.resident_clusters[std::countr_zero(size)];
  }

  [[nodiscard]] bool two_fit_an_sm() const {
    return 2 * cuda::wgmma_shared_bytes(plan_) < gpu_.shared_bytes_per_sm;
  }

  // Blocks that fit two to an SM may land on one even where others are free, while the earlier kernel ends.
  [[nodiscard]] double sharing() const {
    return blocks_per_sm_ > 1 || !two_fit_an_sm() ? blocks_per_sm_
                                                  : 1 + costs_.crowded_sm * plan_.blocks / gpu_.sms;
  }

  // A block sets up in the shadow of the earlier kernel if both fit the GPU at once.
  [[nodiscard]] double start(double stage_bytes) const {
    const double late_share =
        std::clamp(2 - (two_fit_an_sm() ? 2.0 : 1.0) * usable_sms() / plan_.blocks, 0.0, 1.0);
    return (late_share > 0.05 ? costs_.any_late_start : 0) + late_share * costs_.late_start +
           stage_bytes * costs_.first_stage_byte;
  }

  // One block's share of an operand's loads for one tile.
  struct Loads {
    double delivered_bytes;
    double l2_bytes;
    double request_ns;
  };

  [[nodiscard]] Loads loads(cuda::Layout layout, std::int64_t all_rows, int tile_rows, int sharers,
                            double stages) const {
    const bool k_major = layout == cuda::Layout::k_major;
    const auto rows = static_cast<double>(std::min<std::int64_t>(all_rows, tile_rows));
    const int chunk = k_major ? cuda::kSlabDepth : cuda::chunk_of(tile_rows);
    const double boxes = k_major ? 1 : std::ceil(rows / chunk);
    const double lines = steps_ * (k_major ? rows / 4 : 16 * boxes);
    // Whether a dense operand's lines cross those of L2.
    const double straddles = (k_major ? shape_.k : all_rows) % cuda::kSlabDepth != 0 ? 1 : 0;
    const double turns = std::ceil(stages * rounds_ / sharers) / (stages * rounds_);
    return {32 * steps_ * rows * (1 + (64.0 / chunk - 1) * costs_.short_line_delivery),
            32 * steps_ * rows / sharers *
                (1 + straddles * costs_.straddled_l2 + (64.0 / chunk - 1) * costs_.short_line_l2),
            turns * (lines * (costs_.line_requested + straddles * costs_.straddled_line +
                              (k_major ? 0 : costs_.mn_major_line)) +
                     stages * boxes * costs_.box_requested)};
  }

  // Steps outside whole stages are issued one by one.
  [[nodiscard]] double ragged_steps(int stage_steps) const {
    if (leaves_ == 1) return std::fmod(steps_, stage_steps);
    const std::int64_t leaf_steps = shape_.leaves.length / 16;
    return leaf_steps % stage_steps == 0
               ? 0
               : std::min(steps_, leaves_ * stage_steps / (leaf_steps % (stage_steps / 2) == 0 ? 2 : 1));
  }

  [[nodiscard]] double tree(int held_rows, int register_levels) const {
    // A level is written or read about once for each 2^level leaves; all from there up, about twice as often.
    const auto uses_from = [&](int level) { return 2 * std::max(std::ldexp(leaves_, -level) - 1, 0.0); };
    const double spilled = uses_from(register_levels + plan_.staged_levels);
    const double staged = uses_from(register_levels) - spilled;
    return (leaves_ - 1) * (held_rows > 64 ? costs_.leaf : costs_.small_leaf) +
           held_rows * plan_.width *
               ((leaves_ - 1) * costs_.leaf_sum + staged * costs_.staged_sum + spilled * costs_.spilled_sum);
  }

  [[nodiscard]] double store_tile(int held_rows) const {
    const double sums = rows_ * width_;
    if (shape_.bulk_stores && plan_.parts == 1 && cuda::tile_takes_bulk_stores(plan_)) {
      return costs_.bulk_store +
             sums * (costs_.bulk_store_sum +
                     ((shape_.n | plan_.width) % 64 == 0 ? 0 : costs_.straddled_store_sum)) +
             rows_ / cuda::kFragmentRows * plan_.width / cuda::chunk_of(plan_.width) * costs_.bulk_store_box;
    }
    const double columns = plan_.width <= cuda::kMaxDirectWidth
                               ? plan_.width * costs_.direct_store_column
                               : width_ * (held_rows > 128 ? 2 : 1) * costs_.staged_store_column;
    const bool sideways = plan_.parts > 1 ? plan_.swap : !shape_.rows_are_contiguous;
    return columns + sums * (costs_.staged_store_sum + (sideways ? costs_.sideways_store_sum : 0));
  }

  // At the memory's peak rate.
  [[nodiscard]] double dram_ns() const {
    return (2 * (m_ + n_) * static_cast<double>(shape_.k) +
            m_ * n_ * shape_.output_bytes * costs_.written_byte) /
           gpu_.dram_bytes_per_ns;
  }

  [[nodiscard]] double combine() const {
    return plan_.parts == 1 ? 0
                            : costs_.combine + plan_.blocks * costs_.combined_block +
                                  m_ * n_ * plan_.parts * costs_.combined_sum;
  }

  const GemmShape& shape_;
  const Gpu& gpu_;
  const GemmPlan& plan_;
  const Costs& costs_;
  double m_;
  double n_;
  double rows_;  // that a tile loads
  double width_;
  double work_;    // tiles times parts
  double rounds_;  // of a block
  double blocks_per_sm_;
  double leaves_;  // of a part
  double steps_;   // of 16 k, in a part
};

}  // namespace

double estimated_ns(const GemmShape& shape, const Gpu& gpu, const GemmPlan& plan, const Costs& costs) {
  const GemmShape turned = plan.swap ? shape.swapped() : shape;
  const Estimate estimate(turned, gpu, plan, costs);
  return plan.kernel == cuda::Kernel::wgmma ? estimate.wgmma() : estimate.mma_sync();
}

}  // namespace repro::core
