// A warp's way through the stages, whichever instruction multiplies.
#pragma once

#include "kernels/weights/cuda/decoded/decoders.cuh"
#include "kernels/weights/cuda/decoded/stages.cuh"

namespace repro::cuda {

// What a thread reads of some steps of one strip.
template <class Decoder, int kSteps>
struct CodeBatch {
  static constexpr int kScaleSteps = kSteps < Decoder::kScaleSteps ? kSteps : Decoder::kScaleSteps;

  // From step `first` of a tile on. `earlier` has the steps before those, whose scales may still hold.
  __device__ __forceinline__ void read(const TilePlace& place, const std::byte* tile, int first,
                                       double2 of_rows, const CodeBatch& earlier = {}) {
#pragma unroll
    for (int i = 0; i < kSteps * Decoder::kWords; i += 4) {
      const uint4 piece = place.piece(tile, (first * Decoder::kWords + i) / 4);
      words[i] = piece.x, words[i + 1] = piece.y, words[i + 2] = piece.z, words[i + 3] = piece.w;
    }
#pragma unroll
    for (int i = 0; i < kSteps; i += kScaleSteps) {
      scales[i / kScaleSteps] = first % Decoder::kScaleSteps != 0
                                    ? earlier.scales[0]
                                    : Decoder::scales(place, tile, first + i, of_rows);
    }
  }

  __device__ __forceinline__ void decode(int step, std::uint32_t* fragment) const {
    Decoder::decode(words + step * Decoder::kWords, scales[step / kScaleSteps], fragment);
  }

  std::uint32_t words[kSteps * Decoder::kWords];
  typename Decoder::Scales scales[kSteps / kScaleSteps];
};

// Every step of consecutive batches, by the shortcut if the whole warp can take it.
template <int kBatches, class Decoder, int kSteps>
__device__ __forceinline__ void decode_batches(const CodeBatch<Decoder, kSteps>* batches,
                                               std::uint32_t* fragments) {
  if constexpr (Decoder::kIsQuick) {
    std::uint32_t bars = 0;
#pragma unroll
    for (int i = 0; i < kBatches; ++i) {
#pragma unroll
      for (const auto& scales : batches[i].scales) bars |= Decoder::bars_shortcut(scales);
    }
    if (__all_sync(~0U, bars == 0)) {
#pragma unroll
      for (int step = 0; step < kBatches * kSteps; ++step) {
        const CodeBatch<Decoder, kSteps>& batch = batches[step / kSteps];
        Decoder::decode_by_shortcut(batch.words + step % kSteps,
                                    batch.scales[step % kSteps / batch.kScaleSteps], fragments + 4 * step);
      }
      return;
    }
  }
#pragma unroll
  for (int step = 0; step < kBatches * kSteps; ++step)
    batches[step / kSteps].decode(step % kSteps, fragments + 4 * step);
}

// A warp's side of the ring. Where the matrix has no strip for it, it reads whatever the stage holds.
template <class Shape>
class StripReader {
 public:
  __device__ __forceinline__ StripReader(const WeightsParams& params, Ring stages, const std::byte* shared,
                                         int its_strip)
      : ring(stages),
        strip(its_strip),
        place_(params.weights.layout),
        tiles_(shared + Shape::kTilesAt +
               (strip / weights::kBandStrips * Shape::kTiles * weights::kBandStrips +
                strip % weights::kBandStrips) *
                   params.weights.layout.tile_bytes) {}

  __device__ __forceinline__ void begin(const WeightsParams& params, const WeightsWork& work) {
    const int existing = min(strip, strips_of(params, work) - 1);
    of_rows_ = row_factors(params.weights, work.product, work.col / weights::kTileRows + existing);
  }

  // The steps lie in one tile.
  template <class Batch>
  __device__ __forceinline__ void read(Batch& batch, int first_step, const Batch& earlier = {}) const {
    batch.read(place_, tile_of(first_step), first_step % kTileSteps, of_rows_, earlier);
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
    return tiles_ + ring.offset() + in_stage / kTileSteps * weights::kBandStrips * place_.layout.tile_bytes;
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

// Computes and stores a warp's share of each of the block's tiles.
template <class Decoder, class Shape, class Cores>
__device__ __forceinline__ void multiply_tiles(const WeightsParams& params, TileWalk walk, const Cores& cores,
                                               StripReader<Shape> reader) {
  for (; walk.has_work; walk.advance(params)) {
    const WeightsWork& work = walk.work;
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
    const auto col = static_cast<int>(work.col) + reader.strip * weights::kTileRows;
    store_sums<1, Shape::kWidth, Decoder::kType>(sums, tree, params, work,
                                                 {static_cast<int>(work.row), col, 0});
    __syncwarp();
  }
}

}  // namespace repro::cuda
