#include "src/core/attention/plan.hpp"

#include <algorithm>

#include "src/core/scratch_sizes.hpp"

namespace repro::core {
namespace {

// An e4m3 cache is widened on its way in, eight elements at a time.
bool has_fast_cache(const AttentionProblem& problem, int widest) {
  const int element_bytes = size_of(problem.keys.dtype);
  return problem.keys.dtype == problem.values.dtype && element_bytes <= 2 &&
         std::min(problem.key_width, problem.value_width) > 0 &&
         std::max(problem.key_width, problem.value_width) <= widest &&
         cuda::has_aligned_heads(problem.keys, problem.key_width, 8 * element_bytes) &&
         cuda::has_aligned_heads(problem.values, problem.value_width, 8 * element_bytes);
}

bool has_fast_heads(const AttentionProblem& problem, int widest) {
  return problem.uses_tensor_cores() && has_fast_cache(problem, widest) &&
         cuda::has_aligned_heads(problem.queries, problem.key_width);
}

// Tiles pay once they fill the GPU, or hold several queries that would each read the keys again.
int queries_to_decode(const AttentionProblem& problem, const Gpu& gpu) {
  constexpr int kMostQueries = 16;
  constexpr int kMostPackedQueries = 4;
  const std::int64_t tiles = std::int64_t{problem.sequences} * problem.key_heads;
  if (problem.query_starts.data != nullptr) {
    return std::min(problem.query_tokens, tiles < gpu.sms ? kMostPackedQueries : 1);
  }
  const int queries = problem.query_tokens;
  return queries == 1 || (queries <= kMostQueries && tiles * queries <= 2 * gpu.sms) ? queries : 0;
}

// The ordered kernel uses only as many as a sequence needs, so it is given enough for one that is far longer
// than the rest.
int splits_for(const AttentionProblem& problem, const Gpu& gpu, int queries) {
  constexpr int kAnyOrderKeys = 128;
  const int blocks_per_sm = problem.any_order ? 2 : 16;
  const std::int64_t unsplit = std::int64_t{problem.sequences} * problem.key_heads *
                               (problem.query_starts.data != nullptr ? 1 : queries);
  const int most =
      problem.any_order ? arith::ceil_div(problem.most_keys, kAnyOrderKeys) : cuda::most_segments(problem);
  // Short sequences cannot differ by much.
  if (problem.most_keys <= 2 * arith::kLongSegment && unsplit >= gpu.sms) return 1;
  const std::int64_t wanted = std::int64_t{blocks_per_sm} * gpu.sms / std::max<std::int64_t>(unsplit, 1);
  return static_cast<int>(
      std::max<std::int64_t>(std::min<std::int64_t>(wanted, most), cuda::fewest_splits(problem)));
}

}  // namespace

bool suits_hopper(const AttentionCall& call, const Gpu& gpu) {
  const AttentionProblem& problem = call.problem;
  if (!gpu.has_wgmma() || problem.kept.data != nullptr) return false;
  if (!call.gradients) return has_fast_heads(problem, 256);
  return has_fast_heads(problem, 128) && cuda::has_aligned_heads(call.gradients->out, problem.value_width) &&
         !problem.is_masked() && !problem.factors.capped && problem.factors.first == 1 &&
         problem.alibi_slopes.data == nullptr;
}

bool suits_decoding(const AttentionCall& call, const Gpu& gpu) {
  const AttentionProblem& problem = call.problem;
  if (gpu.is_turing()) return false;
  if (problem.any_order) return has_fast_cache(problem, 256);
  return !call.gradients && problem.kept.data == nullptr && has_fast_heads(problem, 256);
}

cuda::AttentionPlan plan_attention(const AttentionCall& call, const Gpu& gpu, std::size_t most_bytes) {
  cuda::AttentionPlan plan{.hopper = suits_hopper(call, gpu), .sms = gpu.sms};
  if (suits_decoding(call, gpu)) plan.decoded_queries = queries_to_decode(call.problem, gpu);
  if (plan.decoded_queries > 0) plan.splits = splits_for(call.problem, gpu, plan.decoded_queries);
  // Partial results need room for the longest sequence that there could be, so many sequences with much room
  // go unsplit.
  constexpr std::size_t kMostPartialBytes = std::size_t{128} << 20;
  cuda::AttentionPlan unsplit = plan;
  unsplit.splits = 1;
  if (scratch_bytes(call, plan) > std::min(most_bytes, scratch_bytes(call, unsplit) + kMostPartialBytes)) {
    plan.splits = 1;
    if (cuda::fewest_splits(call.problem) > 1) plan.decoded_queries = 0;
  }
  if (scratch_bytes(call, plan) > most_bytes) plan.hopper = false;
  return plan;
}

std::size_t lay_out_scratch(const AttentionCall& call, const cuda::AttentionPlan& plan, void* start,
                            cuda::AttentionScratch& scratch) {
  const AttentionProblem& problem = call.problem;
  std::size_t bytes = 0;
  const auto take = [&]<class Part>(Part*& part, std::size_t part_bytes) {
    if (start != nullptr) part = reinterpret_cast<Part*>(static_cast<std::byte*>(start) + bytes);
    bytes += arith::round_up(part_bytes, kScratchAlignment);
  };
  const std::size_t queries = static_cast<std::size_t>(problem.query_batch) * problem.query_tokens;
  const std::size_t rows = queries * problem.heads;
  if (problem.is_masked()) {
    take(scratch.unmasked, (problem.masks_by_head() ? rows : queries) * sizeof(arith::Unmasked));
  }
  if (call.gradients) {
    take(scratch.row_constants, rows * 2 * size_of(problem.logsumexp.dtype));
    return bytes;
  }
  if (plan.hopper && plan.has_tiles(problem)) {
    take(scratch.left_over, rows);
    take(scratch.blocks_with_left_over, plan.sms * sizeof(std::uint64_t));
    // Tiles can be shared out in advance only if their lengths are known, and come in one descending order.
    const bool fits_l2 =
        cuda::heads_in_l2(problem, problem.most_keys) >= std::int64_t{problem.sequences} * problem.key_heads;
    if (!fits_l2 || problem.is_masked() || problem.query_starts.data != nullptr ||
        problem.key_starts.data != nullptr || problem.key_lengths.data != nullptr) {
      take(scratch.tiles_taken, sizeof(unsigned));
    }
  }
  if (plan.splits > 1) {
    const std::size_t decoded =
        static_cast<std::size_t>(problem.sequences) * plan.decoded_queries * problem.heads;
    take(scratch.partials, decoded * (problem.any_order ? plan.splits * cuda::any_order_partial_bytes(problem)
                                                        : sizeof(float) * cuda::most_segments(problem) *
                                                              cuda::partial_floats(problem)));
  }
  return bytes;
}

std::size_t scratch_bytes(const AttentionCall& call, const cuda::AttentionPlan& plan) {
  cuda::AttentionScratch unused;
  return lay_out_scratch(call, plan, nullptr, unused);
}

ScratchSize scratch_size(const AttentionCall& call, const Gpu& gpu) {
  const auto within = [&](std::size_t most_bytes) {
    return scratch_bytes_to_give(scratch_bytes(call, plan_attention(call, gpu, most_bytes)));
  };
  return {within(0), within(SIZE_MAX)};
}

}  // namespace repro::core
