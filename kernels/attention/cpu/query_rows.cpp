#include "kernels/attention/cpu/query_rows.hpp"

#include "kernels/attention/cpu/kernels.hpp"

namespace repro::cpu {

QueryRow QueryRow::among_all_keys(KeyList list) const {
  QueryRow row = *this;
  if (!sees_keys()) return row;
  row.first = list[first];
  row.end = list[end - 1] + 1;
  return row;
}

RowBlocks::RowBlocks(const AttentionProblem& problem, int most_rows)
    : problem_(problem), starts_(problem.sequences + 1) {
  // Wide heads get fewer rows, which keeps a block in the cache.
  constexpr int kMostElements = 1 << 16;
  const int limit =
      std::clamp(kMostElements / std::max({problem.key_width, problem.value_width, 1}), 1, most_rows);
  for (int number = 0; number < problem.sequences; ++number) {
    const std::int64_t rows = std::int64_t{arith::find_sequence(problem, number).queries} * problem.group();
    most_rows_ = static_cast<int>(std::clamp<std::int64_t>(rows, most_rows_, limit));
    starts_[number + 1] = starts_[number] + arith::ceil_div<std::int64_t>(rows, limit) * problem.key_heads;
  }
}

// A key head's blocks are neighbours, so that its keys stay in the cache. The last queries see most keys, and
// go first.
RowBlock RowBlocks::operator[](std::int64_t index) const {
  const auto number = static_cast<int>(std::ranges::upper_bound(starts_, index) - starts_.begin() - 1);
  const arith::Sequence sequence = arith::find_sequence(problem_, number);
  const std::int64_t per_head = (starts_[number + 1] - starts_[number]) / problem_.key_heads;
  const std::int64_t within = index - starts_[number];
  const std::int64_t first = (per_head - 1 - within % per_head) * most_rows_;
  const std::int64_t left = std::int64_t{sequence.queries} * problem_.group() - first;
  return {sequence, static_cast<int>(within / per_head), first,
          static_cast<int>(std::min<std::int64_t>(left, most_rows_))};
}

int RowBlocks::parts_for(int threads, int most_parts) const {
  // Unless the blocks are shared evenly, each thread needs several tasks to even out.
  constexpr int kTasksPerThread = 3;
  if (count() % threads == 0) return 1;
  const std::int64_t wanted = threads % count() == 0
                                  ? threads / count()
                                  : arith::ceil_div<std::int64_t>(kTasksPerThread * threads, count());
  return static_cast<int>(std::clamp<std::int64_t>(wanted, 1, std::max(most_parts, 1)));
}

int longest_sequence(const AttentionProblem& problem) {
  int longest = 0;
  for (int number = 0; number < problem.sequences; ++number) {
    longest = std::max(longest, arith::find_sequence(problem, number).keys);
  }
  return longest;
}

RowTile::RowTile(const RowBlock& block, std::span<QueryRow> its_rows, KeyList its_list)
    : sequence(block.sequence), key_head(block.key_head), rows(its_rows), list(its_list) {
  for (const QueryRow& row : rows) {
    if (!row.sees_keys()) continue;
    first = end == 0 ? row.first : std::min(first, row.first);
    end = std::max(end, row.end);
  }
}

std::span<QueryRow> RowTile::rows_seeing(int first_position, int end_position) const {
  const auto sees = [&](const QueryRow& row) { return row.first < end_position && row.end > first_position; };
  std::size_t low = 0;
  std::size_t high = rows.size();
  while (low < high && !sees(rows[low])) ++low;
  if (low == high) return {};
  while (!sees(rows[high - 1])) --high;
  low = low / 4 * 4;
  return rows.subspan(low, std::min(arith::round_up<std::size_t>(high, 4), rows.size()) - low);
}

RowFinder::RowFinder(const AttentionProblem& problem, Target target, int most_rows, int most_keys,
                     Pieces& memory)
    : problem_(problem), target_(target), rows_(memory.take<QueryRow>(most_rows)) {
  if (!problem.is_masked()) return;
  const int room = arith::round_up(most_keys, kStripRows);
  list_ = memory.take<int>(room);
  latest_ = memory.take<int>(room);
  if (problem.mask.data != nullptr) mask_ = memory.take<float>(room);
  if (problem.bias.data != nullptr) biases_ = memory.take<float>(room);
}

arith::Unmasked RowFinder::list_unmasked(const arith::Sequence& sequence, int query, int head) {
  const int limit = arith::key_limit(problem_, sequence, query);
  const auto widen = [&](const StridedHeads<const void>& view, float* target) {
    kernels_for<LineKernels<float>>(target_).widen(
        head_line(view, sequence.query_batch, sequence.first_query + query, head, limit), limit, target);
  };
  const bool has_wide_biases = biases_ != nullptr && problem_.bias.dtype == DType::f64;
  if (mask_ != nullptr) widen(problem_.mask, mask_);
  if (has_wide_biases) {
    const arith::MaskRow row(problem_, sequence, query, head);
    for (int key = 0; key < limit; ++key) biases_[key] = row.bias<float>(key);
  } else if (biases_ != nullptr) {
    widen(problem_.bias, biases_);
  }
  arith::Unmasked found = kernels_for<MaskKernels>(target_).list_unmasked(mask_, biases_, limit, latest_);
  // One may have been rounded to zero.
  found.is_biased |= has_wide_biases;
  if (found.count == 0) return found;
  found.origin = latest_[0];
  found.end = latest_[found.count - 1] + 1;
  found.before_own =
      static_cast<int>(std::lower_bound(latest_, latest_ + found.count, query + sequence.diagonal) - latest_);
  return found;
}

// Neighbouring rows are those most likely to see the same keys.
bool RowFinder::find_row(const RowBlock& block, int index) {
  const std::int64_t number = block.first + index;
  const bool by_head = problem_.masks_by_head();
  const int group = problem_.group();
  const int queries = block.sequence.queries;
  const auto query = static_cast<int>(by_head ? number % queries : number / group);
  const int head = block.key_head * group + static_cast<int>(by_head ? number / queries : number % group);
  QueryRow& row = rows_[index];
  if (index > 0 && !by_head && rows_[index - 1].query == query) {
    row = rows_[index - 1];
    row.head = head;
    return false;
  }
  const arith::Unmasked unmasked = problem_.is_masked() ? list_unmasked(block.sequence, query, head)
                                                        : arith::all_keys(problem_, block.sequence, query);
  const arith::VisibleRanks ranks = arith::visible_ranks(problem_, block.sequence, query, unmasked);
  const bool sees = ranks.first < ranks.end;
  row = {query, head, unmasked, ranks, sees ? ranks.first : 0, sees ? ranks.end : 0, 0, 0};
  return problem_.is_masked();
}

RowTile RowFinder::as_one_tile(const RowBlock& block) {
  const std::span rows(rows_, block.count);
  // At first the list holds a flag for each key.
  if (list_ != nullptr) std::fill_n(list_, block.sequence.keys, 0);
  for (int index = 0; index < block.count; ++index) {
    if (!find_row(block, index)) continue;
    QueryRow& row = rows[index];
    for (int rank = row.first; rank < row.end; ++rank) list_[latest_[rank]] = 1;
    row = row.among_all_keys({latest_});
  }
  if (list_ == nullptr) return {block, rows, {}};
  int count = 0;
  for (int key = 0; key < block.sequence.keys; ++key) {
    const int is_seen = std::exchange(list_[key], 0);
    list_[count] = key;
    count += is_seen;
  }
  const auto position_of = [&](int key) {
    return static_cast<int>(std::lower_bound(list_, list_ + count, key) - list_);
  };
  for (QueryRow& row : rows) {
    row.first = position_of(row.first);
    row.end = position_of(row.end);
  }
  return {block, rows, {list_}};
}

}  // namespace repro::cpu
