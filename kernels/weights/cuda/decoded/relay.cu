// Products of a few rows of a with too few strips to fill Hopper's SMs. One chain's length then sets the
// time, and a warpgroup that both decoded and multiplied would double it.
//
// A chain's whole state is its sums. So warpgroups take turns: each decodes its steps beforehand, gets the
// sums from the one before it, multiplies, and hands them on.
//
// wgmma leaves its SM few cycles for decoding. So a tile may have only one or two strips, which spreads the
// decoding over more SMs. The four warps then hold successive steps of the same strips, and a turn has
// several passes. In each pass the sums are with some of the warps, and what the others compute is dropped.
#include "kernels/ptx/wgmma_fragments.cuh"
#include "kernels/weights/cuda/decoded/chains.cuh"

namespace repro::cuda {
namespace {

// The compiler cannot see through a shuffle, so it does not compute the address again when it is needed.
__device__ __forceinline__ ptx::SharedAddress kept_in_register(ptx::SharedAddress address) {
  return __shfl_sync(~0U, address, static_cast<int>(threadIdx.x % 32));
}

// A stage is a turn: the slabs of a, and then the strips' first tiles, their second and so on.
template <class Decoder, int kWidth, int kStrips>
class Relay {
 public:
  static constexpr int kRunners = WeightsPlan::runners(kStrips, kWidth);

  __device__ __forceinline__ Relay(const WeightsParams& params, const std::byte* shared)
      : ring(params, shared),
        params_(params),
        shared_(shared),
        tiles_(static_cast<int>(params.weights.layout.tiles_in_strip)) {}

  // By one thread.
  __device__ __forceinline__ void load(TileWalk walk) {
    const std::uint64_t a_policy = ptx::l2_policy(false);
    const std::uint64_t weights_policy = ptx::l2_policy(params_.reads_weights_once);
    // A whole band's tiles are contiguous.
    constexpr int kTilesInCopy = kStrips == weights::kBandStrips ? Turn::kTiles : 1;
    const int bytes = kTilesInCopy * kStrips * params_.weights.layout.tile_bytes;
    const int stride = kTilesInCopy * weights::kBandStrips * params_.weights.layout.tile_bytes;
    for (; walk.has_work; walk.advance(params_)) {
      const WeightsWork& work = walk.work;
      const std::byte* source = params_.weights.tile(work.product, work.col / weights::kTileRows);
#pragma unroll 1
      for (int first = 0; first < tiles_; first += Turn::kTiles) {
        const int copies = kTilesInCopy > 1 ? 1 : min(Turn::kTiles, tiles_ - first);
        const ptx::SharedAddress stage = ptx::shared_address(shared_) + ring.offset();
        ring.wait_until_empty();
        ptx::arrive_expecting(ring.full(), Turn::kTilesAt + copies * bytes);
        ptx::load_box(stage, params_.a_map,
                      {0, static_cast<int>(work.row), first * (kTileSteps / kSlabSteps)}, ring.full(),
                      a_policy);
#pragma unroll 1
        for (int copy = 0; copy < copies; ++copy, source += stride)
          ptx::load_bytes(stage + Turn::kTilesAt + copy * bytes, source, bytes, ring.full(), weights_policy);
        ring.advance();
      }
    }
  }

  // The turns go on from tile to tile.
  __device__ __forceinline__ void run(TileWalk walk, int warp) {
    const int runner = warp / 4;
    const int strip = warp & (kStrips - 1);
    const int own_pass = (warp & 3) / kStrips;
    const int next_barrier = (runner + 1) % kRunners + 1;
    const int turns = (tiles_ + Turn::kTiles - 1) / Turn::kTiles;
    const TilePlace place(params_.weights.layout);
    const Baton baton{kept_in_register(ptx::shared_address(shared_) + params_.stages * params_.stage_bytes +
                                       WeightsPlan::kBarrierBytes + 16 * (threadIdx.x % (32 * kStrips)))};
    if (runner == kRunners - 1) ptx::pass_by(next_barrier, 2 * kWarpgroupThreads);
    int turn = runner;
    ring.advance(runner);
    for (; walk.has_work; walk.advance(params_), turn -= turns) {
      const WeightsWork& work = walk.work;
      float sums[Turn::kSums] = {};
#pragma unroll 1
      for (; turn < turns; turn += kRunners) {
        std::uint32_t fragments[4 * kPassSteps];
        decode(fragments, place, own_pass * kPassTiles * kStrips + strip);
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass) {
          if (pass > 0 && turn * Turn::kTiles + pass * kPassTiles >= tiles_) break;
          pass == 0 ? ptx::meet_at(1 + runner, 2 * kWarpgroupThreads)
                    : ptx::meet_at(1 + kRunners, kWarpgroupThreads);
          if (pass == own_pass && (pass > 0 || turn > 0)) baton.take(sums);
          multiply(sums, fragments, pass);
          if (pass == own_pass) baton.give(sums);
        }
        ptx::pass_by(next_barrier, 2 * kWarpgroupThreads);
        ptx::arrive(ring.empty());
        ring.advance(kRunners);
      }
      if (turn != turns - 1 + kRunners || own_pass != (tiles_ / kPassTiles - 1) % kPasses) continue;
      LocalTree<Turn::kSums> spare;
      store_sums<1, kWidth, Decoder::kType>(
          sums, spare, params_, work,
          {static_cast<int>(work.row), static_cast<int>(work.col) + strip * weights::kTileRows, 0});
      __syncwarp();
    }
    if (turn == 0) ptx::meet_at(1 + runner, 2 * kWarpgroupThreads);
  }

