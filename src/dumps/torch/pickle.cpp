#include "src/dumps/torch/pickle.hpp"

#include <array>
#include <charconv>
#include <cstring>

#include "src/dumps/faults.hpp"

namespace repro::dumps {
namespace {

// As Python's pickletools names them.
// clang-format off
enum class Opcode : std::uint8_t {
  proto = 0x80, frame = 0x95, stop = '.', mark = '(', pop = '0', pop_mark = '1', dup = '2',
  none = 'N', newtrue = 0x88, newfalse = 0x89, binfloat = 'G',
  text_int = 'I', text_long = 'L', binint = 'J', binint1 = 'K', binint2 = 'M', long1 = 0x8a, long4 = 0x8b,
  short_binunicode = 0x8c, binunicode = 'X', binunicode8 = 0x8d, short_binstring = 'U', binstring = 'T',
  short_binbytes = 'C', binbytes = 'B', binbytes8 = 0x8e, bytearray8 = 0x96,
  empty_tuple = ')', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, tuple = 't',
  empty_list = ']', list = 'l', append = 'a', appends = 'e',
  empty_set = 0x8f, frozenset = 0x91, additems = 0x90,
  empty_dict = '}', dict = 'd', setitem = 's', setitems = 'u',
  global = 'c', stack_global = 0x93, reduce = 'R', newobj = 0x81, newobj_ex = 0x92, build = 'b',
  binpersid = 'Q', binget = 'h', long_binget = 'j', binput = 'q', long_binput = 'r', memoize = 0x94,
};
// clang-format on

constexpr std::uint64_t kMaxMemoryBytes = 128 << 20;

}  // namespace

class Pickle::Machine {
 public:
  explicit Machine(Pickle& pickle) : pickle_(pickle), rest_(pickle.bytes_) {}

  Value run() {
    for (Opcode opcode = next_opcode(); opcode != Opcode::stop; opcode = next_opcode()) step(opcode);
    pickle_.size_ = pickle_.bytes_.size() - rest_.size();
    return pop();
  }

 private:
  void step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case proto: take(1); break;
      case frame: take(8); break;
      case mark: marks_.push_back(stack_.size()); break;
      case Opcode::pop: this->pop(); break;
      case pop_mark: pop_items(since_mark()); break;
      case dup: stack_.push_back(top()); break;

      case none: push({Kind::none, 0, 0}); break;
      case newtrue: push({Kind::boolean, 0, 1}); break;
      case newfalse: push({Kind::boolean, 0, 0}); break;
      case binfloat: push({Kind::real, 0, static_cast<std::int64_t>(__builtin_bswap64(number(8)))}); break;
      case short_binbytes: push_string(take(number(1)), Kind::bytes); break;
      case binbytes: push_string(take(number(4)), Kind::bytes); break;
      case binbytes8:
      case bytearray8: push_string(take(number(8)), Kind::bytes); break;

      case text_int:
      case text_long: push_printed(line()); break;
      case binint1: push_integer(static_cast<std::int64_t>(number(1))); break;
      case binint2: push_integer(static_cast<std::int64_t>(number(2))); break;
      case binint: push_signed(4); break;
      case long1: push_signed(number(1)); break;
      case long4: push_signed(number(4)); break;

      case short_binunicode:
      case short_binstring: push_string(take(number(1))); break;
      case binunicode:
      case binstring: push_string(take(number(4))); break;
      case binunicode8: push_string(take(number(8))); break;

      case empty_tuple: collect(Kind::tuple, 0); break;
      case tuple1: collect(Kind::tuple, 1); break;
      case tuple2: collect(Kind::tuple, 2); break;
      case tuple3: collect(Kind::tuple, 3); break;
      case tuple: collect(Kind::tuple, since_mark()); break;
      case empty_list: collect(Kind::list, 0); break;
      case list: collect(Kind::list, since_mark()); break;
      case empty_set: collect(Kind::set, 0); break;
      case frozenset: collect(Kind::set, since_mark()); break;
      case empty_dict: collect(Kind::dict, 0); break;
      case dict: collect(Kind::dict, since_mark()); break;

      case append: extend(Kind::list, 1); break;
      case appends: extend(Kind::list, since_mark()); break;
      case additems: extend(Kind::set, since_mark()); break;
      case setitem: extend(Kind::dict, 2); break;
      case setitems: extend(Kind::dict, since_mark()); break;

      case global:
        push_string(line());
        push_string(line());
        [[fallthrough]];
      case stack_global: collect(Kind::global, 2); break;
      case newobj_ex:  // The arguments and the keywords become a pair.
        collect(Kind::tuple, 2);
        [[fallthrough]];
      case newobj:
      case reduce: collect(Kind::call, 2); break;
      case build: set_state(this->pop()); break;
      case binpersid: collect(Kind::persistent, 1); break;

      case binget: recall(number(1)); break;
      case long_binget: recall(number(4)); break;
      case binput: remember(number(1)); break;
      case long_binput: remember(number(4)); break;
      case memoize: remember(memo_.size()); break;

