// The four warps of a decoding block that load.
#pragma once

#include "kernels/attention/cuda/decoding/steps.cuh"

namespace repro::cuda::decoding {

// Loads the warp's lines by TMA, for as long as the query sees them all. A lone block is only as fast as this
// loop.
template <int kStep>
__device__ __forceinline__ void load_whole_steps(const StreamingParams& params, const Sequence& sequence,
                                                 const Run& run, int key_head, int first_line, int parts,
                                                 StepWalk<kStep>& walk, Slots<kStep>& slots) {
  constexpr int kWarpKeys = kStep / kWarps;
  constexpr int kMostChunks = 256 / kStep;
  const AttentionProblem& problem = params.problem;
  const auto is_whole = [&] { return !walk.is_done() && walk.rank + first_line + kWarpKeys <= run.end_rank; };
  const bool has_box = lane_index() * params.keys.tokens < kWarpKeys;
  const int line = first_line + (has_box ? lane_index() * params.keys.tokens : 0);
  const int key_chunks = arith::ceil_div(problem.key_width, kChunkBytes / 2);
  const int value_chunks = arith::ceil_div(problem.value_width, kChunkBytes / 2);
  const std::uint64_t policy = ptx::l2_policy(params.reads_once);
  const auto* pages = problem.page_table.data + sequence.number * problem.page_table_stride;
  const auto slot_of_step = [&]() -> arith::KeySlot {
    const int key = run.origin + walk.rank + line;
    if (!problem.is_paged()) return arith::listed_slot(problem, sequence, key);
    const auto page = static_cast<int>(params.page_size.quotient(key));
    return {pages[page * problem.page_table.stride], key - page * problem.key_tokens};
  };
  if (!is_whole()) return;
  for (arith::KeySlot next = slot_of_step();;) {
    const arith::KeySlot slot = next.within(problem);
    const ptx::Coordinates at{0, key_head, slot.token, slot.batch};
    slots.wait_until_empty();
    slots.template fill_by_tma<kMostChunks>(params.keys, key_chunks, has_box, line, at, policy);
    walk.advance(parts);
    const bool has_more = is_whole();
    if (has_more) next = slot_of_step();
    slots.wait_until_empty();
    slots.template fill_by_tma<kMostChunks>(params.values, value_chunks, has_box, line, at, policy);
    if (!has_more) return;
  }
}

template <DType kType, int kStep>
__device__ __forceinline__ void load_steps(const StreamingParams& params, const DecodedQuery& decoded,
                                           const Run& run, int parts, Slots<kStep>& slots) {
  constexpr int kWarpKeys = kStep / kWarps;
  constexpr int kWidest = 16384 / kStep;
  const AttentionProblem& problem = params.problem;
  const int first_line = static_cast<int>(threadIdx.x / 32) * kWarpKeys;
  const int key_head = decoded.key_head;
  StepWalk<kStep> walk(decoded, run, parts);
  // Only the other way lists the keys, which a bias needs.
  const bool has_bias = run.adjusts && problem.bias.data != nullptr;
  const bool takes_boxes = ptx::kHasTma && !run.has_holes && !has_bias && params.values.exists() &&
                           starts_box(problem, params.keys, run.origin + walk.rank + kStep);
  KeyFinder finder(run);
  const auto find_place = [&] {
    return KeyPlace(
        problem, decoded.sequence,
        finder.find(params, decoded.sequence, decoded.first_head, run, walk.rank + first_line, kWarpKeys));
  };
  KeyPlace next;
  for (bool has_next = false; !walk.is_done(); has_next = !takes_boxes) {
    if constexpr (ptx::kHasTma) {
      if (takes_boxes && walk.rank + first_line >= run.first_rank) {
        load_whole_steps(params, decoded.sequence, run, key_head, first_line, parts, walk, slots);
        if (walk.is_done()) return;
      }
    }
    const KeyPlace place = has_next ? next : find_place();
    walk.advance(parts);
    // A load from the page table would queue behind this step's copies.
    if (!takes_boxes) next = find_place();
    const auto fill = [&](const StridedHeads<const void>& view, int width) {
      load_aligned_lines<kType, kWarpKeys, kWidest / 64>(slots.tile(), first_line,
                                                         place.line(problem, view, key_head), view.dtype,
                                                         columns_from<kType>(0, width, kWidest));
      slots.mark_full();
    };
    slots.wait_until_empty();
    if (lane_index() < kWarpKeys) slots.keys()[first_line + lane_index()] = place.key;
    fill(problem.keys, problem.key_width);
    slots.wait_until_empty();
    fill(problem.values, problem.value_width);
  }
}

}  // namespace repro::cuda::decoding
