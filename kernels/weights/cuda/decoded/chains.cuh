// A warpgroup's way through the stages, whichever instruction multiplies.
#pragma once

#include "kernels/weights/cuda/decoded/decoders.cuh"
#include "kernels/weights/cuda/decoded/stages.cuh"

namespace repro::cuda {

// What a thread reads of some steps of one strip.
template <class Decoder, int kSteps>
struct CodeBatch {
  static constexpr int kScaleSteps = kSteps < Decoder::kScaleSteps ? kSteps : Decoder::kScaleSteps;

  __device__ __forceinline__ void decode(int step, std::uint32_t* fragment) const {
    Decoder::decode(words + step * Decoder::kWords, scales[step / kScaleSteps], fragment);
  }

  std::uint32_t words[kSteps * Decoder::kWords];
  typename Decoder::Scales scales[kSteps / kScaleSteps];
};

// A warpgroup's side of the ring. Where the matrix has no strip for it, it reads whatever the stage holds.
template <class Shape>
class StripReader {
 public:
  __device__ __forceinline__ StripReader(const WeightsParams& params, Ring stages, const std::byte* shared,
                                         int warpgroup)
      : ring(stages),
        strip(warpgroup),
        place_(params.weights.layout),
        tiles_(shared + Shape::kTilesAt + strip * Shape::kTiles * params.weights.layout.tile_bytes) {}

  __device__ __forceinline__ void begin(const WeightsParams& params, const WeightsWork& work) {
    const int existing = min(strip, strips_of(params, work) - 1);
    of_rows_ = row_factors(params.weights, work.product, work.col / weights::kTileRows + existing);
  }

  // The steps lie in one tile.
  template <class Decoder, int kSteps>
  __device__ __forceinline__ void read(CodeBatch<Decoder, kSteps>& batch, int first_step) const {
    const std::byte* const tile = tile_of(first_step);
    const int first = first_step % kTileSteps;
#pragma unroll
    for (int i = 0; i < kSteps * Decoder::kWords; i += 4) {
      const uint4 piece = place_.piece(tile, (first * Decoder::kWords + i) / 4);
      batch.words[i] = piece.x, batch.words[i + 1] = piece.y, batch.words[i + 2] = piece.z,
      batch.words[i + 3] = piece.w;
    }
#pragma unroll
    for (int i = 0; i < kSteps; i += batch.kScaleSteps)
      batch.scales[i / batch.kScaleSteps] = Decoder::scales(place_, tile, first + i, of_rows_);
  }

  // The current step alone, with scales of its own.
  template <class Decoder>
  __device__ __forceinline__ void decode_step(std::uint32_t* fragment) const {
    const std::byte* const tile = tile_of(step);
    std::uint32_t words[Decoder::kWords];
#pragma unroll
    for (int i = 0; i < Decoder::kWords; ++i)
      words[i] = place_.word(tile, step % kTileSteps * Decoder::kWords + i);
    Decoder::decode(words, Decoder::scales(place_, tile, step % kTileSteps, of_rows_), fragment);
  }

  __device__ __forceinline__ void leave_stage() {
    ptx::arrive(ring.empty());
    ring.advance();
    step = 0;
  }

  Ring ring;
  int strip;     // in the block's tile
  int step = 0;  // within the current stage

 private:
  [[nodiscard]] __device__ __forceinline__ const std::byte* tile_of(int in_stage) const {
    return tiles_ + ring.offset() + in_stage / kTileSteps * place_.layout.tile_bytes;
  }

  TilePlace place_;
  const std::byte* tiles_;  // of the first stage
  double2 of_rows_ = {};
};

// `Cores` has `run_stages`, which takes the sums through whole stages, and `run_step`.
template <class Decoder, class Shape, class Cores>
__device__ __forceinline__ void run_chain(const Cores& cores, StripReader<Shape>& reader, int group_shift,
                                          float (&sums)[Shape::kSums], int steps) {
  const bool suits_stages = Decoder::kScaleSteps * weights::kStepDepth <= 1 << group_shift;
#pragma unroll 1
  while (steps > 0) {
    if (suits_stages && reader.step == 0 && steps >= Shape::kSteps) {
      cores.template run_stages<Decoder>(reader, sums, steps / Shape::kSteps);
      steps %= Shape::kSteps;
      continue;
    }
    // A run may start or end within a stage.
    reader.ring.wait_until_full();
    std::uint32_t fragment[4];
    reader.template decode_step<Decoder>(fragment);
    cores.template run_step<Decoder::kType>(reader, sums, fragment);
    --steps;
    if (++reader.step == Shape::kSteps) reader.leave_stage();
  }
}

// Computes and stores a warpgroup's share of each of the block's tiles.
template <class Decoder, class Shape, class Cores>
__device__ __forceinline__ void multiply_tiles(const WeightsParams& params, const Cores& cores,
                                               StripReader<Shape> reader) {
  WeightsWork work{};
  for (TileWalk walk; walk.next(params, work);) {
    reader.begin(params, work);
    float sums[Shape::kSums];
    LocalTree<Shape::kSums> tree;
#pragma unroll 1
    for (int run = 0; run < params.runs; ++run) {
#pragma unroll
      for (float& sum : sums) sum = 0;
      const std::uint32_t depth = params.schedule.first_k(run + 1) - params.schedule.first_k(run);
      run_chain<Decoder>(cores, reader, params.weights.layout.group_shift, sums,
                         static_cast<int>(depth / weights::kStepDepth));
      tree.add_run(sums, run, params.runs);
    }
    if (reader.step != 0) reader.leave_stage();
    const auto col =
        static_cast<int>(work.col + threadIdx.x / 32 % 4 * 16) + reader.strip * weights::kTileRows;
    store_sums<1, Shape::kWidth, Decoder::kType>(sums, tree, params, work,
                                                 {static_cast<int>(work.row), col, 0});
    __syncwarp();
  }
}

}  // namespace repro::cuda
