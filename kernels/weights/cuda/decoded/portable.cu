// Products with weights that are decoded into a's type, by mma.sync. A block's four warps take a strip each.
//
// It also serves Hopper where a few rows of a meet many strips, as several blocks fit in an SM.
#include "kernels/ptx/mma.cuh"
#include "kernels/weights/cuda/decoded/chains.cuh"

namespace repro::cuda {
namespace {

constexpr int kPortableThreads = kWarpgroupThreads + 32;

template <class Shape>
class SyncCores {
 public:
  __device__ __forceinline__ explicit SyncCores(ptx::SharedAddress shared) : shared_(shared) {}

  template <DType kType>
  __device__ __forceinline__ void run_step(const StripReader<Shape>& reader, float* sums,
                                           const std::uint32_t (&fragment)[4]) const {
    Lines lines;
    read_lines(lines, reader.ring.offset(), reader.step / 2 * 2);
    if (reader.step % 2 == 0) {
      multiply<kType>(sums, fragment, lines, 0);
    } else {
      multiply<kType>(sums, fragment, lines, 1);
    }
  }

  template <class Decoder>
  __device__ __forceinline__ void run_stages(StripReader<Shape>& reader, float* sums, int stages) const {
#pragma unroll 1
    for (; stages > 0; --stages) {
      reader.ring.wait_until_full();
      CodeBatch<Decoder, kTileSteps> batches[Shape::kTiles];
#pragma unroll
      for (int tile = 0; tile < Shape::kTiles; ++tile) reader.read(batches[tile], tile * kTileSteps);
      Lines lines;
#pragma unroll
      for (int step = 0; step < Shape::kSteps; ++step) {
        if (step % 2 == 0) read_lines(lines, reader.ring.offset(), step);
        std::uint32_t fragment[4];
        batches[step / kTileSteps].decode(step % kTileSteps, fragment);
        multiply<Decoder::kType>(sums, fragment, lines, step % 2);
      }
      reader.leave_stage();
    }
  }

 private:
  // Two steps of each 8 rows of a.
  using Lines = std::uint32_t[Shape::kWidth / 8][4];

  __device__ __forceinline__ void read_lines(Lines& lines, int stage_offset, int step) const {
    const unsigned lane = threadIdx.x % 32;
    const unsigned piece = (step % kSlabSteps * 2 + lane / 8) ^ lane % 8;
    const ptx::SharedAddress first = shared_ + lane % 8 * kSlabLineBytes + piece * 16 + stage_offset +
                                     step / kSlabSteps * Shape::kSlabBytes;
#pragma unroll
    for (int i = 0; i < Shape::kWidth / 8; ++i)
      ptx::load_matrices(lines[i], first + 8 * i * kSlabLineBytes, false);
  }

  template <DType kType>
  __device__ __forceinline__ static void multiply(float* sums, const std::uint32_t (&fragment)[4],
                                                  const Lines& lines, int second) {
#pragma unroll
    for (int i = 0; i < Shape::kWidth / 8; ++i)
      ptx::mma<kType>(sums + 4 * i, fragment, lines[i][2 * second], lines[i][2 * second + 1]);
  }

  ptx::SharedAddress shared_;
};

template <class Decoder, int kWidth>
__global__ void __launch_bounds__(kPortableThreads, kWidth <= 16 ? 4 : 2)
    decoded_weights_portable(const __grid_constant__ WeightsParams params) {
  using Shape = StageShape<kWidth>;
  extern __shared__ __align__(1024) std::byte shared[];
  const Ring ring(params, shared);
  const ptx::SharedAddress start = ptx::shared_address(shared);
  // Without TMA each lane of the loader arrives twice: for what it stored, and for its copies.
  const int writers = ptx::kHasTma && params.has_a_map ? 1 : 64;
  const TileWalk walk = start_block(params, [&] { ring.init_barriers(writers, kWarpgroupThreads); });
  const int warp = warp_of_block();
  if (warp < 4) {
    multiply_tiles<Decoder>(params, walk, SyncCores<Shape>(start),
                            StripReader<Shape>(params, ring, shared, warp));
  } else if (!ptx::kHasTma || !params.has_a_map) {
    load_stages_in_pieces<Shape>(params, walk, ring, start);
  } else if constexpr (ptx::kHasTma) {
    if (ptx::elect_one()) load_stages_in_bulk<Shape>(params, walk, ring, start);
  }
}

template <class Decoder>
const void* portable_weights_kernel(int width) {
  if (width == 64) return reinterpret_cast<const void*>(decoded_weights_portable<Decoder, 64>);
  if constexpr (Decoder::kIsQuick) {
    if (width == 8) return reinterpret_cast<const void*>(decoded_weights_portable<Decoder, 8>);
  }
  return reinterpret_cast<const void*>(decoded_weights_portable<Decoder, 16>);
}

}  // namespace

cudaError_t prepare_portable_weights(int shared_bytes_per_block) {
  return for_each_decoder([=]<class Decoder>(Decoder) {
    return load_kernels({portable_weights_kernel<Decoder>(8), portable_weights_kernel<Decoder>(16),
                         portable_weights_kernel<Decoder>(64)},
                        shared_bytes_per_block);
  });
}

cudaError_t launch_portable_weights(const WeightsParams& params, const Queue& queue) {
  return with_decoder(params, [&]<class Decoder>(Decoder) {
    return launch_kernel(portable_weights_kernel<Decoder>(params.plan.width), &params,
                         {params.blocks, kPortableThreads, params.ring_bytes()}, queue);
  });
}

}  // namespace repro::cuda
