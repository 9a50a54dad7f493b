// Hopper's GEMM kernel, for the planner. hopper_cost.cpp has its estimate.
#include <algorithm>
#include <bit>

#include "src/core/fail.hpp"
#include "src/core/gemm/plan/kernel_record.hpp"

namespace repro::core {
namespace {

using arith::ceil_div;
using cuda::GemmPlan;
using cuda::HopperTile;
using cuda::Layout;

constexpr int kMinStages = 3;

struct Cluster {
  int down;
  int across;
};
constexpr std::array<Cluster, 8> kClusters{{{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}, {2, 4}}};

// Divides `bytes` of shared memory between stages and staging, with no level of the tree staged and with one.
void visit_memory(const GemmShape& shape, GemmPlan plan, int bytes, const PlanVisitor& visit) {
  const HopperTile& tile = cuda::kHopperTiles[plan.tile];
  // Stages that would never be filled only take time to set up.
  const std::int64_t rounds =
      ceil_div<std::int64_t>(count_tiles(shape, plan) * plan.parts, plan.blocks / plan.cluster_size());
  const auto useful_stages = static_cast<int>(std::clamp<std::int64_t>(
      rounds * ceil_div<std::int64_t>(plan.part_depth(shape.runs), tile.slabs * tile.slab_depth()),
      kMinStages, cuda::kMaxStages));
  const int output_bytes = shape.output_bytes * tile.warp_sums();
  for (; plan.staged_levels <= 1 && plan.spilled_levels >= 0; ++plan.staged_levels, --plan.spilled_levels) {
    plan.staging_bytes =
        cuda::sum_bytes(tile.family) * std::max(cuda::kStagedSums, plan.staged_levels * tile.warp_sums());
    plan.stages = 0;
    plan.stages = std::min(
        (bytes - cuda::hopper_shared_bytes(plan)) / (tile.stage_bytes(plan.rows) + tile.scale_bytes()),
        useful_stages);
    if (plan.stages < kMinStages) return;
    while (plan.staging_bytes < output_bytes &&
           cuda::hopper_shared_bytes(plan) + tile.warps() * plan.staging_bytes <= bytes) {
      plan.staging_bytes *= 2;
    }
    visit(plan);
  }
}

void visit_clusters(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit) {
  const HopperTile& tile = cuda::kHopperTiles[plan.tile];
  const std::int64_t down = ceil_div<std::int64_t>(shape.m, plan.rows);
  const std::int64_t across = ceil_div<std::int64_t>(shape.n, plan.width);
  for (int blocks_per_sm = 1; blocks_per_sm <= tile.max_blocks_per_sm(); ++blocks_per_sm) {
    const int shared_bytes = gpu.shared_bytes_per_sm / blocks_per_sm - kReservedSharedBytes;
    for (const Cluster& cluster : kClusters) {
      if (cluster.down > down || cluster.across > across) continue;
      plan.cluster_down = cluster.down;
      plan.cluster_across = cluster.across;
      const int slots = gpu.resident_clusters_of(plan.cluster_size());
      visit_parts(shape, plan, slots * blocks_per_sm, tile.register_levels,
                  [&](const GemmPlan& divided) { visit_memory(shape, divided, shared_bytes, visit); });
    }
  }
}

// An mn-major tile is made of chunks, each one box of at most 256 k.
bool can_load(Layout layout, int rows, const HopperTile& tile) {
  return layout == Layout::k_major || (rows % 16 == 0 && tile.slabs * tile.slab_depth() <= 256);
}

void visit_rows(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit,
                const TileFilter& wanted) {
  const HopperTile& tile = cuda::kHopperTiles[plan.tile];
  // Fewer than 64 rows are left idle. Large tiles keep whole fragments, which bulk stores need.
  const int step = tile.warpgroups == 1 ? 8 : cuda::kFragmentRows;
  const int fewest = tile.row_blocks > 1 ? tile.max_rows() : std::max(tile.max_rows() - 64, 0) + step;
  for (plan.rows = fewest; plan.rows <= tile.max_rows(); plan.rows += step) {
    // wgmma takes an mn-major block of 64 rows as one chunk, or as repeats of one.
    if (shape.a == Layout::mn_major && !std::has_single_bit(static_cast<unsigned>(plan.rows))) continue;
    if (!can_load(shape.a, plan.rows, tile)) continue;
    // Idle rows only pay while they help to share the work out evenly.
    const std::int64_t tiles = count_tiles(shape, plan);
    if (plan.rows < std::min<std::int64_t>(tile.max_rows(), shape.m) && tiles > std::int64_t{4} * gpu.sms) {
      continue;
    }
    if (!wanted || wanted(plan)) visit_clusters(shape, gpu, plan, visit);
    if (plan.rows >= shape.m + (plan.rows % cuda::kFragmentRows == 0 ? 0 : step)) return;
  }
}

// Large tiles come first: where there are many candidates, they are the good ones.
void visit_hopper_tiles(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit,
                        const TileFilter& wanted) {
  for (plan.tile = static_cast<int>(cuda::kHopperTiles.size()) - 1; plan.tile >= 0; --plan.tile) {
    const HopperTile& tile = cuda::kHopperTiles[plan.tile];
    if (tile.family != shape.family) continue;
    plan.width = tile.width;
    const bool half_idle = (tile.width > 16 && tile.width >= 2 * shape.n) ||
                           (tile.warpgroups > 1 && tile.max_rows() >= 2 * shape.m);
    if (!half_idle && can_load(shape.b, tile.width, tile)) visit_rows(shape, gpu, plan, visit, wanted);
  }
}

// The GPU has wgmma, the arithmetic is its own, and TMA can take the operands.
bool suits_hopper(const GemmShape& shape, const Gpu& gpu) {
  // TMA's coordinates are int32, and a tile may reach past the matrix.
  constexpr std::int64_t kMaxTmaSize = (std::int64_t{1} << 31) - (1 << 16);
  const auto loads = [&](Layout layout) {
    return layout == Layout::k_major || (layout == Layout::mn_major && shape.family == Family::half);
  };
  return gpu.has_wgmma() && shape.family != Family::widened_fp8 && !shape.widens && loads(shape.a) &&
         loads(shape.b) &&
         std::max({shape.grouped ? shape.m * shape.products : shape.m, shape.n, shape.k}) <= kMaxTmaSize;
}

std::string describe_hopper_tile(const GemmPlan& plan) {
  const HopperTile& tile = cuda::kHopperTiles[plan.tile];
  return concatenate(tile.family == Family::f32   ? "TMA, fma "
                     : tile.family == Family::f64 ? "TMA, mma.sync "
                                                  : "wgmma ",
                     plan.rows, "x", plan.width, "x", tile.slabs * tile.slab_depth(), ", ", plan.stages,
                     " stages");
}

}  // namespace

constinit const KernelRecord kHopperRecord{suits_hopper, visit_hopper_tiles, hopper_ns, describe_hopper_tile};

}  // namespace repro::core
