// Products with GGUF's blocks for a few rows of a. A block takes one strip, whose parts its warps compute
// side by side. Then each output's thread adds them in order.
#include "kernels/ptx/tma.cuh"
#include "kernels/weights/cuda/blocks/part.cuh"
#include "kernels/weights/cuda/sums.cuh"

namespace repro::cuda {
namespace {

constexpr int kThinWarps = 8;
// The parts that wait in shared memory at once.
constexpr int kRoundParts = 32;

// Adds one output's parts as they come.
class PartAdder {
 public:
  __device__ __forceinline__ explicit PartAdder(const WeightsParams& params)
      : params_(params), end_(end_of_run(params, 0)) {}

  __device__ __forceinline__ void add(const float* parts, int stride, int first, int count,
                                      LocalTree<1>& tree) {
    for (int part = first; part < first + count;) {
      while (part == end_) {
        tree.add_run(sum_, run_, params_.runs);
        sum_[0] = 0;
        end_ = end_of_run(params_, ++run_);
      }
      const int end = min(end_, first + count);
#pragma unroll 8
      for (; part < end; ++part) sum_[0] = sum_[0] + parts[(part - first) * stride];
    }
  }

  __device__ __forceinline__ float total(LocalTree<1>& tree) {
    tree.add_run(sum_, run_, params_.runs);
    return sum_[0];
  }

 private:
  const WeightsParams& params_;
  float sum_[1] = {};
  int run_ = 0;
  int end_;
};

__device__ __forceinline__ void prefetch_part(const std::byte* start, int bytes) {
  for (int at = static_cast<int>(threadIdx.x % 32) * 128; at < bytes; at += 32 * 128)
    ptx::prefetch_line_to_l2(start + at);
}

template <class Weights, int kWidth>
__global__ void __launch_bounds__(32 * kThinWarps, 2)
    thin_blocks(const __grid_constant__ WeightsParams params) {
  constexpr int kOutputs = weights::kBlockRows * kWidth;
  __shared__ __align__(16) float parts[kRoundParts][kOutputs];
  const auto thread = static_cast<int>(threadIdx.x);
  const int lane = thread % 32;
  const PartSpans spans(params.weights.layout);
  ptx::let_next_grid_start();
  WeightsWork work{};
  for (TileWalk walk; walk.next(params, work);) {
    const std::byte* const strip = params.weights.tile(work.product, work.col / weights::kBlockRows);
    const auto activations = [&](int row, int part) -> const ActivationPart& {
      return params.activations[std::int64_t{min(work.row + row, work.row_end - 1)} * params.parts + part];
    };
    LocalTree<1> tree;
    PartAdder adder(params);
    for (int first = 0; first < params.parts; first += kRoundParts) {
      const int count = min(kRoundParts, params.parts - first);
#pragma unroll 1
      for (int part = first + thread / 32; part < first + count; part += kThinWarps) {
        const int next = part + kThinWarps;
        if (next < params.parts)
          prefetch_part(strip + std::int64_t{next} * spans.bytes,
                        spans.tiles_of(next) * params.weights.layout.tile_bytes);
        Weights held;
        held.load(strip + std::int64_t{part} * spans.bytes, spans.tiles_of(part));
        // The call's first kernel has waited for all else, and only writes the activations.
        ptx::wait_for_earlier_grid();
#pragma unroll
        for (int row = 0; row < kWidth; row += 8) {
          float sums[4];
          held.multiply({activations(row + lane / 4, part), activations(row + lane % 4 * 2, part),
                         activations(row + lane % 4 * 2 + 1, part)},
                        sums);
          reinterpret_cast<float4*>(parts[part - first])[4 * row + lane] = {sums[0], sums[1], sums[2],
                                                                            sums[3]};
        }
      }
      __syncthreads();
      if (thread < kOutputs) adder.add(&parts[0][thread], kOutputs, first, count, tree);
      __syncthreads();
    }
    const std::uint32_t row = work.row + thread / 128 * 8 + thread / 4 % 4 * 2 + thread % 2;
    const std::uint32_t col = work.col + thread % 128 / 16 * 2 + thread % 4 / 2;
    if (thread < kOutputs && row < work.row_end && col < work.col_end)
      params.out.at(work.product).finish(row, col, adder.total(tree));
  }
  // Later kernels count on that, even if no group has a row.
  ptx::wait_for_earlier_grid();
}

const void* thin_kernel(WeightFormat format, int width) {
  return with_part_weights(format, [width]<class Weights>(std::type_identity<Weights>) {
    return width == 8 ? reinterpret_cast<const void*>(thin_blocks<Weights, 8>)
                      : reinterpret_cast<const void*>(thin_blocks<Weights, 16>);
  });
}

}  // namespace

cudaError_t prepare_thin_blocks() {
  for (const WeightFormat format : weights::kGgufFormats) {
    const cudaError_t status = load_kernels({thin_kernel(format, 8), thin_kernel(format, 16)});
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_thin_blocks(const WeightsParams& params, const Queue& queue) {
  return launch_kernel(thin_kernel(params.weights.layout.format, params.plan.width), &params,
                       {params.blocks, 32 * kThinWarps}, queue);
}

}  // namespace repro::cuda
