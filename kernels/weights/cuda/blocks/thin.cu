// Products with GGUF's blocks for a few rows of a. A block takes one strip at a time, and a stage has four of
// its parts. Teams of four warps take the stages in turn, and another warp adds their parts in order.
#include "kernels/weights/cuda/blocks/mma.cuh"
#include "kernels/weights/cuda/blocks/stages.cuh"

namespace repro::cuda {
namespace {

constexpr int kStageParts = WeightsPlan::kThinParts;
constexpr int kMostTeams = 4;
constexpr int kAdders = 2;
// The loaders of weights and of a, and the adders.
constexpr int kOtherWarps = 2 + kAdders;

// A stage has the parts' weights, then their sums, and then their rows of a.
template <class Weights, int kWidth>
class ThinProduct {
 public:
  __device__ __forceinline__ ThinProduct(const WeightsParams& params, std::byte* shared)
      : params_(params),
        shared_(shared),
        operands_(params, shared),
        sums_(params, shared, 1),
        rows_(params.plan.thin_rows(params.out.rows)) {}

  // An adder frees a whole stage.
  __device__ __forceinline__ void init_barriers(int which) const {
    which == 0 ? operands_.init_barriers(2 * kLoaderArrivals, 32) : sums_.init_barriers(kStageParts * 32, 1);
  }

  // The call's first kernel has waited for all else, and only writes the activations. So this need not wait.
  __device__ __forceinline__ void load_weights() {
    load_stages([&](StageLoads& loads, const WeightsWork& work, int first) {
      loads.copy_parts<Weights>(0, params_, work, 0, first, kStageParts);
    });
  }

  __device__ __forceinline__ void load_activations() {
    ptx::wait_for_earlier_grid();
    load_stages([&](StageLoads& loads, const WeightsWork& work, int first) {
      const int parts = min(kStageParts, params_.parts - first);
      const int bytes = min(kWidth, static_cast<int>(work.row_end - work.row)) * kRowBytes;
      if (bytes == params_.out.rows * kRowBytes)
        return loads.copy(kRowsAt, params_.activations_at(first, 0), parts * bytes, false);
#pragma unroll 1
      for (int part = 0; part < parts; ++part)
        loads.copy(kRowsAt + part * rows_ * kRowBytes, params_.activations_at(first + part, work.row), bytes,
                   false);
    });
  }

  __device__ __forceinline__ void multiply(int warp, int teams) {
    const int in_stage = warp % kStageParts;
    const int all_parts = arith::round_up(params_.parts, kStageParts);
    int tiles = 0;
    TileWalk walk;
    for (walk.advance(params_); walk.has_work; walk.advance(params_)) ++tiles;
    advance(warp / kStageParts);
#pragma unroll 1
    for (int part = warp;; part += teams * kStageParts) {
      for (; part >= all_parts; part -= all_parts) --tiles;
      if (tiles <= 0) return;
      std::byte* const stage = shared_ + operands_.offset();
      const ActivationPart* const rows =
          reinterpret_cast<const ActivationPart*>(stage + kRowsAt) + in_stage * rows_;
      // Another team had this stage before, and its loads may be later than our last.
      operands_.wait_until_empty();
      operands_.wait_until_full();
      if (part < params_.parts) {
        multiply_part<Weights, 1, kWidth / 8>(
            {{stage + in_stage * Weights::kBytes, blocks_left(params_, part)}},
            [&](int row) -> const ActivationPart& { return rows[min(row, rows_ - 1)]; },
            [&](int /*strip*/, int fragment, const float(&sums)[4]) {
              sums_at(in_stage, fragment) = {sums[0], sums[1], sums[2], sums[3]};
            });
      }
      ptx::arrive(sums_.full());
      advance(teams);
    }
  }

  // The adders take the tiles in turn, so that one finds and stores its tile while another adds.
  __device__ __forceinline__ void add_parts(int adder) {
    const int next_barrier = 1 + (adder + 1) % kAdders;
    if (adder == kAdders - 1) ptx::pass_by(next_barrier, 2 * 32);
    TileWalk walk;
    int turn = 0;
    for (walk.advance(params_); walk.has_work; walk.advance(params_), turn = (turn + 1) % kAdders) {
      const WeightsWork& work = walk.work;
      if (turn != adder) {
        for (int first = 0; first < params_.parts; first += kStageParts) advance(1);
        continue;
      }
      ptx::wait_for_earlier_grid();
      ptx::meet_at(1 + adder, 2 * 32);
      float sums[kWidth / 2];
      LocalTree<kWidth / 2> tree;
      int part = 0;
#pragma unroll 1
      for (int run = 0; run < params_.runs; ++run) {
#pragma unroll
        for (float& sum : sums) sum = 0;
#pragma unroll 1
        for (const int end = end_of_run(params_, run); part < end;) part = add_from_stage(sums, part, end);
        tree.add_run(sums, run, params_.runs);
      }
      ptx::pass_by(next_barrier, 2 * 32);
      store_sums<1, kWidth>(sums, tree, params_, work,
                            {static_cast<int>(work.row), static_cast<int>(work.col), 0});
      __syncwarp();
    }
    if (turn == adder) ptx::meet_at(1 + adder, 2 * 32);
  }

