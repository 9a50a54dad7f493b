// The weighted sum of each token's experts. A thread takes 16 bytes of a token's columns, or one column.
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/experts/cuda/launch.hpp"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kExpertThreads = 128;
constexpr int kSlotsInFlight = 8;  // that a thread loads before it adds any

template <DType kOutputs, int kCount>
__device__ __forceinline__ void add_slots(const ExpertsProblem& problem, std::int64_t token, std::int64_t col,
                                          std::int64_t first_slot, Elements<float, kCount>& sums) {
  using Stored = std::conditional_t<kOutputs == DType::f32, Elements<float, kCount>, Halves<kCount>>;
  std::int32_t rows[kSlotsInFlight];
#pragma unroll
  for (int i = 0; i < kSlotsInFlight; ++i) {
    rows[i] = first_slot + i < problem.slots ? problem.row_in_slot(token, first_slot + i) : -1;
  }
  Stored stored[kSlotsInFlight];
#pragma unroll
  for (int i = 0; i < kSlotsInFlight; ++i) {
    stored[i] = {};
    if (!problem.has_row(rows[i])) continue;
    stored[i] = *static_cast<const Stored*>(
        moved_by(problem.outputs.data, problem.outputs.index(rows[i], col) * size_of(kOutputs)));
  }
#pragma unroll
  for (int i = 0; i < kSlotsInFlight; ++i) {
    if (!problem.has_row(rows[i])) continue;
    const float weight = problem.weight_of_slot(token, first_slot + i);
    Elements<float, kCount> terms;
    if constexpr (kOutputs == DType::f32) {
      terms = stored[i];
    } else {
      terms = widen_halves<kOutputs, kCount>(stored[i]);
    }
    sums = Elements<float, kCount>::from([&](int j) { return std::fma(weight, terms.at[j], sums.at[j]); });
  }
}

template <DType kOutputs, int kCount>
__global__ void __launch_bounds__(kExpertThreads)
    combine_experts(const __grid_constant__ ExpertsProblem problem) {
  const std::int64_t runs = problem.width / kCount;
  ptx::follow_earlier_grid(false);
  for (std::int64_t run = std::int64_t{blockIdx.x} * kExpertThreads + threadIdx.x;
       run < problem.tokens * runs; run += std::int64_t{gridDim.x} * kExpertThreads) {
    const std::int64_t token = run / runs;
    const std::int64_t col = (run - token * runs) * kCount;
    Elements<float, kCount> sums{};
#pragma unroll 1
    for (std::int64_t slot = 0; slot < problem.slots; slot += kSlotsInFlight) {
      add_slots<kOutputs>(problem, token, col, slot, sums);
    }
    store_floats(problem.out.data, problem.out.dtype, problem.out.index(token, col), sums);
  }
}

template <DType kOutputs>
const void* experts_kernel(bool in_pieces) {
  return reinterpret_cast<const void*>(in_pieces ? combine_experts<kOutputs, kPieceBytes / size_of(kOutputs)>
                                                 : combine_experts<kOutputs, 1>);
}

const void* experts_kernel(DType outputs, bool in_pieces) {
  return outputs == DType::bf16  ? experts_kernel<DType::bf16>(in_pieces)
         : outputs == DType::f16 ? experts_kernel<DType::f16>(in_pieces)
                                 : experts_kernel<DType::f32>(in_pieces);
}

template <class Void>
bool has_aligned_rows(const StridedMatrix<Void>& matrix) {
  return has_aligned_starts(matrix.data, {}) &&
         has_aligned_lines(matrix.dtype, matrix.col_stride, matrix.row_stride);
}

}  // namespace

cudaError_t prepare_experts() {
  cudaError_t status = cudaSuccess;
  for (const DType outputs : {DType::bf16, DType::f16, DType::f32}) {
    if (status == cudaSuccess)
      status = load_kernels({experts_kernel(outputs, false), experts_kernel(outputs, true)});
  }
  return status;
}

cudaError_t launch_experts(const ExpertsProblem& problem, const Queue& queue) {
  const int piece = kPieceBytes / size_of(problem.outputs.dtype);
  const bool in_pieces =
      problem.width % piece == 0 && has_aligned_rows(problem.outputs) && has_aligned_rows(problem.out);
  return launch_kernel(
      experts_kernel(problem.outputs.dtype, in_pieces), &problem,
      striding_over(problem.tokens * problem.width / (in_pieces ? piece : 1), kExpertThreads), queue);
}

}  // namespace repro::cuda
