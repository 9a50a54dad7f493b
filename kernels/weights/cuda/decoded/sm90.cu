// Products with weights that are decoded into a's type, by wgmma. Each warp decodes its strip into
// registers, which are multiplied by a's rows in shared memory.
#include "kernels/ptx/wgmma_fragments.cuh"
#include "kernels/weights/cuda/decoded/chains.cuh"

namespace repro::cuda {
namespace {

template <class Shape>
class AsyncCores {
 public:
  __device__ __forceinline__ explicit AsyncCores(ptx::SharedAddress shared)
      : lines_(ptx::matrix_descriptor(shared, kSlabLineBytes, 0)) {}

  template <DType kType>
  __device__ __forceinline__ void run_step(const StripReader<Shape>& reader, float (&sums)[Shape::kSums],
                                           std::uint32_t (&fragment)[4]) const {
    ptx::pin_registers(sums);
    ptx::pin_registers(fragment);
    ptx::wgmma_fence();
    multiply<kType>(sums, fragment, reader.ring.offset(), reader.step);
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    ptx::pin_registers(sums);
  }

  // While one group of steps is multiplied, the next is decoded and the one after that is read.
  template <class Decoder>
  __device__ __forceinline__ void run_stages(StripReader<Shape>& reader, float (&sums)[Shape::kSums],
                                             int stages) const {
    CodeBatch<Decoder, kGroupSteps> batches[2];
    Fragments fragments[2];
    ptx::SharedAddress last_stage = 0;
    ptx::pin_registers(sums);
    reader.ring.wait_until_full();
    reader.read(batches[0], 0);
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage) {
      const int stage_offset = reader.ring.offset();
      const ptx::SharedAddress this_stage = reader.ring.empty();
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        if (group + 1 < kGroups) {
          reader.read(batches[1 - group % 2], (group + 1) * kGroupSteps, batches[group % 2]);
        } else {
          // The last stage is read again, which spares a branch.
          reader.ring.advance(stage + 1 < stages ? 1 : 0);
          reader.ring.wait_until_full();
          reader.read(batches[0], 0);
        }
        queue(sums, batches[group % 2], fragments[group % 2], stage_offset, group * kGroupSteps);
        ptx::wgmma_wait<1>();
        if (group == 0 && stage > 0) ptx::arrive(last_stage);
      }
      last_stage = this_stage;
    }
    ptx::wgmma_wait<0>();
    ptx::pin_registers(sums);
    reader.leave_stage();
  }

 private:
  static constexpr int kGroupSteps = 4;
  static constexpr int kGroups = Shape::kSteps / kGroupSteps;

  using Fragments = std::uint32_t[kGroupSteps * 4];

  template <DType kType>
  __device__ __forceinline__ void multiply(float* sums, const std::uint32_t* fragment, int stage_offset,
                                           int step) const {
    const ptx::MatrixDescriptor lines = lines_.advanced(stage_offset).advanced(Shape::line_offset(step));
    ptx::ChainedWgmma<Shape::kWidth>::template add<kType, true>(sums, fragment, lines);
  }

  template <class Decoder>
  __device__ __forceinline__ void queue(float* sums, const CodeBatch<Decoder, kGroupSteps>& batch,
                                        Fragments& fragments, int stage_offset, int first_step) const {
    decode_batches<1>(&batch, fragments);
    ptx::pin_registers(fragments);
    ptx::wgmma_fence();
#pragma unroll
    for (int step = 0; step < kGroupSteps; ++step)
      multiply<Decoder::kType>(sums, fragments + 4 * step, stage_offset, first_step + step);
    ptx::wgmma_commit();
  }

  ptx::MatrixDescriptor lines_;
};

// Two warpgroups with this many sums take the registers of a third, which loads. Otherwise one warp loads.
constexpr int kMostSums = 128;

template <class Decoder, class Shape>
__global__ void __launch_bounds__(Shape::kSums == kMostSums
                                      ? 3 * kWarpgroupThreads
                                      : (Decoder::kIsQuick ? 3 : 2) * kWarpgroupThreads + 32,
                                  1) decoded_weights_sm90(const __grid_constant__ WeightsParams params) {
  extern __shared__ __align__(1024) std::byte shared[];
  const Ring ring(params, shared);
  const ptx::SharedAddress start = ptx::shared_address(shared);
  const int warpgroups = params.plan.strips() / 4;
  const TileWalk walk = start_block(params, [&] { ring.init_barriers(1, warpgroups * kWarpgroupThreads); });
  const int warp = warp_of_block();
  if (warp >= 4 * warpgroups) {
    if constexpr (Shape::kSums == kMostSums) ptx::shrink_registers<40>();
    if (warp % 4 == 0 && ptx::elect_one()) load_stages_in_bulk<Shape>(params, walk, ring, start);
  } else {
    if constexpr (Shape::kSums == kMostSums) ptx::grow_registers<232>();
    multiply_tiles<Decoder>(params, walk, AsyncCores<Shape>(start),
                            StripReader<Shape>(params, ring, shared, warp));
  }
}

template <class Decoder>
const void* hopper_weights_kernel(int width) {
  if constexpr (Decoder::kIsQuick) {
    if (width == 32) return reinterpret_cast<const void*>(decoded_weights_sm90<Decoder, StageShape<32>>);
  }
  if (width == 64) return reinterpret_cast<const void*>(decoded_weights_sm90<Decoder, StageShape<64>>);
  if (width == 128) return reinterpret_cast<const void*>(decoded_weights_sm90<Decoder, StageShape<128>>);
  return reinterpret_cast<const void*>(decoded_weights_sm90<Decoder, StageShape<256>>);
}

}  // namespace

cudaError_t prepare_hopper_weights(int shared_bytes_per_block) {
  return for_each_decoder([=]<class Decoder>(Decoder) {
    const auto kernel = hopper_weights_kernel<Decoder>;
    return load_kernels({kernel(32), kernel(64), kernel(128), kernel(256)}, shared_bytes_per_block);
  });
}

cudaError_t launch_hopper_weights(const WeightsParams& params, const Queue& queue) {
  const WeightsPlan& plan = params.plan;
  if (!params.has_a_map) return cudaErrorInvalidValue;
  const int warpgroups = plan.strips() / 4;
  const int threads =
      warpgroups * kWarpgroupThreads + (plan.sums_per_thread() == kMostSums ? kWarpgroupThreads : 32);
  return with_decoder(params, [&]<class Decoder>(Decoder) {
    return launch_kernel(hopper_weights_kernel<Decoder>(plan.width), &params,
                         {params.blocks, threads, params.ring_bytes()}, queue);
  });
}

}  // namespace repro::cuda
