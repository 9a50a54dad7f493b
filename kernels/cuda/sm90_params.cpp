#include "kernels/cuda/sm90_params.hpp"

#include <array>
#include <atomic>
#include <climits>

namespace repro::cuda {
namespace {

// Looked up at run time, so that programs start on a machine with no driver.
std::atomic<decltype(&cuTensorMapEncodeTiled)> encode_tiled = nullptr;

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
  return encode_tiled.load()(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, const_cast<void*>(tensor.data), sizes.data(),
                             stride_bytes.data(), box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                             swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

// Boxes read zeros past the matrix's edges, and zeros change no block's result.
bool describe_operand(const Operand& operand, std::int64_t rows, std::int64_t k, int slabs, OperandTile& tile,
                      TmaOperand& maps) {
  if (layout_of(operand) == Layout::mn_major) {
    tile.chunk = chunk_of(tile.rows);
    return encode(maps.flat, {operand.data, {rows, k, 1}, {operand.k_stride, 8}, {tile.chunk, slabs * kSlabDepth, 1}});
  }
  // The `slabs` map cannot end within a slab, so a stage that holds such an end comes slab by slab.
  const std::int64_t whole_slabs = k / kSlabDepth;
  if (slabs > 1) tile.slab_limit = k % kSlabDepth == 0 ? INT_MAX : static_cast<int>(whole_slabs) - slabs + 1;
  return (tile.slab_limit <= 0 || encode(maps.slabs, {operand.data,
                                                      {kSlabDepth, rows, whole_slabs},
                                                      {operand.row_stride, kSlabDepth},
                                                      {kSlabDepth, tile.rows, slabs}})) &&
         (tile.slab_limit == INT_MAX ||
          encode(maps.flat, {operand.data, {k, rows, 1}, {operand.row_stride, 8}, {kSlabDepth, tile.rows, 1}}));
}

}  // namespace

cudaError_t find_tensor_map_encoder() {
  void* function = nullptr;
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
  if (status != cudaSuccess) return status;
  if (function == nullptr) return cudaErrorSymbolNotFound;
  encode_tiled = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  return cudaSuccess;
}

cudaError_t make_sm90_params(const KernelArguments& arguments, const GemmPlan& plan, Sm90Params& params) {
  const GemmProblem& problem = arguments.problem;
  const Output& out = problem.out;
  const int slabs = kWgmmaTiles[plan.tile].slabs;
  params.a = {plan.rows, 0, 0, out.rows > out.cols};
  params.b = {plan.width, 0, 0, out.rows <= out.cols};
  params.schedule = Schedule(problem, plan);
  params.out = out;
  params.part_stride = arguments.part_stride;
  params.spill = arguments.spill;
  params.input = problem.input;
  params.bulk_stores = takes_bulk_stores(out) && plan.rows % kFragmentRows == 0 && plan.width >= 64;
  params.plan = plan;
  const bool encoded =
      describe_operand(problem.a, out.rows, problem.k, slabs, params.a, params.a_maps) &&
      describe_operand(problem.b, out.cols, problem.k, slabs, params.b, params.b_maps) &&
      (!params.bulk_stores ||
       encode(params.c_map,
              {out.c.data, {out.cols, out.rows, 1}, {out.c.row_stride, 8}, {chunk_of(plan.width), kFragmentRows, 1}}));
  return encoded ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace repro::cuda
