#include "kernels/gemm/cuda/sm90/params.hpp"

#include <array>
#include <climits>

#include "kernels/cuda/driver.hpp"
#include "kernels/gemm/cuda/common/layout.hpp"

namespace repro::cuda {
namespace {

struct Dimension {
  std::int64_t size;
  std::int64_t stride_bytes;
  int box = 1;
};

constexpr Dimension kUnusedDimension{1, kPieceBytes};

// Innermost first. The first stride is the size of an element.
bool encode(CUtensorMap& map, const void* data, std::initializer_list<Dimension> dimensions) {
  std::array<cuuint64_t, 4> sizes{};
  std::array<cuuint64_t, 4> stride_bytes{};
  std::array<cuuint32_t, 4> box{};
  cuuint32_t rank = 0;
  for (const Dimension& dimension : dimensions) {
    sizes[rank] = dimension.size;
    stride_bytes[rank] = dimension.stride_bytes;
    box[rank++] = dimension.box;
  }
  const std::array<cuuint32_t, 4> element_strides{1, 1, 1, 1};
  const CUtensorMapDataType type = stride_bytes[0] == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : stride_bytes[0] == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                   : stride_bytes[0] == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                                          : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  const cuuint64_t line_bytes = box[0] * stride_bytes[0];
  const CUtensorMapSwizzle swizzle = line_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : line_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                        : CU_TENSOR_MAP_SWIZZLE_32B;
  return driver().encode_tensor_map(&map, type, rank, const_cast<void*>(data), sizes.data(), &stride_bytes[1],
                                    box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                    swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

Dimension matrices_of(const BatchLayout& batch, std::int64_t count) {
  return batch.stride_bytes == 0 ? kUnusedDimension : Dimension{count, batch.stride_bytes};
}

Divisor repeat_of(const GemmProblem& problem, const Operand& operand) {
  return Divisor(std::min(operand.repeat, problem.products));
}

// Completes a tile that has its rows.
bool describe_operand(const GemmProblem& problem, bool is_b, const HopperTile& shape, OperandTile& tile,
                      OperandMaps& maps) {
  const Operand& operand = is_b ? problem.b : problem.a;
  const std::int64_t rows = is_b ? problem.out.cols : problem.out.rows;
  const int bytes = size_of(operand.dtype);
  const int slab_depth = shape.slab_depth();
  const Dimension matrices = matrices_of(operand.batch, arith::ceil_div(problem.products, operand.repeat));
  if (matrices.size > 1) tile.repeat = repeat_of(problem, operand);
  const bool in_groups = problem.groups.exist() && problem.groups.of_cols == is_b;
  tile.last_start = in_groups ? INT_MAX : std::max(static_cast<int>(rows) - tile.rows, 0);
  tile.loaded_rows = std::min(static_cast<int>(rows), tile.rows);
  tile.slab_limit = INT_MAX;
  if (layout_of(problem, operand) == Layout::mn_major) {
    tile.chunk = chunk_of(tile.rows);
    tile.last_start = arith::round_up(tile.last_start, kPieceBytes / bytes);  // A box starts on a piece.
    tile.loaded_rows = arith::round_up<int>(tile.loaded_rows, tile.chunk);
    const auto encode_boxes = [&](CUtensorMap& map, int depth) {
      return encode(map, operand.data,
                    {{rows, bytes, tile.chunk},
                     {problem.k, operand.k_stride * bytes, depth},
                     kUnusedDimension,
                     matrices});
    };
    return encode_boxes(maps.stage, shape.slabs * slab_depth) &&
           (shape.slabs == 1 || encode_boxes(maps.slab, slab_depth));
  }
  const Dimension lines{rows, operand.row_stride * bytes, tile.loaded_rows};
  if (!encode(shape.slabs == 1 ? maps.stage : maps.slab, operand.data,
              {{problem.k, bytes, slab_depth}, lines, kUnusedDimension, matrices})) {
    return false;
  }
  if (shape.slabs == 1) return true;
  // With slabs as a third dimension one copy fills a stage, but the map cannot end within a slab.
  tile.slab_limit = static_cast<int>(problem.k / slab_depth);
  return encode(maps.stage, operand.data,
                {{slab_depth, bytes, slab_depth},
                 lines,
                 {std::max(tile.slab_limit, 1), kSlabLineBytes, shape.slabs},
                 matrices});
}

// See BulkTarget.
bool describe_output(const GemmProblem& problem, int width, CUtensorMap& map) {
  const Output& out = problem.out;
  const int bytes = size_of(out.c.dtype);
  const Dimension cols{out.cols, bytes, bulk_chunk(width, bytes)};
  const std::int64_t row_bytes = out.c.row_stride * bytes;
  if (!problem.groups.exist()) {
    return encode(map, out.c.data,
                  {cols, {out.rows, row_bytes, kFragmentRows}, matrices_of(out.batch, problem.products)});
  }
  return encode(map, moved_by(out.c.data, -kFragmentRows * row_bytes),
                {cols, {kFragmentRows, row_bytes, kFragmentRows}, {out.rows + 1, row_bytes}});
}

Prefetch prefetch_for(const GemmProblem& problem, std::int64_t part_slabs) {
  // A thin product gets what DRAM delivers in the gap between two kernels. In others DRAM soon catches up,
  // and more only delays the first stages.
  const std::int64_t bytes = std::min(problem.out.rows, problem.out.cols) <= 128 ? 4608 << 10 : 1536 << 10;
  const bool of_a = problem.groups.exist() ? problem.groups.of_cols : problem.out.rows > problem.out.cols;
  const std::int64_t rows = of_a ? problem.out.rows : problem.out.cols;
  const std::int64_t slabs =
      std::min(std::clamp<std::int64_t>(bytes / kSlabLineBytes / rows, 2, 16), part_slabs);
  const Operand& operand = of_a ? problem.a : problem.b;
  const int element = size_of(operand.dtype);
  const bool k_major = layout_of(problem, operand) == Layout::k_major;
  return {static_cast<const std::byte*>(operand.data),
          (k_major ? operand.row_stride : operand.k_stride) * element,
          Divisor(k_major ? slabs : arith::ceil_div<std::int64_t>(rows * element, kSlabLineBytes)),
          static_cast<int>(rows),
          problem.products > 1 ? 0 : static_cast<int>(slabs),
          of_a,
          k_major};
}

// The next kernel prefetches as it starts. That should not hold up this one's first stages, and is most use
// near its last. Blocks drift apart over a long K, so there the last quarter counts as near.
unsigned fill_for_next_grid(const GemmPlan& plan, std::int64_t part_slabs) {
  const std::int64_t stage_slabs = kHopperTiles[plan.tile].slabs;
  // With all loads on their way at once, the next kernel needs the time to set up.
  if (plan.parts == 1 && part_slabs <= plan.stages * stage_slabs) return 1;
  const auto fills = static_cast<int>(part_slabs / stage_slabs);
  return std::max(fills - std::max(plan.stages, fills / 4), plan.stages) + 1;
}

// If all who read the larger operand's rows do so at about one time, L2 is better spent on the other operand.
bool streams(const GemmProblem& problem, const GemmPlan& plan, const Operand& larger) {
  if (problem.products == 1 && has_one_band(problem.out.rows, problem.out.cols, plan)) return true;
  const std::int64_t rows = &larger == &problem.a ? problem.out.cols : problem.out.rows;
  return (problem.groups.exist() ? rows / problem.products : rows * larger.repeat) <= 1024;
}

}  // namespace

bool is_plain_layer(const GemmProblem& problem, const Sm90Params& params) {
  const auto is_plain = [&](const Operand& operand) {
    return operand.dtype == (problem.block_scales ? DType::e4m3 : DType::bf16) &&
           layout_of(problem, operand) == Layout::k_major;
  };
  const Output& out = problem.out;
  return is_plain(problem.a) && is_plain(problem.b) && problem.runs.count == 1 && !params.waits_early &&
         params.bulk_stores && !params.turned_stores && out.c.dtype == DType::bf16 &&
         out.epilogue.alpha == 1 && !out.epilogue.has_bias;
}

cudaError_t make_sm90_params(const GemmProblem& problem, const GemmPlan& plan, void* spill,
                             Sm90Params& params) {
  const HopperTile& tile = kHopperTiles[plan.tile];
  const auto narrow = [](int value) { return static_cast<std::uint8_t>(value); };
  // Ranks run down the cluster first.
  const int column_ranks = (1 << plan.cluster_down) - 1;
  const int row_ranks = ((1 << plan.cluster_size()) - 1) / column_ranks;
  const auto part_slabs = arith::ceil_div<std::int64_t>(plan.part_depth(problem.runs), tile.slab_depth());
  params.schedule = {problem, plan};
  params.prefetch = prefetch_for(problem, part_slabs);
  params.tiles[0] = {
      .rows = plan.rows, .sharers = narrow(plan.cluster_across), .sharer_ranks = narrow(row_ranks)};
  params.tiles[1] = {
      .rows = plan.width, .sharers = narrow(plan.cluster_down), .sharer_ranks = narrow(column_ranks)};
  const bool a_is_larger = params.prefetch.of_a;
  params.tiles[a_is_larger ? 0 : 1].evict_first = streams(problem, plan, a_is_larger ? problem.a : problem.b);
  params.cluster_down = plan.cluster_down;
  params.cluster_across = plan.cluster_across;
  params.cluster_down_log2 = std::countr_zero(params.cluster_down);
  params.cluster_size_log2 = std::countr_zero(narrow(plan.cluster_size()));
  params.stages = plan.stages;
  params.fill_for_next_grid = fill_for_next_grid(plan, part_slabs);
  params.staging_bytes = plan.staging_bytes;
  params.round_bytes = static_cast<int>(std::bit_floor<unsigned>(plan.staging_bytes));
  params.staged_levels = plan.staged_levels;
  params.spilled_levels = plan.spilled_levels;
  params.inputs[0] = problem.a.dtype;
  params.inputs[1] = problem.b.dtype;
  params.turned_stores = takes_turned_stores(problem);
  params.bulk_stores = tile_takes_bulk_stores(plan, size_of(problem.out.c.dtype)) &&
                       (params.turned_stores || takes_bulk_stores(problem));
  params.piece_stores = takes_piece_stores(problem);
  params.block_scales = problem.block_scales;
  params.scales_after_tree = problem.scales_after_tree();
  const bool parts_may_be_empty = plan.parts > 1 && problem.runs.leaf_levels > 0;
  params.waits_early = problem.groups.exist() || problem.out.batch.pointers != nullptr || parts_may_be_empty;
  params.out = problem.out;
  params.moduli = problem.moduli;
  params.spill = spill;
  params.groups = problem.groups;
  params.scales[0] = {problem.a.scales, repeat_of(problem, problem.a)};
  params.scales[1] = {problem.b.scales, repeat_of(problem, problem.b)};
  const bool encoded = describe_operand(problem, false, tile, params.tiles[0], params.maps[0]) &&
                       describe_operand(problem, true, tile, params.tiles[1], params.maps[1]) &&
                       (!params.bulk_stores ||
                        describe_output(params.turned_stores ? problem.swapped() : problem,
                                        params.turned_stores ? kFragmentRows : plan.width, params.c_map));
  return encoded ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace repro::cuda
