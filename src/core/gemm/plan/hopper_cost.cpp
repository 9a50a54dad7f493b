// How long a plan of Hopper's GEMM kernel should take.
#include "src/core/gemm/plan/estimate.hpp"

namespace repro::core {
namespace {

using cuda::GemmPlan;
using cuda::HopperTile;

// For one step. wgmma takes a cycle for two columns, and at least one for each 128 bytes that it reads.
double step_cycles(const HopperTile& tile, const Costs& costs) {
  if (cuda::is_ieee(tile.family)) {
    // Each scheduler has a warp of each warpgroup.
    const bool f64 = tile.family == Family::f64;
    const double operands = 2 * tile.row_blocks + tile.warp_width() / (f64 ? 8.0 : 4.0);
    const double one_k = tile.thread_sums() * (f64 ? costs.tma_f64_sum : costs.tma_f32_sum) +
                         operands * (f64 ? costs.tma_f64_operand : costs.tma_f32_operand);
    return tile.step_depth() *
           (tile.warpgroups * one_k + (tile.warpgroups == 1 ? costs.tma_lone_warp * one_k : 0));
  }
  return tile.warpgroups * tile.row_blocks * std::max(tile.width / 2.0, (64 + tile.width) / 4.0);
}

class HopperEstimate : Estimate {
 public:
  using Estimate::Estimate;

  [[nodiscard]] double hopper() const {
    const HopperTile& tile = cuda::kHopperTiles[plan_.tile];
    const double stages = std::ceil(steps_ / (cuda::kSlabSteps * tile.slabs));
    const double stage_bytes = (rows_ + width_) * cuda::kSlabLineBytes * tile.slabs;
    const Loads loads = both_operands(stages);
    const double store = store_tile(tile.max_rows());
    const double one_sm =
        soft_max(multiplying(tile, stages, store), loading(loads), waiting(stages, stage_bytes));
    const double chip = soft_max(one_sm, fabric(loads), busiest_group(loads), dram(tile), power(tile, loads));
    return start(stage_bytes) + chip + costs_.fabric_share * fabric(loads) + costs_.sm_share * one_sm +
           store + combine();
  }

 private:
  // One block's share of the loads for one tile.
  struct Loads {
    double delivered_bytes;
    double l2_bytes;
    double request_ns;
  };

  [[nodiscard]] Loads one_operand(cuda::Layout layout, bool straddles_lines, std::int64_t all_rows,
                                  int tile_rows, int sharers, double stages) const {
    const bool k_major = layout == cuda::Layout::k_major;
    const auto rows = static_cast<double>(std::min<std::int64_t>(all_rows, tile_rows));
    const int line_length = k_major ? 64 : cuda::chunk_of(tile_rows);  // in pairs of bytes
    const double boxes = k_major ? 1 : std::ceil(rows / line_length);
    const double bytes = cuda::kStepBytes * steps_ * rows;
    const double extra_lines = 64.0 / line_length - 1;
    const double straddles = straddles_lines ? 1 : 0;
    const double line_ns = costs_.line_requested + straddles * costs_.straddled_line;
    const double turns = std::ceil(stages * rounds_ / sharers) / (stages * rounds_);
    return {bytes * (1 + extra_lines * costs_.short_line_delivery),
            bytes / sharers * (1 + straddles * costs_.straddled_l2 + extra_lines * costs_.short_line_l2),
            turns * (bytes / (2 * line_length) * line_ns + stages * boxes * costs_.box_requested)};
  }

  // Requests for one line are merged on their way to L2, if they come from one group of SMs at about one
  // time.
  [[nodiscard]] double unmerged_share(double readers, bool are_neighbours, int sharers) const {
    const double least = sharers > 1 ? costs_.merged_multicast : costs_.merged_l2;
    const double half_way = are_neighbours ? costs_.merging_neighbours : costs_.merging_strangers;
    return least + (1 - least) * half_way / (half_way + readers - 1);
  }