  Ring ring;

 private:
  static constexpr int kPasses = weights::kBandStrips / kStrips;
  static constexpr int kPassTiles = WeightsPlan::pass_tiles(kStrips, kWidth);
  static constexpr int kPassSteps = kPassTiles * kTileSteps;

  using Turn = StageShape<kWidth, kPasses * kPassTiles>;

  // A thread's sums, on their way through shared memory.
  struct Baton {
    __device__ __forceinline__ void take(float (&sums)[Turn::kSums]) const {
#pragma unroll
      for (int i = 0; i < Turn::kSums; i += 4) {
        const float4 four = ptx::shared_at<float4>(address + 4 * i * kWarpgroupThreads);
        sums[i] = four.x, sums[i + 1] = four.y, sums[i + 2] = four.z, sums[i + 3] = four.w;
      }
    }
    __device__ __forceinline__ void give(const float (&sums)[Turn::kSums]) const {
#pragma unroll
      for (int i = 0; i < Turn::kSums; i += 4)
        ptx::shared_at<float4>(address + 4 * i * kWarpgroupThreads) = {sums[i], sums[i + 1], sums[i + 2],
                                                                       sums[i + 3]};
    }

    ptx::SharedAddress address;
  };

  __device__ __forceinline__ void decode(std::uint32_t (&fragments)[4 * kPassSteps], const TilePlace& place,
                                         int first_tile) const {
    ring.wait_until_full();
    CodeBatch<Decoder, kTileSteps> batches[kPassTiles];
#pragma unroll
    for (int tile = 0; tile < kPassTiles; ++tile) {
      batches[tile].read(
          place,
          shared_ + ring.offset() + Turn::kTilesAt + (first_tile + tile * kStrips) * place.layout.tile_bytes,
          0, {});
    }
    decode_batches<kPassTiles>(batches, fragments);
    ptx::pin_registers(fragments);
    // This returns at once. But the compiler cannot put off the decoding past its loop, and into the turn.
    ring.wait_until_full();
  }

  __device__ __forceinline__ void multiply(float (&sums)[Turn::kSums], const std::uint32_t* fragments,
                                           int pass) const {
    const ptx::MatrixDescriptor lines =
        ptx::matrix_descriptor(ptx::shared_address(shared_), kSlabLineBytes, 0).advanced(ring.offset());
    ptx::pin_registers(sums);
    ptx::wgmma_fence();
#pragma unroll
    for (int step = 0; step < kPassSteps; ++step)
      ptx::ChainedWgmma<kWidth>::template add<Decoder::kType, true>(
          sums, fragments + 4 * step, lines.advanced(Turn::line_offset(pass * kPassSteps + step)));
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    ptx::pin_registers(sums);
  }

  const WeightsParams& params_;
  const std::byte* shared_;
  int tiles_;  // in a strip
};

template <class Decoder, int kWidth, int kStrips>
__global__ void __launch_bounds__(WeightsPlan::runners(kStrips, kWidth) * kWarpgroupThreads + 32, 1)
    weights_relay(const __grid_constant__ WeightsParams params) {
  extern __shared__ __align__(1024) std::byte shared[];
  Relay<Decoder, kWidth, kStrips> relay(params, shared);
  const TileWalk walk = start_block(params, [&] { relay.ring.init_barriers(1, kWarpgroupThreads); });
  const int warp = warp_of_block();
  if (warp < 4 * relay.kRunners) {
    relay.run(walk, warp);
  } else if (ptx::elect_one()) {
    relay.load(walk);
  }
}

template <class Decoder>
const void* relay_kernel(int strips, int width) {
  if constexpr (Decoder::kIsQuick) {
    if (strips == 1) return reinterpret_cast<const void*>(weights_relay<Decoder, 8, 1>);
    if (strips == 2 && width == 8) return reinterpret_cast<const void*>(weights_relay<Decoder, 8, 2>);
    if (strips == 2) return reinterpret_cast<const void*>(weights_relay<Decoder, 16, 2>);
    if (width == 8) return reinterpret_cast<const void*>(weights_relay<Decoder, 8, 4>);
    if (width == 16) return reinterpret_cast<const void*>(weights_relay<Decoder, 16, 4>);
    return reinterpret_cast<const void*>(weights_relay<Decoder, 32, 4>);
  } else {
    return nullptr;
  }
}

}  // namespace

cudaError_t prepare_weights_relay(int shared_bytes_per_block) {
  return for_each_decoder([=]<class Decoder>(Decoder) {
    if (!Decoder::kIsQuick) return cudaSuccess;
    const auto kernel = relay_kernel<Decoder>;
    return load_kernels(
        {kernel(1, 8), kernel(2, 8), kernel(2, 16), kernel(4, 8), kernel(4, 16), kernel(4, 32)},
        shared_bytes_per_block);
  });
}

cudaError_t launch_weights_relay(const WeightsParams& params, const Queue& queue) {
  const int strips = params.plan.strips();
  if (!params.has_a_map) return cudaErrorInvalidValue;
  return with_decoder(params, [&]<class Decoder>(Decoder) {
    return launch_kernel(
        relay_kernel<Decoder>(strips, params.plan.width), &params,
        {params.blocks, WeightsPlan::runners(strips, params.plan.width) * kWarpgroupThreads + 32,
         params.ring_bytes()},
        queue);
  });
}

}  // namespace repro::cuda
