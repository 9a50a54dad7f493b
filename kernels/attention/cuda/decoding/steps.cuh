// The steps that a decoding block takes, and the slots through which their tiles pass.
#pragma once

#include "kernels/attention/cuda/decoding/items.cuh"
#include "kernels/attention/cuda/lines.cuh"

namespace repro::cuda::decoding {

inline constexpr int kHeads = 8;
inline constexpr int kWarps = 4;
inline constexpr int kMostSlots = 7;

struct DecodingParams : AttentionParams {
  int heads;
  int segments;  // that each row has room for among the partial results
  int slots;     // for tiles, which are by turns of keys and of values
  int slot_bytes;
  int items;  // in each split: a query and some heads each
  bool reads_once;
  // The blocks that run at once, for each group of heads. It is 0 if every sequence is to use every split.
  float shares;
  int likely_parts;       // if all sequences are equally long
  int early_keys;         // that a block prefetches
  bool folds_in_cluster;  // of the blocks that have one query's splits, which saves a kernel
};

struct StreamingParams : DecodingParams {
  HeadsMap keys;
  HeadsMap values;
  Divisor page_size;
};

template <int kStep>
struct DecodingShared {
  alignas(16) float greatest[kHeads][kWarps];
  // The padding spreads the rows over the banks.
  alignas(16) std::uint16_t weights[kHeads][kStep + 8];
  int keys[kMostSlots][kStep];
  std::uint64_t barriers[2 * kMostSlots];
};

// The steps of one segment in every `parts`, as ranks.
template <int kStep>
class StepWalk {
 public:
  __device__ __forceinline__ StepWalk(const DecodedQuery& decoded, const Run& run, int parts)
      : rank(step_start(decoded.sequence, run.first_rank, kStep)),
        first_place_(decoded.sequence.first_place),
        end_(run.first_rank < run.end_rank ? run.end_rank : INT_MIN) {
    // Later segments are longer, and so go to the blocks that start first.
    skip_segments(parts - 1 - decoded.split);
  }

  [[nodiscard]] __device__ __forceinline__ bool is_done() const { return rank >= end_; }
  [[nodiscard]] __device__ __forceinline__ int segment() const {
    return arith::segment_of(rank + first_place_);
  }

  // Returns whether it has left a segment.
  __device__ __forceinline__ bool advance(int parts) {
    rank += kStep;
    if (!arith::starts_segment(rank + first_place_)) return is_done();
    skip_segments(parts - 1);
    return true;
  }

  int rank;

 private:
  __device__ __forceinline__ void skip_segments(int count) {
    if (count > 0) rank = arith::segment_start(segment() + count) - first_place_;
  }

  int first_place_;
  int end_;
};

// Just short of a segment each, some parts would be twice as long as the rest.
REPRO_HOST_DEVICE int parts_for_shares(float shares, int splits) {
  const int wanted = arith::greater(static_cast<int>(rintf(shares)), 1);
  return 2 * wanted > splits ? splits : wanted;
}

// Splitting costs DRAM traffic and a second pass, so a sequence is cut only into as many parts as it has fair
// shares of the whole call's keys.
class FairShares {
 public:
  __device__ __forceinline__ explicit FairShares(const DecodingParams& params) : params_(params) {
    if (params.shares == 0) return;
    float keys = 0;
    for (int number = lane_index(); number < params.problem.sequences; number += 32) {
      const Sequence sequence = arith::find_sequence(params.problem, number);
      if (sequence.queries > params.plan.decoded_queries) continue;
      keys += static_cast<float>(keys_of(sequence)) * static_cast<float>(sequence.queries);
      longest_ = max(longest_, keys_of(sequence));
    }
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) keys += __shfl_xor_sync(kWholeWarp, keys, bit);
    longest_ = __reduce_max_sync(kWholeWarp, longest_);
    shares_per_key_ = __fdividef(params.shares, fmaxf(keys, 1));
  }

