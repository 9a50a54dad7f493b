// Products of a few rows of a with too few strips to fill Hopper's SMs. One chain's length then sets the
// time, and a warpgroup that both decoded and multiplied would double it.
//
// A chain's whole state is its sums. So warpgroups take the stages in turn: each decodes its stage
// beforehand, gets the sums from the one before it, multiplies, and hands them on.
#include "kernels/ptx/wgmma_fragments.cuh"
#include "kernels/weights/cuda/decoded/chains.cuh"

namespace repro::cuda {
namespace {

using weights::kTileThreads;
constexpr int kMostRunners = 3;

template <class Decoder, class Shape>
class Runner {
 public:
  __device__ __forceinline__ Runner(const WeightsParams& params, const Ring& ring, std::byte* shared,
                                    int index)
      : params_(params),
        reader_(params, ring, shared, 0),
        lines_(ptx::matrix_descriptor(ptx::shared_address(shared), kSlabLineBytes, 0)),
        baton_(reinterpret_cast<float4*>(shared + params.stages * params.stage_bytes +
                                         WeightsPlan::kBarrierBytes) +
               threadIdx.x % kTileThreads),
        own_barrier_(1 + index),
        next_barrier_(index + 1 == params.plan.runners ? 1 : 2 + index),
        stage_(index) {
    reader_.ring.advance(index);
  }

  // The turns go on from tile to tile.
  __device__ __forceinline__ void run() {
    const auto stages = static_cast<int>(params_.weights.layout.tiles_in_strip / Shape::kTiles);
    const int runners = params_.plan.runners;
    if (stage_ == runners - 1) ptx::pass_by(next_barrier_, 2 * kTileThreads);
    WeightsWork work{};
    for (TileWalk walk; walk.next(params_, work); stage_ -= stages) {
      float sums[Shape::kSums];
#pragma unroll 1
      for (; stage_ < stages; stage_ += runners) take_turn(sums);
      if (stage_ != stages - 1 + runners) continue;
      LocalTree<Shape::kSums> spare;
      store_sums<1, Shape::kWidth, Decoder::kType>(
          sums, spare, params_, work,
          {static_cast<int>(work.row), static_cast<int>(work.col + threadIdx.x / 32 % 4 * 16), 0});
      __syncwarp();
    }
    if (stage_ == 0) ptx::meet_at(own_barrier_, 2 * kTileThreads);
  }

 private:
  __device__ __forceinline__ void take_turn(float (&sums)[Shape::kSums]) {
    std::uint32_t fragments[4 * Shape::kSteps];
    reader_.ring.wait_until_full();
#pragma unroll
    for (int first = 0; first < Shape::kSteps; first += kTileSteps) {
      CodeBatch<Decoder, kTileSteps> batch;
      reader_.read(batch, first);
#pragma unroll
      for (int step = 0; step < kTileSteps; ++step) batch.decode(step, fragments + 4 * (first + step));
    }
    ptx::pin_registers(fragments);
    // This returns at once. But the compiler cannot put off the decoding past its loop, and into the turn.
    reader_.ring.wait_until_full();

    ptx::meet_at(own_barrier_, 2 * kTileThreads);
#pragma unroll
    for (int i = 0; i < Shape::kSums; i += 4) {
      const float4 four = stage_ == 0 ? float4{} : baton_[i / 4 * kTileThreads];
      sums[i] = four.x, sums[i + 1] = four.y, sums[i + 2] = four.z, sums[i + 3] = four.w;
    }
    ptx::pin_registers(sums);
    ptx::wgmma_fence();
#pragma unroll
    for (int step = 0; step < Shape::kSteps; ++step) {
      ptx::ChainedWgmma<Shape::kWidth>::template add<Decoder::kType, true>(
          sums, fragments + 4 * step,
          lines_.advanced(reader_.ring.offset()).advanced(Shape::line_offset(step)));
    }
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    ptx::pin_registers(sums);
#pragma unroll
    for (int i = 0; i < Shape::kSums; i += 4)
      baton_[i / 4 * kTileThreads] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
    ptx::pass_by(next_barrier_, 2 * kTileThreads);

    if (ptx::elect_one()) ptx::arrive(reader_.ring.empty());
    reader_.ring.advance(params_.plan.runners);
  }

  const WeightsParams& params_;
  StripReader<Shape> reader_;
  ptx::MatrixDescriptor lines_;
  float4* baton_;
  int own_barrier_;
  int next_barrier_;
  int stage_;  // its next, counted from the start of the current tile
};

template <class Decoder, int kWidth>
__global__ void __launch_bounds__(kMostRunners* kTileThreads + 32, 1)
    weights_relay(const __grid_constant__ WeightsParams params) {
  using Shape = StageShape<kWidth>;
  extern __shared__ __align__(1024) std::byte shared[];
  const Ring ring(params, shared);
  const int warp = start_block(params, ring, params.plan.runners, kTileThreads / 32);
  if (warp < 4 * params.plan.runners) {
    Runner<Decoder, Shape>(params, ring, shared, warp / 4).run();
  } else if (ptx::elect_one()) {
    load_stages_in_bulk<Shape>(params, ring, ptx::shared_address(shared));
  }
}

template <class Decoder>
const void* relay_kernel(int width) {
  if constexpr (Decoder::kIsQuick) {
    if (width == 8) return reinterpret_cast<const void*>(weights_relay<Decoder, 8>);
    if (width == 16) return reinterpret_cast<const void*>(weights_relay<Decoder, 16>);
    return reinterpret_cast<const void*>(weights_relay<Decoder, 32>);
  } else {
    return nullptr;
  }
}

}  // namespace

cudaError_t prepare_weights_relay(int shared_bytes_per_block) {
  return for_each_decoder([=]<class Decoder>(Decoder) {
    if (!Decoder::kIsQuick) return cudaSuccess;
    return load_kernels({relay_kernel<Decoder>(8), relay_kernel<Decoder>(16), relay_kernel<Decoder>(32)},
                        shared_bytes_per_block);
  });
}

cudaError_t launch_weights_relay(const WeightsParams& params, const Queue& queue) {
  if (!params.has_a_map) return cudaErrorInvalidValue;
  return with_decoder(params, [&]<class Decoder>(Decoder) {
    return launch_kernel(relay_kernel<Decoder>(params.plan.width), &params,
                         {params.blocks, params.plan.runners * kTileThreads + 32, params.ring_bytes()},
                         queue);
  });
}

}  // namespace repro::cuda
