// Packing and decoding weights, and quantising activations.
#include "kernels/indices.hpp"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/warp.cuh"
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

// The unit is positive, and if subnormal may be well below its true value. The addition rounds, and is
// quicker than a conversion.
__device__ __forceinline__ std::uint32_t code_in_low_byte(float x, float unit) {
  return __float_as_uint(fminf(fmaxf(x / unit, -127), 127) + 0x1.8p23F);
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
  if (is_one_block) greatest[0] = greatest[1] = ptx::greatest_in_warp(max(greatest[0], greatest[1]));
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float unit = weights::activation_unit(greatest[half]);
    std::uint32_t words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = code_in_low_byte(x[half][i], unit);
    const std::uint32_t codes = unit > 0 ? __byte_perm(__byte_perm(words[0], words[1], 0x40),
                                                       __byte_perm(words[2], words[3], 0x40), 0x5410)
                                         : 0;
    part.codes[32 * half + lane] = codes;
    int sum = __dp4a(static_cast<int>(codes), 0x01010101, 0);
    for (int other = 1; other < 8 && is_one_block; other *= 2) sum += __shfl_xor_sync(~0U, sum, other);
    const unsigned sub = 4 * half + lane / 8;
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
  const auto part = static_cast<int>(blockIdx.x * kWarps + threadIdx.x / 32);
  // The product reads its weights before it waits, so it may start only once they are sure to be written.
  ptx::follow_earlier_grid(false);
  if (part >= params.parts) return;
#pragma unroll 1
  for (std::int64_t row = blockIdx.y; row < params.out.rows; row += gridDim.y) {
    float x[2][4] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int k = part * weights::kPartDepth + half * 128 + static_cast<int>(threadIdx.x % 32) * 4;
      const std::int64_t first = row * a.row_stride + k * a.k_stride;
      if (k >= layout.cols) continue;
      if (params.has_aligned_a && a.dtype == DType::f32) {
        const float4 four = static_cast<const float4*>(a.data)[first >> 2];
        x[half][0] = four.x, x[half][1] = four.y, x[half][2] = four.z, x[half][3] = four.w;
        continue;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) x[half][i] = arith::load_element(a.data, a.dtype, first + i * a.k_stride);
    }
    quantise_part(x, layout.tile_depth == weights::kPartDepth, *params.activations_at(part, row));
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
  constexpr std::int64_t kMostLayers = 65'535;
  return launch_kernel(reinterpret_cast<const void*>(quantise_activations), &params,
                       {.blocks = arith::ceil_div(params.parts, kConversionThreads / 32),
                        .threads = kConversionThreads,
                        .layers = static_cast<int>(std::min(params.out.rows, kMostLayers))},
                       queue);
}

}  // namespace repro::cuda
