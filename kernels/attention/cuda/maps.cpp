#include "kernels/attention/cuda/maps.hpp"

#include <array>
#include <numeric>

#include "kernels/cuda/driver.hpp"

namespace repro::cuda {
namespace {

// The sizes are in the order of the coordinates.
HeadsMap map_heads(const StridedHeads<const void>& view, const std::array<int, 4>& shape, int tokens,
                   int heads) {
  HeadsMap made{};
  if (size_of(view.dtype) != 2) return made;
  const std::array<std::int64_t, 3> strides{view.head_stride, view.token_stride, view.batch_stride};
  std::array<cuuint64_t, 4> sizes{static_cast<cuuint64_t>(shape[0])};
  std::array<cuuint64_t, 3> stride_bytes{};
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t bytes = shape[axis + 1] == 1 ? kPieceBytes : 2 * strides[axis];
    if (!is_aligned_stride(bytes)) return made;
    sizes[axis + 1] = shape[axis + 1];
    stride_bytes[axis] = bytes;
  }
  const std::array<cuuint32_t, 4> box{64, static_cast<cuuint32_t>(heads), static_cast<cuuint32_t>(tokens), 1};
  const std::array<cuuint32_t, 4> element_strides{1, 1, 1, 1};
  const CUresult status = driver().encode_tensor_map(
      &made.map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, const_cast<void*>(view.data), sizes.data(),
      stride_bytes.data(), box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status == CUDA_SUCCESS) made.tokens = tokens;
  return made;
}

}  // namespace

HeadsMap map_keys(const AttentionProblem& problem, const StridedHeads<const void>& view, int width,
                  int most_tokens) {
  const int tokens = problem.is_paged() ? std::gcd(problem.key_tokens, most_tokens) : most_tokens;
  if (tokens < 8) return {};
  return map_heads(view, {width, problem.key_heads, problem.key_tokens, problem.key_batch}, tokens, 1);
}

HeadsMap map_queries(const AttentionProblem& problem, const StridedHeads<const void>& view, int width,
                     int tokens, int heads) {
  return map_heads(view, {width, problem.heads, problem.query_tokens, problem.query_batch}, tokens, heads);
}

}  // namespace repro::cuda
