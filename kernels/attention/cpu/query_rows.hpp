// A row is one query of one head. This shares the rows out among tasks, and finds the keys that each sees.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/attention/cpu/head_lines.hpp"
#include "kernels/attention/visibility.hpp"
#include "kernels/cpu/thread_memory.hpp"

namespace repro::cpu {

// Some of a sequence's keys, in ascending order. A key's *position* is its index here.
struct KeyList {
  [[nodiscard]] int operator[](int position) const { return keys == nullptr ? position : keys[position]; }

  const int* keys = nullptr;  // null for all of them
};

struct QueryRow {
  [[nodiscard]] bool sees_keys() const { return first < end; }
  // Whether the list has keys between `first` and `end` that are masked for this row.
  [[nodiscard]] bool has_gaps() const { return sees_keys() && end - first != ranks.end - ranks.first; }
  // From positions in `list` to positions among all keys.
  [[nodiscard]] QueryRow among_all_keys(KeyList list) const;

  int query;
  int head;
  arith::Unmasked unmasked;
  arith::VisibleRanks ranks;
  int first;  // the position of the first visible key
  int end;    // after the last
  // With gaps, ranks must be counted: so many positions from `first` on have been, and so many were visible.
  int counted_positions;
  int counted_keys;
};

// Where a row starts in a view that has the queries' shape.
template <class Void>
std::int64_t row_index(const StridedHeads<Void>& view, const arith::Sequence& sequence, const QueryRow& row) {
  return view.index(sequence.query_batch, sequence.first_query + row.query, row.head);
}

template <class Void>
Line<Void> row_line(const StridedHeads<Void>& view, const arith::Sequence& sequence, const QueryRow& row,
                    int width) {
  return head_line(view, sequence.query_batch, sequence.first_query + row.query, row.head, width);
}

// Rows of one sequence and key head.
struct RowBlock {
  arith::Sequence sequence;
  int key_head;
  std::int64_t first;
  int count;
};

// Cuts a problem into blocks of rows.
class RowBlocks {
 public:
  RowBlocks(const AttentionProblem& problem, int most_rows);

  [[nodiscard]] std::int64_t count() const { return starts_.back(); }
  [[nodiscard]] int most_rows() const { return most_rows_; }
  [[nodiscard]] RowBlock operator[](std::int64_t index) const;
  // Into how many parts each block's keys should be cut, so that every thread has work.
  [[nodiscard]] int parts_for(int threads, int most_parts) const;

 private:
  const AttentionProblem& problem_;
  int most_rows_ = 1;
  std::vector<std::int64_t> starts_;  // each sequence's first block
};

// The most keys that any sequence has.
int longest_sequence(const AttentionProblem& problem);

// Rows whose positions refer to one list.
struct RowTile {
  RowTile(const RowBlock& block, std::span<QueryRow> its_rows, KeyList its_list);

  // The rows that see any position in the range, and enough of their neighbours to make whole groups of four:
  // a replay changes the sums of all four.
  [[nodiscard]] std::span<QueryRow> rows_seeing(int first_position, int end_position) const;

  arith::Sequence sequence;
  int key_head;
  std::span<QueryRow> rows;
  KeyList list;
  int first = 0;  // of the positions that any row sees
  int end = 0;
};

// Finds the keys of a block's rows, in one thread's memory.
class RowFinder {
 public:
  RowFinder(const AttentionProblem& problem, Target target, int most_rows, int most_keys, Pieces& memory);

  // Calls visit(tile, its first row's index in the block). Positions are ranks, so neighbouring rows share a
  // tile as long as the unmasked keys of one begin with those of the other.
  void for_each_tile(const RowBlock& block, const auto& visit) {
    int start = 0;
    int listed = 0;
    const auto finish = [&](int end) {
      visit(RowTile(block, {rows_ + start, rows_ + end}, {list_}), start);
      start = end;
      listed = 0;
    };
    for (int index = 0; index < block.count; ++index) {
      if (!find_row(block, index)) continue;
      const int count = rows_[index].unmasked.count;
      if (!std::equal(latest_, latest_ + std::min(count, listed), list_)) finish(index);
      if (count <= listed) continue;
      std::swap(list_, latest_);
      listed = count;
    }
    finish(block.count);
  }

  // All the rows, with the list of the keys that any of them sees.
  RowTile as_one_tile(const RowBlock& block);

 private:
  // Returns whether it has put a new list in `latest_`.
  bool find_row(const RowBlock& block, int index);
  arith::Unmasked list_unmasked(const arith::Sequence& sequence, int query, int head);

  const AttentionProblem& problem_;
  Target target_;
  QueryRow* rows_;
  float* mask_ = nullptr;  // of the latest row
  float* biases_ = nullptr;
  int* list_ = nullptr;
  int* latest_ = nullptr;
};

}  // namespace repro::cpu
