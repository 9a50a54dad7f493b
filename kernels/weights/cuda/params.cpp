#include "kernels/weights/cuda/params.hpp"

#include <array>

#include "kernels/cuda/driver.hpp"

namespace repro::cuda {
namespace {

using Four = std::array<cuuint64_t, 4>;

// A box has `slabs` slabs, with a swizzled line for each row of the plan's tile.
bool map_slabs(CUtensorMap& map, const void* data, const Four& sizes, const Four& stride_bytes,
               const WeightsPlan& plan, int slabs) {
  const std::array<cuuint32_t, 4> box{kSlabLineBytes, static_cast<cuuint32_t>(plan.width),
                                      static_cast<cuuint32_t>(slabs), 1};
  const std::array<cuuint32_t, 4> element_strides{1, 1, 1, 1};
  return driver().encode_tensor_map(
             &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 4, const_cast<void*>(data), sizes.data(), &stride_bytes[1],
             box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

bool map_activations(WeightsParams& params, const weights::ProductProblem& problem) {
  const WeightsPlan& plan = params.plan;
  const auto rows = static_cast<cuuint64_t>(params.out.rows);
  if (plan.kernel == WeightsKernel::wide) {
    constexpr cuuint64_t kRowBytes = sizeof(ActivationPart);
    return map_slabs(params.a_map, params.activations,
                     {kRowBytes, rows, static_cast<cuuint64_t>(params.parts), 1},
                     {1, kRowBytes, rows * kRowBytes, kPieceBytes}, plan, 1);
  }
  constexpr int kSlabDepth = kSlabLineBytes / 2;
  return plan.decodes() && suits_tma(problem) &&
         map_slabs(params.a_map, params.a.data,
                   {kSlabLineBytes, rows, static_cast<cuuint64_t>(problem.gemm.k / kSlabDepth), 1},
                   {1, static_cast<cuuint64_t>(2 * params.a.row_stride), kSlabLineBytes, kPieceBytes}, plan,
                   plan.tiles_in_stage() * weights::kTileDepth / kSlabDepth);
}

}  // namespace

WeightsParams::WeightsParams(const weights::ProductProblem& problem, const WeightsPlan& chosen, int sms,
                             int shared_bytes_per_sm, bool has_tma, void* scratch)
    : weights(problem.weights),
      a(problem.gemm.a),
      out(problem.gemm.out),
      groups(problem.gemm.groups),
      schedule(problem.gemm, {.rows = chosen.width, .width = chosen.rows}),
      runs(static_cast<int>(problem.gemm.runs.count)),
      plan(chosen),
      stage_bytes(chosen.stage_bytes(problem)),
      has_aligned_a(has_aligned_rows(a)),
      activations(static_cast<ActivationPart*>(scratch)),
      parts(static_cast<int>(arith::ceil_div<std::int64_t>(problem.gemm.k, weights::kPartDepth))) {
  // Each group may end within a tile.
  const std::int64_t down =
      std::min(out.rows, arith::ceil_div<std::int64_t>(out.rows, plan.width) + problem.gemm.products - 1);
  const std::int64_t tiles = down * arith::ceil_div<std::int64_t>(out.cols, plan.rows);
  blocks = static_cast<int>(std::min<std::int64_t>(tiles, std::int64_t{sms} * plan.blocks_per_sm));
  stages = plan.stages(problem, shared_bytes_per_sm);
  has_a_map = has_tma && map_activations(*this, problem);
  const auto c = reinterpret_cast<std::uintptr_t>(out.c.data);
  stores_pairs = out.c.col_stride == 1 && out.c.row_stride % 2 == 0 && out.cols % 2 == 0 &&
                 c % (2 * static_cast<std::uintptr_t>(size_of(out.c.dtype))) == 0;
  reads_weights_once = out.rows <= plan.width;
}

}  // namespace repro::cuda
