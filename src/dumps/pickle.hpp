// Python's binary pickles, parsed into inert data. A call is only noted: nothing is imported or run.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

namespace repro::dumps {

inline constexpr std::uint64_t kMaxPickleBytes = 32 << 20;

// A graph: values may be shared, and may hold themselves.
class Pickle {
 public:
  using Value = std::uint32_t;

  enum class Kind : std::uint8_t {
    integer,
    string,
    other,       // None, a bool, a float, bytes or a huge integer
    tuple,       // this and all that follow have items
    list,        // or a set
    dict,        // key, value, key, value, ...
    global,      // module, name
    call,        // callable, arguments, then what was added to the result, as to a list or a dict
    persistent,  // the identifier of something that is stored outside the pickle
  };

  explicit Pickle(std::string bytes);

  [[nodiscard]] Value root() const { return root_; }
  [[nodiscard]] Kind kind(Value value) const { return nodes_[value].kind; }

  // These throw if the value is of another kind.
  [[nodiscard]] std::int64_t integer(Value value) const;
  [[nodiscard]] std::string_view string(Value value) const;
  [[nodiscard]] std::span<const Value> items(Value value, Kind expected, std::size_t least_count = 0) const;
  [[nodiscard]] std::string global_name(Value value) const;  // "torch.FloatStorage"

 private:
  class Machine;

  struct Node {
    Kind kind;
    std::uint32_t length;  // of a string
    std::int64_t number;   // an integer, a string's place in bytes_, or a place in item_lists_
  };

  [[nodiscard]] const Node& node(Value value, Kind expected) const;

  std::string bytes_;
  std::deque<Node> nodes_;
  std::deque<std::vector<Value>> item_lists_;
  Value root_ = 0;
};

}  // namespace repro::dumps