      default:
        reject("its pickle has the opcode {:#04x} at byte {}, which torch.save does not write",
               static_cast<unsigned>(opcode), pickle_.bytes_.size() - rest_.size() - 1);
    }
  }

  Opcode next_opcode() {
    charge(sizeof(Value));  // for a place on the stack, among the marks or in the memo
    return static_cast<Opcode>(number(1));
  }

  void charge(std::uint64_t bytes) {
    memory_bytes_ += bytes;
    if (memory_bytes_ > kMaxMemoryBytes) {
      refuse("its pickle builds more than {} bytes of values, which is the limit", kMaxMemoryBytes);
    }
  }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) reject("its pickle ends too soon");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(std::size_t bytes) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  void push(Node node) {
    charge(sizeof node);
    stack_.push_back(pickle_.nodes_.size());
    pickle_.nodes_.push_back(node);
  }

  void set_state(Value state) {
    constexpr std::size_t kEntryBytes = 48;
    charge(kEntryBytes);
    pickle_.states_[top()] = state;
  }

  // Protocol 1 prints its booleans, and its integers of more than 32 bits.
  void push_printed(std::string_view text) {
    if (text == "00" || text == "01") return push({Kind::boolean, 0, text == "01" ? 1 : 0});
    if (text.ends_with('L')) text.remove_suffix(1);
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (text.empty() || end != text.end()) reject("its pickle has a word where an integer belongs");
    error == std::errc() ? push_integer(value) : push_string(text, Kind::digits_of_integer);
  }

  void push_integer(std::int64_t value) { push({Kind::integer, 0, value}); }

  void push_signed(std::uint64_t bytes) {
    if (bytes > sizeof(std::int64_t)) return push_string(take(bytes), Kind::bytes_of_integer);
    const std::uint64_t unused_bits = (64 - 8 * bytes) % 64;
    push_integer(static_cast<std::int64_t>(number(bytes) << unused_bits) >> unused_bits);
  }

  void push_string(std::string_view text, Kind kind = Kind::string) {
    push({kind, static_cast<std::uint32_t>(text.size()), text.data() - pickle_.bytes_.data()});
  }

  void require_depth(std::size_t count) const {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) {
      reject("its pickle takes more values than it has made");
    }
  }

  [[nodiscard]] Value top() const {
    require_depth(1);
    return stack_.back();
  }

  Value pop() { return pop_items(1).front(); }

  std::vector<Value> pop_items(std::size_t count) {
    require_depth(count);
    std::vector<Value> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  // Removes the last mark.
  std::size_t since_mark() {
    if (marks_.empty()) reject("its pickle closes a list that it did not open");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void collect(Kind kind, std::size_t count) {
    constexpr std::size_t kLeastAllocation = 32;
    charge(sizeof(std::vector<Value>) + (count > 0 ? kLeastAllocation : 0));
    pickle_.item_lists_.push_back(pop_items(count));
    push({kind, 0, std::ssize(pickle_.item_lists_) - 1});
  }

  void extend(Kind kind, std::size_t count) {
    charge(count * sizeof(Value));  // a growing vector keeps up to twice its size
    const std::vector<Value> added = pop_items(count);
    const Node& target = pickle_.node(top(), pickle_.kind(top()) == Kind::call ? Kind::call : kind);
    std::vector<Value>& items = pickle_.item_lists_[target.number];
    items.insert(items.end(), added.begin(), added.end());
  }

  // Python numbers its entries from 0 without gaps, and Python 2 from 1.
  void remember(std::uint64_t index) {
    if (index > memo_.size() + 1) reject("its pickle skips to entry {} of its memo", index);
    if (index >= memo_.size()) memo_.resize(index + 1, top());
    memo_[index] = top();
  }

  void recall(std::uint64_t index) {
    if (index >= memo_.size()) reject("its pickle asks for entry {} of its memo, which is not set", index);
    stack_.push_back(memo_[index]);
  }

  Pickle& pickle_;
  std::string_view rest_;
  std::deque<Value> stack_, memo_;
  std::deque<std::uint32_t> marks_;
  std::uint64_t memory_bytes_ = 0;
};

Pickle::Pickle(std::string bytes) : bytes_(std::move(bytes)) { root_ = Machine(*this).run(); }

const Pickle::Node& Pickle::node(Value value, Kind expected) const {
  // In the order of Kind.
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"an integer", "a string", "bytes", "a huge integer", "a huge integer", "a float", "a bool", "None",
       "a tuple", "a list", "a set", "a dict", "a name", "an object", "a storage"});
  if (kind(value) != expected) {
    reject("its pickle has {} where {} belongs", kNames.at(static_cast<std::size_t>(kind(value))),
           kNames.at(static_cast<std::size_t>(expected)));
  }
  return nodes_[value];
}

std::int64_t Pickle::integer(Value value, Kind expected) const { return node(value, expected).number; }

std::optional<Pickle::Value> Pickle::state(Value value) const {
  const auto found = states_.find(value);
  return found == states_.end() ? std::nullopt : std::optional(found->second);
}

std::string_view Pickle::string(Value value, Kind expected) const {
  const Node& text = node(value, expected);
  return std::string_view(bytes_).substr(text.number, text.length);
}

std::span<const Pickle::Value> Pickle::items(Value value, Kind expected, std::size_t least_count) const {
  const std::vector<Value>& list = item_lists_[node(value, expected).number];
  if (list.size() < least_count) reject("its pickle has {} values where {} belong", list.size(), least_count);
  return list;
}

std::string Pickle::global_name(Value value) const {
  constexpr std::size_t kLongest = 200;
  const std::span<const Value> parts = items(value, Kind::global);
  return fmt::format("{}.{}", string(parts[0]).substr(0, kLongest), string(parts[1]).substr(0, kLongest));
}

}  // namespace repro::dumps
