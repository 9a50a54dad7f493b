// The numbers, strings, lists and maps that JSON, pickles and GGUF hold, and the tensors that stand for them.
#pragma once

#include <deque>
#include <map>
#include <utility>

#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {

inline constexpr std::size_t kMaxTreeValues = 20'000'000;
inline constexpr std::size_t kMaxTreeDepth = 64;

struct ValueOptions {
  compare::Role role = compare::Role::value;
  // For formats in which 1 and 1.0 are the same number: integers become f64 if that holds them.
  bool integers_as_reals = false;
  // Of those. An integer type applies to lists of integers, and a float type to the others.
  std::optional<compare::ElementType> type = std::nullopt;
};

// A string as a part of TensorInfo::keys. It is quoted if it could be taken for a path or an index.
std::string spell_key(std::string_view text);

// It is built in the order of reading. In a map, `add_key` comes before each value.
class ValueTree {
 public:
  void add_integer(std::integral auto value) {
    if (std::cmp_greater(value, INT64_MAX)) return add_word(std::to_string(value));
    push({Kind::integer, 0, static_cast<std::int64_t>(value)});
  }
  // `digits` are the printed ones, if f64 cannot hold them.
  void add_real(double value, std::string_view digits = {});
  void add_boolean(bool value) { push({Kind::boolean, 0, value ? 1 : 0}); }
  void add_null() { push({Kind::null, 0, 0}); }
  void add_string(std::string_view text) { push_text(Kind::string, text); }
  // Anything else that text can spell, such as a class's name or a huge integer.
  void add_word(std::string_view text) { push_text(Kind::word, text); }
  // The place of something that the caller adds to the dump itself.
  void add_gap() { push({Kind::gap, 0, 0}); }
  void add_key(std::string_view name) { add_word(name); }
  // Where names do not tell the key from others. `spelling` has no line end.
  void add_key(std::string_view name, std::string_view spelling);
  void begin_list() { begin(Kind::list); }
  void begin_map() { begin(Kind::map); }
  void end();

  // A list of numbers becomes one tensor, and a list of strings one text. So does each key of a list of like
  // maps: [{"p": 0.5}, {"p": 0.25}] gives "[].p", of shape [2]. Other lists are taken item by item.
  void add_to(BinaryDump& dump, const ValueOptions& options) const;

 private:
  class Flattener;

  enum class Kind : std::uint8_t { integer, real, boolean, null, string, word, spelled_key, gap, list, map };

  // A list or a map is followed by its contents.
  struct Node {
    Kind kind;
    std::uint32_t size;    // the bytes of a text, or the nodes directly within a list or a map
    std::int64_t payload;  // a number's bits, a text's place in `texts_`, or the node after a list or a map
  };

  void push(Node node);
  void push_text(Kind kind, std::string_view text);
  void begin(Kind kind);

  std::deque<Node> nodes_;
  std::string texts_;
  std::map<std::uint32_t, std::string> digits_;  // by node
  std::vector<std::uint32_t> open_;
};

}  // namespace repro::dumps
