// The plans worth weighing for a shape.
#include <algorithm>
#include <bit>

#include "src/core/plan.hpp"

namespace repro::core {
namespace {

using arith::ceil_div;
using cuda::GemmPlan;
using cuda::Layout;
using Visit = std::function<void(const GemmPlan&)>;

// The driver keeps this much of an SM's shared memory for each block.
constexpr int kReservedSharedBytes = 1024;
constexpr int kMinStages = 3;
constexpr std::int64_t kMaxWork = std::int64_t{1} << 31;

struct Cluster {
  int down;
  int across;
};
constexpr std::array<Cluster, 6> kClusters{{{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}}};

// Completes a plan that has its tile, once for each number of parts. `slots` clusters can run at once.
void visit_parts(const GemmShape& shape, GemmPlan plan, int slots, int register_levels, const Visit& visit) {
  const std::int64_t tiles = ceil_div<std::int64_t>(shape.m, std::int64_t{plan.rows} * plan.cluster_down) *
                             ceil_div<std::int64_t>(shape.n, std::int64_t{plan.width} * plan.cluster_across);
  if (slots == 0 || tiles >= kMaxWork) return;
  for (int levels = arith::tree_levels(shape.leaves.count); levels >= 0; --levels) {
    plan.leaves_per_part = std::int64_t{1} << levels;
    const std::int64_t parts = ceil_div(shape.leaves.count, plan.leaves_per_part);
    // Parts are for filling the GPU.
    if (parts > cuda::kMaxParts || (parts > 1 && tiles * parts > std::int64_t{2} * slots)) return;
    plan.parts = static_cast<int>(parts);
    plan.spilled_levels = std::max(levels - register_levels, 0);
    // No more blocks than finish in the same number of rounds: the idle SMs' power goes to the others.
    const std::int64_t work = tiles * parts;
    plan.blocks = static_cast<int>(ceil_div(work, ceil_div<std::int64_t>(work, slots))) * plan.cluster_size();
    visit(plan);
  }
}

// Gives the stages what they can use of `bytes`, and the staging the rest.
bool divide_shared_memory(GemmPlan& plan, int bytes) {
  const cuda::WgmmaTile& tile = cuda::kWgmmaTiles[plan.tile];
  plan.staging_bytes = cuda::kMinStagingBytes;
  plan.stages = 0;
  plan.stages = std::min((bytes - cuda::wgmma_shared_bytes(plan)) / tile.stage_bytes(plan.rows), cuda::kMaxStages);
  const int warp_output_bytes = 2 * tile.row_blocks * cuda::kFragmentRows * tile.width;
  while (plan.staging_bytes < warp_output_bytes &&
         cuda::wgmma_shared_bytes(plan) + tile.warps() * plan.staging_bytes <= bytes) {
    plan.staging_bytes *= 2;
  }
  return plan.stages >= kMinStages;
}

// An mn-major tile is made of chunks, each one box of at most 256 k.
bool can_load(Layout layout, int rows, const cuda::WgmmaTile& tile) {
  return layout == Layout::k_major || (rows % 16 == 0 && tile.slabs * cuda::kSlabDepth <= 256);
}

void visit_clusters(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const Visit& visit) {
  const cuda::WgmmaTile& tile = cuda::kWgmmaTiles[plan.tile];
  const std::int64_t down = ceil_div<std::int64_t>(shape.m, plan.rows);
  const std::int64_t across = ceil_div<std::int64_t>(shape.n, plan.width);
  const bool a_streams = shape.m > shape.n;
  const std::int64_t readers = a_streams ? across : down;
  plan.prefetch_stages = static_cast<int>(std::min<std::int64_t>(readers, 8) * 48 * 1024 / ((a_streams ? plan.rows : plan.width) * 128 * tile.slabs));
  for (int blocks_per_sm = 1; blocks_per_sm <= tile.max_blocks_per_sm(); ++blocks_per_sm) {
    if (!divide_shared_memory(plan, gpu.shared_bytes_per_sm / blocks_per_sm - kReservedSharedBytes)) return;
    for (const Cluster& cluster : kClusters) {
      if (cluster.down > down || cluster.across > across) continue;
      plan.cluster_down = cluster.down;
      plan.cluster_across = cluster.across;
      const int slots = gpu.resident_clusters[std::countr_zero(static_cast<unsigned>(plan.cluster_size()))];
      visit_parts(shape, plan, slots * blocks_per_sm, tile.register_levels, visit);
    }
  }
}

void visit_wgmma_tiles(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const Visit& visit) {
  for (plan.tile = 0; plan.tile < std::ssize(cuda::kWgmmaTiles); ++plan.tile) {
    const cuda::WgmmaTile& tile = cuda::kWgmmaTiles[plan.tile];
    plan.width = tile.width;
    if (!can_load(shape.b, tile.width, tile) || (tile.width > 16 && tile.width >= 2 * shape.n)) continue;
    // Every warpgroup has some rows. Large tiles keep whole fragments, which bulk stores need.
    const int step = tile.warpgroups == 1 ? 8 : cuda::kFragmentRows;
    const int fewest = tile.row_blocks > 1 ? tile.max_rows() : tile.max_rows() - 64 + step;
    for (plan.rows = fewest; plan.rows <= tile.max_rows(); plan.rows += step) {
      // wgmma takes a block of 64 rows as one chunk, or as repeats of one.
      if (shape.a == Layout::mn_major && !std::has_single_bit(static_cast<unsigned>(plan.rows))) continue;
      if (!can_load(shape.a, plan.rows, tile)) continue;
      if (tile.warpgroups > 1 && shape.m <= tile.max_rows() / 2) continue;
      visit_clusters(shape, gpu, plan, visit);
      if (plan.rows >= shape.m) break;
    }
  }
}

void visit_mma_tiles(const GemmShape& shape, const Gpu& gpu, GemmPlan plan, const Visit& visit) {
  for (plan.tile = 0; plan.tile < std::ssize(cuda::kMmaTiles); ++plan.tile) {
    const cuda::MmaTile& tile = cuda::kMmaTiles[plan.tile];
    plan.rows = tile.rows();
    plan.width = tile.width();
    visit_parts(shape, plan, gpu.sms * tile.blocks_per_sm, tile.register_levels, visit);
  }
}

}  // namespace

void for_each_candidate(const GemmShape& shape, const Gpu& gpu, cuda::Kernel kernel, const Visit& visit) {
  const auto visit_tiles = kernel == cuda::Kernel::wgmma ? visit_wgmma_tiles : visit_mma_tiles;
  visit_tiles(shape, gpu, {.kernel = kernel, .swap = false}, visit);
  visit_tiles(shape.swapped(), gpu, {.kernel = kernel, .swap = true}, visit);
}

}  // namespace repro::core