 private:
  static constexpr int kSumsAt = kStageParts * Weights::kBytes;
  static constexpr int kRowsAt = kSumsAt + kStageParts * weights::kTileRows * kWidth * 4;

  __device__ __forceinline__ void advance(int stages) {
    operands_.advance(stages);
    sums_.advance(stages);
  }

  [[nodiscard]] __device__ __forceinline__ float4& sums_at(int in_stage, int fragment) const {
    return reinterpret_cast<float4*>(shared_ + sums_.offset() +
                                     kSumsAt)[(in_stage * (kWidth / 8) + fragment) * 32 + threadIdx.x % 32];
  }

  __device__ __forceinline__ void load_stages(const auto& fill) {
    TileWalk walk;
    for (walk.advance(params_); walk.has_work; walk.advance(params_)) {
      const WeightsWork& work = walk.work;
#pragma unroll 1
      for (int first = 0; first < params_.parts; first += kStageParts) {
        StageLoads loads(operands_, shared_);
        fill(loads, work, first);
        loads.finish();
      }
    }
    await_own_copies();
  }

  // Adds the stage's parts from `first` on, but before `end`. Returns the next.
  __device__ __forceinline__ int add_from_stage(float (&sums)[kWidth / 2], int first, int end) {
    const int base = first / kStageParts * kStageParts;
    sums_.wait_until_full();
#pragma unroll
    for (int i = 0; i < kStageParts * kWidth / 8; ++i) {
      const int in_stage = i / (kWidth / 8);
      const float4 four = sums_at(in_stage, i % (kWidth / 8));
      float* const of_fragment = sums + i % (kWidth / 8) * 4;
      if (base + in_stage >= first && base + in_stage < end)
        of_fragment[0] += four.x, of_fragment[1] += four.y, of_fragment[2] += four.z,
            of_fragment[3] += four.w;
    }
    if (end < min(base + kStageParts, params_.parts)) return end;
    ptx::arrive(operands_.empty());
    advance(1);
    return min(base + kStageParts, end);
  }

  const WeightsParams& params_;
  std::byte* shared_;
  Ring operands_;
  Ring sums_;
  int rows_;  // of a, that a stage has room for
};

template <class Weights, int kWidth>
__global__ void __launch_bounds__(32 * (kMostTeams * kStageParts + kOtherWarps), 1)
    thin_blocks(const __grid_constant__ WeightsParams params) {
  extern __shared__ __align__(1024) std::byte shared[];
  ThinProduct<Weights, kWidth> product(params, shared);
  const int warp = warp_of_block();
  ptx::let_next_grid_start();
  if (warp == 0) product.init_barriers(0);
  if (warp == 1) product.init_barriers(1);
  __syncthreads();
  if (warp == 0) return product.load_weights();
  if (warp == 1) return product.load_activations();
  if (warp < kOtherWarps) return product.add_parts(warp - 2);
  product.multiply(warp - kOtherWarps, static_cast<int>(blockDim.x / 32 - kOtherWarps) / kStageParts);
}

const void* thin_kernel(WeightFormat format, int width) {
  return with_part_weights(format, [width]<class Weights>(std::type_identity<Weights>) {
    return width == 8 ? reinterpret_cast<const void*>(thin_blocks<Weights, 8>)
                      : reinterpret_cast<const void*>(thin_blocks<Weights, 16>);
  });
}

}  // namespace

cudaError_t prepare_thin_blocks(int shared_bytes_per_block) {
  for (const WeightFormat format : weights::kGgufFormats) {
    const cudaError_t status =
        load_kernels({thin_kernel(format, 8), thin_kernel(format, 16)}, shared_bytes_per_block);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_thin_blocks(const WeightsParams& params, const Queue& queue) {
  const int teams = std::min(kMostTeams / params.plan.blocks_per_sm, params.stages);
  return launch_kernel(thin_kernel(params.weights.layout.format, params.plan.width), &params,
                       {params.blocks, 32 * (teams * kStageParts + kOtherWarps), params.ring_bytes()}, queue);
}

}  // namespace repro::cuda