  [[nodiscard]] Loads both_operands(double stages) const {
    const Loads a =
        one_operand(shape_.a, shape_.straddles[0], shape_.m, plan_.rows, plan_.cluster_across, stages);
    const Loads b =
        one_operand(shape_.b, shape_.straddles[1], shape_.n, plan_.width, plan_.cluster_down, stages);
    // The clusters at work cover a rectangle of the output, and neighbours lie along one of its sides.
    const int band = cuda::band_height(shape_.m, shape_.n, plan_);
    const double down = ceil_ratio(shape_.m, std::int64_t{plan_.rows} * plan_.cluster_down);
    const double across = ceil_ratio(shape_.n, std::int64_t{plan_.width} * plan_.cluster_across);
    const double clusters = std::min(down * across, 1.0 * plan_.blocks / plan_.cluster_size() / plan_.parts);
    const double height = std::min({down, clusters, std::max<double>(band, clusters / across)});
    const double a_weight = unmerged_share(clusters / height, band == 1 || down == 1, plan_.cluster_across);
    const double b_weight = unmerged_share(height, band > 1 || across == 1, plan_.cluster_down);
    return {a.delivered_bytes + b.delivered_bytes, a.l2_bytes * a_weight + b.l2_bytes * b_weight,
            a.request_ns + b.request_ns};
  }

  [[nodiscard]] double multiplying(const HopperTile& tile, double stages, double store) const {
    const double cycles = step_cycles(tile, costs_);
    const double products = steps_ * cycles * costs_.tensor_cycle;
    // Long steps hide the turn to the next stage.
    const double pauses = stages * costs_.stage_by_step_cycle / cycles + adding_parts(tile, stages) +
                          ragged_steps(cuda::kSlabSteps * tile.slabs) * costs_.ragged_step +
                          tree(tile.max_rows(), tile.register_levels);
    const double unstaged_bytes =
        std::max(shape_.output_bytes * rows_ * width_ - tile.warps() * plan_.staging_bytes, 0.0);
    const double between_tiles =
        (store * costs_.exposed_store + unstaged_bytes * costs_.unstaged_byte) / blocks_per_sm_ +
        costs_.next_tile;
    return rounds_ * std::max(sharing() * products, products + pauses) + (rounds_ - 1) * between_tiles;
  }

  // 8-bit floats drain the tensor cores after each stage. A second warpgroup fills most of that time.
  [[nodiscard]] double adding_parts(const HopperTile& tile, double stages) const {
    if (tile.family != Family::fp8) return 0;
    const bool by_column = shape_.scale_spans[1] < shape_.n && shape_.scale_spans[1] % tile.scale_span() != 0;
    const double sums = tile.slabs * tile.width * (by_column ? 1 + costs_.scaled_part : 1);
    return stages * tile.row_blocks *
           (costs_.part + sums * costs_.part_sum + (by_column ? costs_.scaled_stage : 0)) *
           (tile.warpgroups > 1 ? costs_.exposed_part : 1);
  }

  [[nodiscard]] double loading(const Loads& loads) const {
    return rounds_ * sharing() * soft_max(loads.delivered_bytes * costs_.byte_into_sm, loads.request_ns);
  }

  // All stages but one can be on their way at once.
  [[nodiscard]] double waiting(double stages, double stage_bytes) const {
    const double latency = costs_.load_latency + stage_bytes * costs_.latency_per_stage_byte +
                           (plan_.cluster_size() > 1 ? costs_.multicast_latency : 0);
    return std::max(rounds_ * stages - plan_.stages, 0.0) * latency / (plan_.stages - 1);
  }

  // Between L2 and the SMs.
  [[nodiscard]] double fabric(const Loads& loads) const {
    const double tile = soft_max(loads.l2_bytes * costs_.l2_byte_at_one_sm,
                                 loads.delivered_bytes * costs_.delivered_byte_at_one_sm);
    return (work_ + costs_.idle_slot * (rounds_ * plan_.blocks - work_)) / gpu_.sms * tile;
  }

  // Into the busiest group of SMs. Blocks that have to wait for the earlier kernel's SMs are spread unevenly.
  [[nodiscard]] double busiest_group(const Loads& loads) const {
    const double even = static_cast<double>(plan_.blocks) / gpu_.sms;
    const double full = std::ceil(even) * (plan_.cluster_size() > 2 ? costs_.large_cluster_group : 1);
    const double crowding = 2 * plan_.blocks > usable_sms() ? costs_.crowded_group : 0;
    const double from_dram = operand_bytes(shape_) / work_;
    return rounds_ * (even + crowding * std::max(full - even, 0.0)) *
           (loads.l2_bytes * costs_.group_l2_byte + from_dram * costs_.group_dram_byte);
  }

  [[nodiscard]] double dram(const HopperTile& tile) const {
    const double idle_sms = std::max(1 - static_cast<double>(plan_.blocks) / gpu_.sms, 0.0);
    return dram_ns(shape_, gpu_, costs_) *
           (costs_.dram_byte_time + costs_.short_burst / tile.slabs + costs_.idle_sm * idle_sms);
  }

