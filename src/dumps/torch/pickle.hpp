// Python's binary pickles, parsed into inert data. A call is only noted: nothing is imported or run.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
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
    bytes,
    bytes_of_integer,   // of more than 64 bits
    digits_of_integer,  // the same, in protocol 1
    real,
    boolean,
    none,
    tuple,  // this and all that follow have items
    list,
    set,
    dict,        // key, value, key, value, ...
    global,      // module, name
    call,        // callable, arguments, then what was added to the result, as to a list or a dict
    persistent,  // the identifier of something that is stored outside the pickle
  };

  // The bytes may go on after the pickle.
  explicit Pickle(std::string bytes);

  [[nodiscard]] std::size_t size() const { return size_; }  // in bytes
  [[nodiscard]] Value value_count() const { return nodes_.size(); }
  // The attributes that were given to an object.
  [[nodiscard]] std::optional<Value> state(Value value) const;
  [[nodiscard]] Value root() const { return root_; }
  [[nodiscard]] Kind kind(Value value) const { return nodes_[value].kind; }

  // These throw if the value is of another kind.
  [[nodiscard]] std::int64_t integer(Value value, Kind expected = Kind::integer) const;  // or a real's bits
  [[nodiscard]] std::string_view string(Value value, Kind expected = Kind::string) const;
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
  std::map<Value, Value> states_;
  Value root_ = 0;
  std::size_t size_ = 0;
};

}  // namespace repro::dumps
