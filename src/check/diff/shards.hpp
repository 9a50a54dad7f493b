// The dumps that the ranks of one run wrote, as the tensors that one device would have.
#pragma once

#include <deque>

#include "src/check/diff/matching.hpp"

namespace repro::check {

struct JoinRule {
  std::string pattern;               // as for --only; if empty, any tensor that has the axis
  std::optional<std::int64_t> axis;  // a negative one counts from the end; unset, each shard has a copy
};

// "AXIS", "PATTERN=AXIS" or "PATTERN=copy".
JoinRule parse_join_rule(const std::string& text);

// What a path with wildcards matches, in natural order. Empty for any other path, and for one that exists.
std::vector<std::filesystem::path> shards_named_by(const std::filesystem::path& path);

// A tensor follows the first rule that fits it. If none does, each shard that has it has a copy.
// Errors are std::runtime_error.
class Shards {
 public:
  Shards(std::vector<std::filesystem::path> paths, const dumps::ReadOptions& options,
         const NameFilter& filter, const std::vector<JoinRule>& rules);

  // These are what the next four take. Of copies, they stand for the first.
  [[nodiscard]] std::vector<StoredTensor> tensors() const;
  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(const StoredTensor& tensor,
                                                             Aspect aspect = Aspect::elements);
  void order_columns(const StoredTensor& table, const std::vector<std::size_t>& order);
  // One of each kind of copy that is unlike the first, with its shard's path for its `file_path`.
  [[nodiscard]] std::vector<StoredTensor> unlike_copies(const StoredTensor& tensor);
  // The first shard that lacks a tensor of which several others have copies.
  [[nodiscard]] std::optional<std::filesystem::path> lacking_a_copy(const StoredTensor& tensor) const;

  [[nodiscard]] const std::vector<TensorSet>& sets() const { return sets_; }
  [[nodiscard]] std::string note() const;

 private:
  struct Whole {
    StoredTensor tensor;  // `file` is its place in `wholes_`, and `index_in_file` is its first shard
    std::vector<const StoredTensor*> pieces;  // null where a shard lacks it
    std::optional<std::size_t> axis;
    std::size_t first_shard = 0;  // of `pieces`; a remark has only one
  };

  // The tensor whose digits these are, or else null. Shards that have it and no digits get zeros for them.
  const StoredTensor* complete_digits(Match& digits, const std::map<std::string, const Match*>& by_name);
  void join(Whole& whole) const;
  void join_headers(Whole& whole);
  void gather_remarks(Whole& whole);

  std::vector<std::filesystem::path> paths_;
  std::vector<TensorSet> sets_;
  std::deque<Whole> wholes_;  // the tensors, and then their remarks
  std::deque<StoredTensor> stand_ins_;
  std::size_t tensor_count_ = 0;
};

}  // namespace repro::check