  // At its power limit the GPU slows down, so energy is time.
  [[nodiscard]] double power(const HopperTile& tile, const Loads& loads) const {
    const double tile_energy = steps_ * step_cycles(tile, costs_) * costs_.power_tensor_cycle +
                               loads.l2_bytes * costs_.power_l2_byte;
    return work_ / gpu_.sms * tile_energy + dram_ns(shape_, gpu_, costs_) * costs_.power_dram_byte_time +
           reread_bytes() / gpu_.dram_bytes_per_ns * costs_.reread_byte_time;
  }

  // Each round reads again the rows and columns that its tiles cover, as far as L2 has lost them.
  [[nodiscard]] double reread_bytes() const {
    if (shape_.products > 1) return 0;
    const auto line_bytes = static_cast<double>(shape_.k * shape_.input_bytes());
    const double band_rows = std::min<double>(m_, cuda::kBandHeight * plan_.cluster_down * plan_.rows);
    const double round_bytes =
        line_bytes * (band_rows + std::min(n_, plan_.blocks * rows_ * width_ / band_rows));
    const double lost = round_bytes / (round_bytes + costs_.l2_capacity_bytes);
    return lost * std::max(rounds_ * round_bytes - line_bytes * (m_ + n_), 0.0);
  }

  // A block sets up in the shadow of the earlier kernel if both fit the GPU at once.
  [[nodiscard]] double start(double stage_bytes) const {
    const bool late = plan_.blocks * (two_fit_an_sm() ? 1 : 2) > usable_sms();
    const double exposed = late ? costs_.late_start + plan_.blocks * stage_bytes * costs_.late_stage_byte : 0;
    return costs_.launch + exposed + plan_.blocks * costs_.block_start +
           (plan_.cluster_size() - 1) * costs_.cluster_start + stage_bytes * costs_.first_stage_byte;
  }

  // Steps outside whole stages are issued one by one.
  [[nodiscard]] double ragged_steps(int stage_steps) const {
    if (runs_ == 1) return static_cast<double>(static_cast<std::int64_t>(steps_) % stage_steps);
    const std::int64_t run_steps = shape_.steps(shape_.runs.longest());
    if (run_steps % stage_steps == 0) return 0;
    return std::min(steps_, runs_ * stage_steps / (run_steps % (stage_steps / 2) == 0 ? 2 : 1));
  }

  [[nodiscard]] bool two_fit_an_sm() const {
    return cuda::kHopperTiles[plan_.tile].max_blocks_per_sm() > 1 &&
           2 * cuda::hopper_shared_bytes(plan_) < gpu_.shared_bytes_per_sm;
  }

  // Blocks that fit two to an SM may land on one even where others are free, while the earlier kernel ends.
  [[nodiscard]] double sharing() const {
    if (blocks_per_sm_ > 1) return blocks_per_sm_ + costs_.paired_blocks;
    const double crowding = plan_.parts > 1 ? costs_.crowded_sm_with_parts : costs_.crowded_sm;
    return two_fit_an_sm() ? 1 + crowding * plan_.blocks / gpu_.sms : 1;
  }
};

}  // namespace

double hopper_ns(const GemmShape& shape, const Gpu& gpu, const GemmPlan& plan, const Costs& costs) {
  return HopperEstimate(shape, gpu, plan, costs).hopper();
}

double least_ns_with_tile(const GemmShape& shape, const Gpu& gpu, const GemmPlan& plan) {
  const Costs& costs = kFittedCosts;
  const GemmShape turned = plan.swap ? shape.swapped() : shape;
  const auto tiles = static_cast<double>(count_tiles(turned, plan));
  const auto steps = static_cast<double>(shape.steps(shape.k));
  const auto step_bytes =
      static_cast<double>(cuda::kStepBytes * (std::min<std::int64_t>(plan.rows, turned.m) +
                                              std::min<std::int64_t>(plan.width, turned.n)));
  // Parts can share a tile's steps out evenly.
  const double rounds = shape.runs.count == 1 ? std::ceil(tiles / gpu.sms) : tiles / gpu.sms;
  const double one_sm = rounds * steps *
                        soft_max(step_cycles(cuda::kHopperTiles[plan.tile], costs) * costs.tensor_cycle,
                                 step_bytes * costs.byte_into_sm);
  const double fabric = tiles / gpu.sms * steps * step_bytes * costs.delivered_byte_at_one_sm;
  return costs.launch + soft_max(one_sm, fabric, dram_ns(shape, gpu, costs) * costs.dram_byte_time) +
         costs.sm_share * one_sm;
}

}  // namespace repro::core
