// The plans worth weighing for a shape.
#include <algorithm>
#include <bit>

#include "src/core/plan.hpp"

namespace repro::core {
namespace {

using arith::ceil_div;
using cuda::GemmPlan;
using cuda::Layout;
using cuda::WgmmaTile;

// The driver keeps this much of an SM's shared memory for each block.
constexpr int kReservedSharedBytes = 1024;
constexpr int kMinStages = 3;
constexpr std::int64_t kMaxWork = std::int64_t{1} << 31;

struct Cluster {
  int down;
  int across;
};
constexpr std::array<Cluster, 8> kClusters{{{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}, {2, 4}}};

// Completes a plan that has its tile, once for each number of parts. `slots` clusters can run at once.
void visit_parts(const GemmShape& shape, GemmPlan plan, int slots, int register_levels, const auto& visit) {
  const std::int64_t tiles = count_tiles(shape, plan);
  if (slots == 0 || tiles >= kMaxWork) return;
  // Parts are for filling the GPU. Beside runs of the greatest length they cost so little that they may also
  // even out several rounds.
  const int most_work = shape.runs.leaf_levels > 0 ? 8 * slots : slots;
  for (int levels = arith::tree_levels(shape.runs.count); levels >= 0; --levels) {
    plan.runs_per_part = std::int64_t{1} << levels;
    const std::int64_t parts = ceil_div(shape.runs.count, plan.runs_per_part);
    if (parts > cuda::kMaxParts || (parts > 1 && (tiles * parts > most_work || shape.grouped))) return;
    plan.parts = static_cast<int>(parts);
    plan.spilled_levels = std::max(levels - register_levels, 0);
    // No more blocks than finish in the same number of rounds. Groups may make more tiles than expected.
    const std::int64_t work = tiles * parts;
    const std::int64_t clusters = shape.grouped ? std::min<std::int64_t>(2 * work, slots)
                                                : ceil_div(work, ceil_div<std::int64_t>(work, slots));
    plan.blocks = static_cast<int>(clusters) * plan.cluster_size();
    visit(plan);
  }
}

// Divides `bytes` of shared memory between stages and staging, with no level of the tree staged and with one.
void visit_memory(const GemmShape& shape, GemmPlan plan, int bytes, const PlanVisitor& visit) {
  const WgmmaTile& tile = cuda::kWgmmaTiles[plan.tile];
  // Stages that would never be filled only take time to set up.
  const std::int64_t rounds =
      ceil_div<std::int64_t>(count_tiles(shape, plan) * plan.parts, plan.blocks / plan.cluster_size());
  const auto useful_stages = static_cast<int>(std::clamp<std::int64_t>(
      rounds * ceil_div<std::int64_t>(plan.part_depth(shape.runs), tile.slabs * tile.slab_depth()),
      kMinStages, cuda::kMaxStages));
  const int output_bytes = shape.output_bytes * tile.warp_sums();
  for (; plan.staged_levels <= 1 && plan.spilled_levels >= 0; ++plan.staged_levels, --plan.spilled_levels) {
    plan.staging_bytes = std::max(cuda::kMinStagingBytes, plan.staged_levels * 4 * tile.warp_sums());
    plan.stages = 0;
    plan.stages = std::min(
        (bytes - cuda::wgmma_shared_bytes(plan)) / (tile.stage_bytes(plan.rows) + tile.scale_bytes()),
        useful_stages);
    if (plan.stages < kMinStages) return;
    while (plan.staging_bytes < output_bytes &&
           cuda::wgmma_shared_bytes(plan) + tile.warps() * plan.staging_bytes <= bytes) {
      plan.staging_bytes *= 2;
    }
    visit(plan);
  }
}

void visit_clusters(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit) {
  const WgmmaTile& tile = cuda::kWgmmaTiles[plan.tile];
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
bool can_load(Layout layout, int rows, const WgmmaTile& tile) {
  return layout == Layout::k_major || (rows % 16 == 0 && tile.slabs * tile.slab_depth() <= 256);
}

void visit_rows(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit,
                const TileFilter& wanted) {
  const WgmmaTile& tile = cuda::kWgmmaTiles[plan.tile];
  // Every warpgroup has some rows. Large tiles keep whole fragments, which bulk stores need.
  const int step = tile.warpgroups == 1 ? 8 : cuda::kFragmentRows;
  const int fewest = tile.row_blocks > 1 ? tile.max_rows() : tile.max_rows() - 64 + step;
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
void visit_wgmma_tiles(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit,
                       const TileFilter& wanted) {
  for (plan.tile = static_cast<int>(cuda::kWgmmaTiles.size()) - 1; plan.tile >= 0; --plan.tile) {
    const WgmmaTile& tile = cuda::kWgmmaTiles[plan.tile];
    if (tile.family != shape.family) continue;
    plan.width = tile.width;
    const bool half_idle = (tile.width > 16 && tile.width >= 2 * shape.n) ||
                           (tile.warpgroups > 1 && tile.max_rows() >= 2 * shape.m);
    if (!half_idle && can_load(shape.b, tile.width, tile)) visit_rows(shape, gpu, plan, visit, wanted);
  }
}

void visit_portable_tiles(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const PlanVisitor& visit) {
  for (plan.tile = 0; plan.tile < std::ssize(cuda::kPortableTiles); ++plan.tile) {
    const cuda::PortableTile& tile = cuda::kPortableTiles[plan.tile];
    if (tile.family != shape.family) continue;
    plan.rows = tile.rows();
    plan.width = tile.width();
    const int fitting = gpu.shared_bytes_per_sm / (tile.shared_bytes() + kReservedSharedBytes);
    visit_parts(shape, plan, gpu.sms * std::min(tile.blocks_per_sm, fitting), tile.register_levels, visit);
  }
}

}  // namespace

void for_each_candidate(const GemmShape& shape, const Gpu& gpu, cuda::Kernel kernel, const PlanVisitor& visit,
                        const TileFilter& wanted) {
  for (const bool swap : {false, true}) {
    const GemmShape turned = swap ? shape.swapped() : shape;
    if (kernel == cuda::Kernel::wgmma) {
      visit_wgmma_tiles(turned, gpu, {.kernel = kernel, .swap = swap}, visit, wanted);
    } else {
      visit_portable_tiles(turned, gpu, {.kernel = kernel, .swap = swap}, visit);
    }
  }
}

}  // namespace repro::core
