#include "kernels/weights/cuda/params.hpp"

#include <array>

#include "kernels/cuda/driver.hpp"

namespace repro::cuda {
namespace {

// One copy brings all the slabs of a stage.
bool map_activations(CUtensorMap& map, const GemmProblem& gemm, int width) {
  constexpr cuuint32_t kSlabDepth = kSlabLineBytes / 2;
  const std::array<cuuint64_t, 4> sizes{kSlabDepth, static_cast<cuuint64_t>(gemm.out.rows),
                                        static_cast<cuuint64_t>(gemm.k / kSlabDepth), 1};
  const std::array<cuuint64_t, 3> stride_bytes{static_cast<cuuint64_t>(2 * gemm.a.row_stride), kSlabLineBytes,
                                               kPieceBytes};
  const std::array<cuuint32_t, 4> box{kSlabDepth, static_cast<cuuint32_t>(width),
                                      WeightsPlan::stage_tiles(width) * weights::kTileDepth / kSlabDepth, 1};
  const std::array<cuuint32_t, 4> element_strides{1, 1, 1, 1};
  return driver().encode_tensor_map(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, const_cast<void*>(gemm.a.data),
                                    sizes.data(), stride_bytes.data(), box.data(), element_strides.data(),
                                    CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                    CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

}  // namespace

WeightsParams::WeightsParams(const weights::ProductProblem& problem, const WeightsPlan& chosen, int sms,
                             int shared_bytes_per_sm, bool has_tma)
    : weights(problem.weights),
      a(problem.gemm.a),
      out(problem.gemm.out),
      groups(problem.gemm.groups),
      schedule(problem.gemm, {.rows = chosen.width, .width = chosen.rows}),
      runs(static_cast<int>(problem.gemm.runs.count)),
      plan(chosen),
      stage_bytes(chosen.stage_bytes(problem.weights.layout)),
      has_aligned_a(has_aligned_rows(a)),
      parts(static_cast<int>(arith::ceil_div<std::int64_t>(problem.gemm.k, weights::kPartDepth))) {
  // Each group may end within a tile.
  const std::int64_t down =
      std::min(out.rows, arith::ceil_div<std::int64_t>(out.rows, plan.width) + problem.gemm.products - 1);
  const std::int64_t tiles = down * arith::ceil_div<std::int64_t>(out.cols, plan.rows);
  blocks = static_cast<int>(std::min<std::int64_t>(tiles, std::int64_t{sms} * plan.blocks_per_sm));
  stages = plan.stages(weights.layout, shared_bytes_per_sm);
  has_a_map =
      has_tma && plan.decodes() && suits_tma(problem) && map_activations(a_map, problem.gemm, plan.width);
  const auto c = reinterpret_cast<std::uintptr_t>(out.c.data);
  stores_pairs = out.c.col_stride == 1 && out.c.row_stride % 2 == 0 && out.cols % 2 == 0 &&
                 c % (2 * static_cast<std::uintptr_t>(size_of(out.c.dtype))) == 0;
  reads_weights_once = out.rows <= plan.width;
}

}  // namespace repro::cuda