  [[nodiscard]] __device__ __forceinline__ int parts(const Sequence& sequence) const {
    return parts_for(keys_of(sequence));
  }
  [[nodiscard]] __device__ __forceinline__ int most_parts() const { return parts_for(longest_); }

 private:
  [[nodiscard]] __device__ __forceinline__ int keys_of(const Sequence& sequence) const {
    return params_.problem.window == 0 ? sequence.keys : min(sequence.keys, params_.problem.window);
  }

  [[nodiscard]] __device__ __forceinline__ int parts_for(int keys) const {
    return parts_for_shares(params_.shares == 0 ? static_cast<float>(params_.plan.splits)
                                                : static_cast<float>(keys) * shares_per_key_,
                            params_.plan.splits);
  }

  const DecodingParams& params_;
  float shares_per_key_ = 0;
  int longest_ = 0;
};

// The slots for tiles, which are by turns of keys and of values. Each thread keeps its own place among them.
template <int kStep>
class Slots {
 public:
  __device__ __forceinline__ Slots(const DecodingParams& params, char* start)
      : shared(*reinterpret_cast<DecodingShared<kStep>*>(start + params.slots * params.slot_bytes)),
        params_(params),
        start_(ptx::shared_address(start)) {}

  [[nodiscard]] __device__ __forceinline__ LineTile<kStep> tile() const {
    return {start_ + slot_ * params_.slot_bytes};
  }
  [[nodiscard]] __device__ __forceinline__ int* keys() const { return shared.keys[slot_]; }

  __device__ __forceinline__ void wait_until_empty() const {
    ptx::wait_on_any_gpu(barrier(kEmpty), lap_ ^ 1);
  }
  __device__ __forceinline__ void wait_until_full() const { ptx::wait_on_any_gpu(barrier(kFull), lap_); }

  // Every lane arrives for its own accesses: at a full slot once for its stores, and once for its copies.
  __device__ __forceinline__ void init_barriers() const {
#pragma unroll
    for (int number = 0; number < 2 * kMostSlots; ++number) {
      ptx::init_barrier(ptx::shared_address(shared.barriers + number),
                        (number % 2 == kFull ? 2 : 1) * 32 * kWarps);
    }
  }

  __device__ __forceinline__ void mark_full() {
    ptx::arrive_after_copies(barrier(kFull));
    leave(kFull);
  }
  __device__ __forceinline__ void mark_empty() { leave(kEmpty); }

  // A lane that `has_box` loads one at `line`. The warp's boxes have kStep / kWarps lines together.
  template <int kMostChunks>
  __device__ __forceinline__ void fill_by_tma(const HeadsMap& map, int chunks, bool has_box, int line,
                                              ptx::Coordinates at, std::uint64_t policy) {
    if (lane_index() == 0) {
      ptx::arrive_expecting(barrier(kFull), kStep / kWarps * chunks * kChunkBytes);
      ptx::arrive_for(barrier(kFull), 2 * 32 - 1);
    }
    __syncwarp();
#pragma unroll
    for (int chunk = 0; chunk < kMostChunks; ++chunk, at.x += kChunkBytes / 2) {
      if (!has_box || chunk >= chunks) continue;
      ptx::load_box(tile().start + line * kChunkBytes + chunk * LineTile<kStep>::kChunkStride, map.map, at,
                    barrier(kFull), policy);
    }
    advance();
  }

  DecodingShared<kStep>& shared;

 private:
  static constexpr int kFull = 0;
  static constexpr int kEmpty = 1;

  [[nodiscard]] __device__ __forceinline__ ptx::SharedAddress barrier(int kind) const {
    return ptx::shared_address(shared.barriers + 2 * slot_ + kind);
  }

  __device__ __forceinline__ void leave(int kind) {
    ptx::arrive(barrier(kind));
    advance();
  }

  __device__ __forceinline__ void advance() {
    if (++slot_ < params_.slots) return;
    slot_ = 0;
    lap_ ^= 1;
  }

  const DecodingParams& params_;
  ptx::SharedAddress start_;
  int slot_ = 0;
  std::uint32_t lap_ = 0;
};

}  // namespace repro::cuda::decoding
