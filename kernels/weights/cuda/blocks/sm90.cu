// Products with GGUF's blocks for many rows of a, by wgmma. Each warp takes one strip by all the tile's rows
// of a. While one warpgroup waits for its dot products, another scales its own.
#include "kernels/ptx/wgmma_fragments.cuh"
#include "kernels/weights/cuda/blocks/stages.cuh"

namespace repro::cuda {
namespace {

// A stage has three swizzled slabs with a line for each row of a, and then each strip's part. The first two
// slabs have the codes, and the third has the end of each row.
constexpr int kSlabs = WeightsPlan::kPartSlabs;
constexpr int kLastSlabStart = kRowBytes - kSlabLineBytes;

struct SwizzledTail {
  template <class Words>
  [[nodiscard]] __device__ __forceinline__ Words at(int byte) const {
    const int in_line = offsetof(ActivationPart, tail) - kLastSlabStart + byte;
    return *reinterpret_cast<const Words*>(eight_lines + row * kSlabLineBytes + ((in_line & ~15) ^ 16 * row) +
                                           in_line % 16);
  }

  const std::byte* eight_lines;
  int row;
};

template <class Weights, int kRowsOfA>
class WideProduct {
 public:
  static constexpr int kStrips = 1;
  static constexpr int kWidth = kRowsOfA;

  __device__ __forceinline__ WideProduct(const WeightsParams& params, int warp)
      : params_(params), warp_(warp) {}

  [[nodiscard]] __device__ __forceinline__ SumsPlace begin(const WeightsWork& work) {
    // Where the matrix has no strip for this warp, any will do.
    strip_ = params_.weights.tile(work.product,
                                  work.col / weights::kTileRows + min(warp_, strips_of(params_, work) - 1));
    return {static_cast<int>(work.row), static_cast<int>(work.col) + warp_ * weights::kTileRows, 0};
  }

  __device__ __forceinline__ void load(StageLoads& loads, const WeightsWork& work, int part) const {
    loads.copy(strip_at(), strip_ + std::int64_t{part} * Weights::kBytes, Weights::kBytes, false);
    if (warp_ < kSlabs) {
      loads.copy_box(warp_ * kSlabBytes, params_.a_map,
                     {min(warp_ * kSlabLineBytes, kLastSlabStart), static_cast<int>(work.row), part},
                     kSlabBytes);
    }
  }

  __device__ __forceinline__ void add_part(float (&sums)[kWidth / 2], const std::byte* stage,
                                           int /*part*/) const {
    const Weights strip(stage + strip_at(), kSubBlocks);
    const ptx::MatrixDescriptor lines = ptx::matrix_descriptor(ptx::shared_address(stage), kSlabLineBytes, 0);
    const auto tail_of = [&](int sum) {
      return SwizzledTail{stage + (kSlabs - 1) * kSlabBytes + sum / 4 * 8 * kSlabLineBytes,
                          static_cast<int>(threadIdx.x % 4) * 2 + sum % 2};
    };
    typename Weights::Partial partials[kWidth / 2] = {};
    typename Weights::Sub next[2] = {strip.sub_block(0), strip.sub_block(1)};
#pragma unroll
    for (int first = 0; first < kSubBlocks; first += 2) {
      const typename Weights::Sub subs[2] = {next[0], next[1]};
      float2 units[kWidth / 4];
#pragma unroll
      for (int product = 0; product < 2 * Weights::kPieces; ++product) {
        const int held = product / Weights::kPieces;
        const int piece = product % Weights::kPieces;
        std::uint32_t codes[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
          codes[i] = Weights::kPieces == 1 || i / 2 == piece ? subs[held].codes[i] : 0;
        int dots[kWidth / 2];
        ptx::pin_registers(codes);
        ptx::wgmma_fence();
        ptx::ByteWgmma<kWidth>::multiply(
            dots, codes,
            lines.advanced((first + held) / 4 * kSlabBytes + (first + held) % 4 * weights::kSubBlock));
        ptx::wgmma_commit();
        if (product == 0) {
#pragma unroll
          for (int i = 0; i < kWidth / 4; ++i)
            units[i] = tail_of(i / 2 * 4 + i % 2).template at<float2>(4 * first);
        }
        if (product == 2 * Weights::kPieces - 1 && first + 2 < kSubBlocks)
          next[0] = strip.sub_block(first + 2), next[1] = strip.sub_block(first + 3);
        ptx::wgmma_wait<0>();
        ptx::pin_registers(dots);
#pragma unroll
        for (int i = 0; i < kWidth / 2; ++i) {
          const float2 of_row = units[i / 4 * 2 + i % 2];
          partials[i] = Weights::fold(partials[i], dots[i], subs[held].factors[piece][i % 4 / 2],
                                      held == 0 ? of_row.x : of_row.y);
        }
        ptx::pin_registers(partials);
      }
    }
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) sums[i] += strip.finish(partials[i], i % 4 / 2, tail_of(i));
  }

 private:
  static constexpr int kSlabBytes = kWidth * kSlabLineBytes;

  [[nodiscard]] __device__ __forceinline__ int strip_at() const {
    return kSlabs * kSlabBytes + warp_ * Weights::kBytes;
  }

  const WeightsParams& params_;
  int warp_;
  const std::byte* strip_ = nullptr;
};

template <class Weights, int kWidth>
__global__ void __launch_bounds__((kWidth == 64 ? 2 : 4) * kWarpgroupThreads, 1)
    wide_blocks(const __grid_constant__ WeightsParams params) {
  extern __shared__ __align__(1024) std::byte shared[];
  if (threadIdx.x == 0) ptx::prefetch_tensor_map(params.a_map);
  multiply_tiles_by_parts<WideProduct<Weights, kWidth>>(params, shared);
}

const void* wide_kernel(WeightFormat format, int width) {
  return with_part_weights(format, [width]<class Weights>(std::type_identity<Weights>) {
    return width == 64 ? reinterpret_cast<const void*>(wide_blocks<Weights, 64>)
                       : reinterpret_cast<const void*>(wide_blocks<Weights, 32>);
  });
}

}  // namespace

cudaError_t prepare_wide_blocks(int shared_bytes_per_block) {
  for (const WeightFormat format : weights::kGgufFormats) {
    const cudaError_t status =
        load_kernels({wide_kernel(format, 32), wide_kernel(format, 64)}, shared_bytes_per_block);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_wide_blocks(const WeightsParams& params, const Queue& queue) {
  if (!params.has_a_map) return cudaErrorInvalidValue;
  return launch_kernel(wide_kernel(params.weights.layout.format, params.plan.width), &params,
                       {params.blocks, 32 * params.plan.strips(), params.ring_bytes()}, queue);
}

}  // namespace repro::cuda
