// Packing and decoding weights, and quantising activations.
#include "kernels/indices.hpp"
#include "kernels/ptx/grid.cuh"
#include "kernels/weights/cuda/params.hpp"
#include "kernels/weights/decoding.hpp"
#include "kernels/weights/packing.hpp"

namespace repro::cuda {
namespace {

constexpr int kConversionThreads = 128;

__global__ void __launch_bounds__(kConversionThreads)
    pack_tiles(const __grid_constant__ weights::PackProblem problem) {
  const weights::Layout& layout = problem.layout;
  ptx::follow_earlier_grid(false);
  for (std::int64_t tile = blockIdx.x; tile < layout.count * layout.strips * layout.tiles_in_strip;
       tile += gridDim.x)
    weights::TilePacker(problem, tile, static_cast<int>(threadIdx.x), kConversionThreads).pack();
}

// A block takes a stretch of one row at a time.
__global__ void __launch_bounds__(kConversionThreads)
    decode_rows(const __grid_constant__ weights::DecodeProblem problem) {
  const weights::Layout& layout = problem.weights.layout;
  const auto stretches = arith::ceil_div<std::int64_t>(layout.cols, kConversionThreads);
  ptx::follow_earlier_grid(false);
  for (std::int64_t stretch = blockIdx.x; stretch < problem.rows * stretches; stretch += gridDim.x) {
    const std::int64_t place = stretch / stretches;
    const std::int64_t k = stretch % stretches * kConversionThreads + threadIdx.x;
    if (k >= layout.cols) continue;
    const std::int64_t row = problem.has_indices ? load_index(problem.indices, place) : place;
    double value = problem.zero_outside ? 0 : __uint_as_float(arith::kF32Nan);
    if (row >= 0 && row < layout.count * layout.rows)
      value = decoded(problem.weights, row / layout.rows, row % layout.rows, k);
    arith::store_bits(problem.out.data, problem.out.dtype, problem.out.index(place, k),
                      arith::round_to_bits(value, problem.out.dtype));
  }
}

// A lane has four neighbours in each half of a part, so eight lanes share a sub-block.
__device__ __forceinline__ void quantise_part(const float (&x)[2][4], bool is_one_block,
                                              ActivationPart& part) {
  const unsigned lane = threadIdx.x % 32;
  std::uint32_t greatest[2] = {};
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    for (const float value : x[half])
      greatest[half] = max(greatest[half], __float_as_uint(value) & ~arith::kF32Sign);
    for (int other = 1; other < 8; other *= 2)
      greatest[half] = max(greatest[half], __shfl_xor_sync(~0U, greatest[half], other));
  }
  if (is_one_block) greatest[0] = greatest[1] = __reduce_max_sync(~0U, max(greatest[0], greatest[1]));
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float unit = weights::activation_unit(greatest[half]);
    std::uint32_t codes = 0;
    int sum = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int code = weights::activation_code(x[half][i], unit);
      codes |= static_cast<std::uint32_t>(code & 255) << 8 * i;
      sum += code;
    }
    for (int other = 1; other < 8; other *= 2) sum += __shfl_xor_sync(~0U, sum, other);
    const unsigned sub = 4 * half + lane / 8;
    part.codes[sub / 2][lane % 4][sub % 2 * 2 + lane % 8 / 4] = codes;
    if (lane % 8 != 0) continue;
    if (!is_one_block) {
      part.tail[sub] = __float_as_uint(unit);
      continue;
    }
    reinterpret_cast<std::int16_t*>(part.tail)[sub] = static_cast<std::int16_t>(sum);
    if (half == 0) part.tail[4 + sub] = __float_as_uint(unit);
  }
}

// A warp takes a part of a row. Where K ends within it, the rest counts as zeros.
__global__ void __launch_bounds__(kConversionThreads)
    quantise_activations(const __grid_constant__ WeightsParams params) {
  constexpr int kWarps = kConversionThreads / 32;
  const Operand& a = params.a;
  const weights::Layout& layout = params.weights.layout;
  // The product reads its weights before it waits, so it may start only once they are sure to be written.
  ptx::follow_earlier_grid(false);
  for (std::int64_t index = std::int64_t{blockIdx.x} * kWarps + threadIdx.x / 32;
       index < params.out.rows * params.parts; index += std::int64_t{gridDim.x} * kWarps) {
    const std::int64_t row = index / params.parts;
    float x[2][4] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::int64_t k =
          (index - row * params.parts) * weights::kPartDepth + half * 128 + threadIdx.x % 32 * 4;
      const std::int64_t first = row * a.row_stride + k * a.k_stride;
      if (k >= layout.cols) continue;
      if (params.has_aligned_a && a.dtype == DType::f32) {
        const float4 four = static_cast<const float4*>(a.data)[first / 4];
        x[half][0] = four.x, x[half][1] = four.y, x[half][2] = four.z, x[half][3] = four.w;
        continue;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) x[half][i] = arith::load_element(a.data, a.dtype, first + i * a.k_stride);
    }
    quantise_part(x, layout.tile_depth == weights::kPartDepth, params.activations[index]);
  }
}

}  // namespace

cudaError_t prepare_weight_conversions() {
  return load_kernels({reinterpret_cast<const void*>(pack_tiles), reinterpret_cast<const void*>(decode_rows),
                       reinterpret_cast<const void*>(quantise_activations)});
}

cudaError_t launch_packing(const weights::PackProblem& problem, const Queue& queue) {
  const std::int64_t tiles = problem.layout.count * problem.layout.strips * problem.layout.tiles_in_strip;
  return launch_kernel(reinterpret_cast<const void*>(pack_tiles), &problem,
                       striding_over(tiles * kConversionThreads, kConversionThreads), queue);
}

cudaError_t launch_weight_decoding(const weights::DecodeProblem& problem, const Queue& queue) {
  const auto threads =
      problem.rows * arith::round_up<std::int64_t>(problem.weights.layout.cols, kConversionThreads);
  return launch_kernel(reinterpret_cast<const void*>(decode_rows), &problem,
                       striding_over(threads, kConversionThreads), queue);
}

cudaError_t launch_quantising(const WeightsParams& params, const Queue& queue) {
  return launch_kernel(reinterpret_cast<const void*>(quantise_activations), &params,
                       striding_over(params.out.rows * params.parts * 32, kConversionThreads), queue);
}

}  // namespace repro::cuda
