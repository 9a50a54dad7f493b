#include "kernels/cuda/sm90_params.hpp"

#include <array>
#include <climits>

#include "kernels/cuda/driver.hpp"
#include "kernels/cuda/layout.hpp"

namespace repro::cuda {
namespace {

// In 16-bit elements, innermost first.
struct Tensor {
  const void* data;
  std::array<std::int64_t, 3> sizes;
  std::array<std::int64_t, 2> strides;
  std::array<int, 3> box;
};

bool encode(CUtensorMap& map, const Tensor& tensor) {
  std::array<cuuint64_t, 3> sizes{};
  std::array<cuuint32_t, 3> box{};
  for (int i = 0; i < 3; ++i) {
    sizes[i] = tensor.sizes[i];
    box[i] = tensor.box[i];
  }
  const std::array stride_bytes{static_cast<cuuint64_t>(2 * tensor.strides[0]),
                                static_cast<cuuint64_t>(2 * tensor.strides[1])};
  const std::array<cuuint32_t, 3> element_strides{1, 1, 1};
  const CUtensorMapSwizzle swizzle = box[0] == 64   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : box[0] == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                    : CU_TENSOR_MAP_SWIZZLE_32B;
  return driver().encode_tensor_map(
             &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, const_cast<void*>(tensor.data), sizes.data(),
             stride_bytes.data(), box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

// Completes a tile that has its rows.
bool describe_operand(const Operand& operand, std::int64_t rows, std::int64_t k, int slabs, OperandTile& tile,
                      OperandMaps& maps) {
  tile.last_start = std::max(static_cast<int>(rows) - tile.rows, 0);
  tile.loaded_rows = std::min(static_cast<int>(rows), tile.rows);
  tile.slab_limit = INT_MAX;
  if (layout_of(operand) == Layout::mn_major) {
    tile.chunk = chunk_of(tile.rows);
    tile.last_start = arith::round_up(tile.last_start, kPieceElements);  // A box starts on a piece.
    tile.loaded_rows = arith::round_up<int>(tile.loaded_rows, tile.chunk);
    const auto boxes_of = [&](int depth) {
      return Tensor{operand.data, {rows, k, 1}, {operand.k_stride, kPieceElements}, {tile.chunk, depth, 1}};
    };
    return encode(maps.stage, boxes_of(slabs * kSlabDepth)) &&
           (slabs == 1 || encode(maps.slab, boxes_of(kSlabDepth)));
  }
  const Tensor flat{
      operand.data, {k, rows, 1}, {operand.row_stride, kPieceElements}, {kSlabDepth, tile.loaded_rows, 1}};
  if (slabs == 1) return encode(maps.stage, flat);
  // With slabs as a third dimension one copy fills a stage, but the map cannot end within a slab.
  tile.slab_limit = static_cast<int>(k / kSlabDepth);
  const Tensor by_slabs{operand.data,
                        {kSlabDepth, rows, std::max(tile.slab_limit, 1)},
                        {operand.row_stride, kSlabDepth},
                        {kSlabDepth, tile.loaded_rows, slabs}};
  return encode(maps.stage, by_slabs) && encode(maps.slab, flat);
}

Prefetch prefetch_for(const GemmProblem& problem) {
  // What DRAM delivers in the gap between two kernels. More only delays the first stages.
  constexpr std::int64_t kBytes = 3 << 20;
  const std::int64_t rows = std::max(problem.out.rows, problem.out.cols);
  const std::int64_t slabs = std::clamp<std::int64_t>(kBytes / kSlabLineBytes / rows, 2, 16);
  const bool of_a = problem.out.rows > problem.out.cols;
  const Operand& operand = of_a ? problem.a : problem.b;
  const bool k_major = layout_of(operand) == Layout::k_major;
  return {operand.data,
          k_major ? operand.row_stride : operand.k_stride,
          static_cast<int>(rows),
          static_cast<int>(slabs * kSlabDepth),
          of_a,
          k_major};
}

}  // namespace

cudaError_t make_sm90_params(const KernelArguments& arguments, const GemmPlan& plan, Sm90Params& params) {
  const GemmProblem& problem = arguments.problem;
  const Output& out = problem.out;
  const int slabs = kWgmmaTiles[plan.tile].slabs;
  const auto narrow = [](int value) { return static_cast<std::uint8_t>(value); };
  // Ranks run down the cluster first.
  const int column_ranks = (1 << plan.cluster_down) - 1;
  const int row_ranks = ((1 << plan.cluster_size()) - 1) / column_ranks;
  params.schedule = {problem, plan};
  params.prefetch = prefetch_for(problem);
  params.tiles[0] = {
      .rows = plan.rows, .sharers = narrow(plan.cluster_across), .sharer_ranks = narrow(row_ranks)};
  params.tiles[1] = {
      .rows = plan.width, .sharers = narrow(plan.cluster_down), .sharer_ranks = narrow(column_ranks)};
  // If all who read the larger operand's rows do so at about one time, L2 is better spent on the other
  // operand.
  params.tiles[params.prefetch.of_a ? 0 : 1].evict_first = std::min(out.rows, out.cols) <= 1024;
  params.cluster_down = plan.cluster_down;
  params.cluster_across = plan.cluster_across;
  params.cluster_down_log2 = std::countr_zero(params.cluster_down);
  params.cluster_size_log2 = std::countr_zero(narrow(plan.cluster_size()));
  params.stages = plan.stages;
  params.staging_bytes = plan.staging_bytes;
  params.round_bytes = static_cast<int>(std::bit_floor<unsigned>(plan.staging_bytes));
  params.staged_levels = plan.staged_levels;
  params.spilled_levels = plan.spilled_levels;
  params.input = problem.input;
  params.bulk_stores = takes_bulk_stores(out) && tile_takes_bulk_stores(plan);
  params.out = out;
  params.part_stride = arguments.part_stride;
  params.spill = arguments.spill;
  const bool encoded =
      describe_operand(problem.a, out.rows, problem.k, slabs, params.tiles[0], params.maps[0]) &&
      describe_operand(problem.b, out.cols, problem.k, slabs, params.tiles[1], params.maps[1]) &&
      (!params.bulk_stores || encode(params.c_map, {out.c.data,
                                                    {out.cols, out.rows, 1},
                                                    {out.c.row_stride, kPieceElements},
                                                    {chunk_of(plan.width), kFragmentRows, 1}}));
  return encoded ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace repro::cuda
