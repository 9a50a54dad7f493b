#include "src/dumps/values/value_tree.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/text/number.hpp"

namespace repro::dumps {

std::string spell_key(std::string_view text) {
  if (text.find_first_of(".[\"\n") == text.npos && text.find_first_not_of("0123456789") != text.npos)
    return std::string(text);
  if (auto quoted = json_string(std::string(text))) return *std::move(quoted);
  const std::span bytes(reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
  return fmt::format("[bytes {:02x}]", fmt::join(bytes, ""));
}

void ValueTree::add_key(std::string_view name, std::string_view spelling) {
  name == spelling ? add_key(name) : push_text(Kind::spelled_key, fmt::format("{}\n{}", spelling, name));
}

void ValueTree::push(Node node) {
  if (nodes_.size() == kMaxTreeValues)
    refuse("it holds more than {} values, which is the limit", kMaxTreeValues);
  if (!open_.empty()) ++nodes_[open_.back()].size;
  nodes_.push_back(node);
}

void ValueTree::push_text(Kind kind, std::string_view text) {
  // A pickle can use one string many times.
  constexpr std::size_t kMaxTextBytes = 256 << 20;
  if (text.size() > kMaxTextBytes - texts_.size())
    refuse("its strings pass the limit of {} bytes in all", kMaxTextBytes);
  push({kind, static_cast<std::uint32_t>(text.size()), std::ssize(texts_)});
  texts_ += text;
}

void ValueTree::begin(Kind kind) {
  if (open_.size() > kMaxTreeDepth)
    refuse("its values nest more than {} deep, or hold themselves", kMaxTreeDepth);
  push({kind, 0, 0});
  open_.push_back(nodes_.size() - 1);
}

void ValueTree::end() {
  nodes_[open_.back()].payload = std::ssize(nodes_);
  open_.pop_back();
}

void ValueTree::add_real(double value, std::string_view digits) {
  if (!digits.empty()) digits_[nodes_.size()] = digits;
  push({Kind::real, 0, std::bit_cast<std::int64_t>(value)});
}

class ValueTree::Flattener {
 public:
  using Cells = std::vector<std::uint32_t>;

  // Nodes that lie at one path, in lists that form a box.
  struct Column {
    Cells cells;
    compare::Shape shape;
    std::vector<std::string> path;  // the parts before, between and after the box's axes
    std::vector<std::string> spelled_path;
  };

  Flattener(const ValueTree& tree, BinaryDump& dump, const ValueOptions& options)
      : tree_(tree), dump_(dump), options_(options) {}

  void flatten(Column column) {
    while (enter_like_lists(column)) {
    }
    if (column.cells.empty()) return add(column, {{"", compare::ElementType::f64, column.shape}, ""});
    if (all_are(column.cells, Kind::gap) || add_numbers(column) || flatten_like_maps(column)) return;
    if (!std::ranges::all_of(column.cells, [this](std::uint32_t cell) { return is_text(cell); }))
      return flatten_each_item(column);
    std::string text;
    for (const std::uint32_t cell : column.cells) {
      if (!text.empty()) text += '\n';
      print(cell, text);
    }
    // An empty map is no content.
    HeldTensor held = HeldTensor::of_text("", text == "{}" ? "" : text, options_.role);
    if (!column.shape.empty()) held.info.opaque_type += fmt::format(" ({})", fmt::join(column.shape, "x"));
    add(column, std::move(held));
  }

 private:
  [[nodiscard]] const Node& node(std::uint32_t index) const { return tree_.nodes_[index]; }
  [[nodiscard]] bool holds_others(std::uint32_t index) const {
    return node(index).kind == Kind::list || node(index).kind == Kind::map;
  }
  [[nodiscard]] std::uint32_t after(std::uint32_t index) const {
    return holds_others(index) ? node(index).payload : index + 1;
  }
  [[nodiscard]] std::string_view text_of(std::uint32_t index) const {
    return std::string_view(tree_.texts_).substr(node(index).payload, node(index).size);
  }
  [[nodiscard]] std::string_view spelling_of(std::uint32_t key) const {
    const std::string_view text = text_of(key);
    return node(key).kind == Kind::spelled_key ? text.substr(0, text.find('\n')) : text;
  }
  [[nodiscard]] std::string_view name_of(std::uint32_t key) const {
    return text_of(key).substr(node(key).kind == Kind::spelled_key ? spelling_of(key).size() + 1 : 0);
  }
  [[nodiscard]] std::size_t count(const Cells& cells, Kind kind) const {
    return std::ranges::count(cells, kind, [this](std::uint32_t cell) { return node(cell).kind; });
  }
  [[nodiscard]] bool all_are(const Cells& cells, Kind kind) const {
    return count(cells, kind) == cells.size();
  }
  [[nodiscard]] bool all_have_one_size(const Cells& cells) const {
    return std::ranges::all_of(cells,
                               [&](std::uint32_t cell) { return node(cell).size == node(cells[0]).size; });
  }

  // Such as a tokenizer's vocabulary, which would otherwise be a tensor for each word.
  [[nodiscard]] bool is_large_map_of_integers(std::uint32_t index) const {
    constexpr std::uint32_t kMostKeys = 4096;
    if (node(index).size <= 2 * kMostKeys) return false;
    for (std::uint32_t key = index + 1; key < after(index); key += 2) {
      if (node(key + 1).kind != Kind::integer) return false;
    }
    return true;
  }

  // Whether nothing in it could use a tolerance, or a name of its own.
  [[nodiscard]] bool is_text(std::uint32_t index) const {
    if (node(index).kind == Kind::map) return node(index).size == 0 || is_large_map_of_integers(index);
    for (std::uint32_t inner = index; inner < after(index); ++inner) {
      const Kind kind = node(inner).kind;
      if (kind == Kind::real || kind == Kind::gap || (kind == Kind::map && node(inner).size > 0))
        return false;
    }
    return true;
  }

  void print(std::uint32_t index, std::string& text) const {
    const auto [kind, size, payload] = node(index);
    if (kind == Kind::integer) text += std::to_string(payload);
    if (kind == Kind::boolean) text += payload != 0 ? "true" : "false";
    if (kind == Kind::null) text += "null";
    if (kind == Kind::word) text += text_of(index);
    if (kind == Kind::string) print_string(text_of(index), text);
    if (!holds_others(index)) return;
    std::vector<std::string> items;
    for (std::uint32_t item = index + 1; item < after(index); item = after(item)) {
      std::string& printed = items.emplace_back();
      if (kind == Kind::map) printed.append(spelling_of(item++)).append(": ");
      print(item, printed);
    }
    if (kind == Kind::map) std::ranges::sort(items);
    text += kind == Kind::map ? fmt::format("{{{}}}", fmt::join(items, ",\n"))
                              : fmt::format("[{}]", fmt::join(items, ", "));
  }

  // Manifests hash this, so it follows no library's idea of what is printable.
  static void print_string(std::string_view string, std::string& text) {
    text += '"';
    for (const char letter : string) {
      if (letter == '"' || letter == '\\' || letter == '\n') text += '\\';
      text += letter == '\n' ? 'n' : letter;
    }
    text += '"';
  }

  static std::string joined(std::span<const std::string> path) {
    while (path.size() > 1 && path.back().empty()) path = path.first(path.size() - 1);
    std::string name = fmt::to_string(fmt::join(path, "[]"));
    if (name.starts_with('.')) name.erase(0, 1);
    return name;
  }

  void add(const Column& column, HeldTensor tensor) {
    const std::string name = joined(column.path);
    const bool is_digits = tensor.info.role == compare::Role::digits;
    tensor.info.name = !is_digits ? name : name + (name.empty() ? "digits" : ":digits");
    if (!is_digits) {
      tensor.info.role = options_.role;
      tensor.info.keys = joined(column.spelled_path);
    }
    dump_.add(std::move(tensor));
  }

  bool enter_like_lists(Column& column) const {
    if (column.cells.empty() || !all_are(column.cells, Kind::list) || !all_have_one_size(column.cells))
      return false;
    column.shape.push_back(node(column.cells[0]).size);
    column.path.emplace_back();
    column.spelled_path.emplace_back();
    for (const std::uint32_t list : std::exchange(column.cells, {})) {
      for (std::uint32_t item = list + 1; item < after(list); item = after(item))
        column.cells.push_back(item);
    }
    return true;
  }

  bool flatten_like_maps(const Column& column) {
    const Cells& maps = column.cells;
    if (!all_are(maps, Kind::map) || !all_have_one_size(maps) || is_text(maps[0])) return false;
    std::unordered_map<std::string_view, std::size_t> places;
    std::vector<std::pair<std::uint32_t, Cells>> keys;
    for (std::size_t map = 0; map < maps.size(); ++map) {
      for (std::uint32_t key = maps[map] + 1; key < after(maps[map]); key = after(key + 1)) {
        const auto [place, is_new] = places.try_emplace(spelling_of(key), keys.size());
        if (is_new && map > 0) return false;
        if (is_new) keys.emplace_back(key, Cells());
        require_tensor_count(keys.size());
        Cells& values = keys[place->second].second;
        if (values.size() > map) refuse("a map in it has the key {} twice", in_quotes(name_of(key)));
        values.push_back(key + 1);
      }
    }
    for (auto& [key, values] : keys) {
      Column part{std::move(values), column.shape, column.path, column.spelled_path};
      part.path.back().append(".").append(name_of(key));
      part.spelled_path.back().append(".").append(spelling_of(key));
      flatten(std::move(part));
    }
    return true;
  }

  void flatten_each_item(const Column& column) {
    const std::int64_t step = std::ssize(column.cells) / column.shape.at(0);
    for (std::int64_t item = 0; item < column.shape[0]; ++item) {
      Column part{{column.cells.begin() + item * step, column.cells.begin() + (item + 1) * step},
                  {column.shape.begin() + 1, column.shape.end()},
                  {column.path.begin() + 1, column.path.end()},
                  {column.spelled_path.begin() + 1, column.spelled_path.end()}};
      part.spelled_path[0].insert(0, fmt::format("{}.{}", column.spelled_path[0], item));
      part.path[0].insert(0, fmt::format("{}.{}", column.path[0], item));
      flatten(std::move(part));
    }
  }

  // Nothing if no one type holds them all.
  [[nodiscard]] std::optional<compare::ElementType> type_for(const Cells& cells) const {
    using enum compare::ElementType;
    if (all_are(cells, Kind::boolean)) return boolean;
    const std::size_t integers = count(cells, Kind::integer);
    const std::size_t nulls = count(cells, Kind::null);
    if (nulls == cells.size() || integers + nulls + count(cells, Kind::real) < cells.size())
      return std::nullopt;
    const bool f64_holds_all = std::ranges::all_of(cells, [this](std::uint32_t cell) {
      constexpr std::int64_t kLargest = std::int64_t{1} << 53;
      return node(cell).kind != Kind::integer ||
             (node(cell).payload >= -kLargest && node(cell).payload <= kLargest);
    });
    const bool all_integers = integers == cells.size();
    if (options_.type && text::can_round_to(*options_.type) &&
        text::is_integer_type(*options_.type) == all_integers)
      return options_.type;
    if (all_integers && !(options_.integers_as_reals && f64_holds_all)) return i64;
    return f64_holds_all ? std::optional(f64) : std::nullopt;
  }

  bool add_numbers(const Column& column) {
    const std::optional<compare::ElementType> type = type_for(column.cells);
    if (!type) return false;
    HeldTensor tensor{{"", *type, column.shape}, ""};
    HeldTensor digits{{"", compare::ElementType::u64, column.shape, compare::Role::digits}, ""};
    for (const std::uint32_t cell : column.cells) {
      if (const auto found = tree_.digits_.find(cell);
          found != tree_.digits_.end() && type != options_.type) {
        const std::uint64_t hash = text::hash_of_digits(found->second);
        digits.bytes.resize(column.cells.size() * sizeof hash);
        std::memcpy(&digits.bytes[tensor.written_as.size() * sizeof hash], &hash, sizeof hash);
      }
      append_number(node(cell), tensor);
    }
    if (text::is_integer_type(*type)) tensor.written_as.clear();
    add(column, std::move(tensor));
    if (!digits.bytes.empty()) add(column, std::move(digits));
    return true;
  }

  static void append_number(const Node& number, HeldTensor& tensor) {
    using enum compare::ElementType;
    using compare::WrittenAs;
    // A NaN that no text spells.
    constexpr std::int64_t kNullBits = 0x7FF8'0000'0000'0001;
    const compare::ElementType type = tensor.info.type;
    const bool is_real = number.kind == Kind::real;
    const bool is_integer = number.kind == Kind::integer;
    std::array<std::int64_t, 2> bits{number.kind == Kind::null ? kNullBits : number.payload};
    if (type == f64) {
      if (is_integer) bits[0] = std::bit_cast<std::int64_t>(static_cast<double>(number.payload));
    } else if (type != i64 && number.kind != Kind::boolean) {
      const std::string printed =
          is_integer ? fmt::to_string(bits[0]) : fmt::to_string(std::bit_cast<double>(bits[0]));
      if (!text::Number(printed, '.').store(type, reinterpret_cast<std::byte*>(bits.data())))
        refuse("{} cannot hold {}", name(type), printed);
      if (number.kind == Kind::null) bits[0] |= 1;  // Rounding dropped what sets it apart from NaN.
    }
    tensor.bytes.append(reinterpret_cast<const char*>(bits.data()), size_of(type));
    tensor.written_as += static_cast<char>(is_real      ? WrittenAs::real
                                           : is_integer ? WrittenAs::integer
                                                        : WrittenAs::word);
  }

  const ValueTree& tree_;
  BinaryDump& dump_;
  const ValueOptions& options_;
};

void ValueTree::add_to(BinaryDump& dump, const ValueOptions& options) const {
  Flattener(*this, dump, options).flatten({{0}, {}, {""}, {""}});
}

}  // namespace repro::dumps
