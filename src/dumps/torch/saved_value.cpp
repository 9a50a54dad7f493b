#include "src/dumps/torch/saved_value.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/sizes.hpp"
#include "src/dumps/values/value_tree.hpp"

namespace repro::dumps {
namespace {

using compare::ElementType;
using Kind = Pickle::Kind;
using Value = Pickle::Value;
using Values = std::span<const Value>;

constexpr int kMaxDepth = 64;
// A pickle can refer to a value many times, so a small one can stand for a huge tree.
constexpr std::uint64_t kMaxVisits = 1'000'000;
constexpr std::size_t kMaxNameBytes = 1024;
// Expanded and shared tensors are larger than their storage. Beyond this, they may grow only as deflate
// could.
constexpr std::uint64_t kFreeExpansionBytes = 1 << 30;

enum class Meaning : std::uint8_t {
  tensor,
  typed_tensor,  // on a storage of bytes, with the type as an argument
  wrapper,       // of its first argument
  subclass,      // a function, a class and the function's arguments
  dict,
  set,
  encoded_bytes,  // before protocol 3, as text
  numpy_scalar,
  setting,  // an object that is compared by its class, arguments and attributes
  unreadable_tensor,
};

struct Callable {
  std::string_view name;
  Meaning meaning;
  std::string_view advice = {};
};

// A name that ends in a star stands for all that start so.
constexpr auto kCallables = std::to_array<Callable>({
    {"torch._utils._rebuild_tensor", Meaning::tensor},
    {"torch._utils._rebuild_tensor_v2", Meaning::tensor},
    {"torch._utils._rebuild_tensor_v3", Meaning::typed_tensor},
    {"torch._utils._rebuild_parameter*", Meaning::wrapper},
    {"torch.jit._pickle.*", Meaning::wrapper},
    {"torch._tensor._rebuild_from_type*", Meaning::subclass},
    {"collections.OrderedDict", Meaning::dict},
    {"collections.defaultdict", Meaning::dict},
    {"collections.Counter", Meaning::wrapper},
    {"__builtin__.set", Meaning::set},
    {"builtins.set", Meaning::set},
    {"__builtin__.frozenset", Meaning::set},
    {"__builtin__.complex", Meaning::setting},
    {"builtins.complex", Meaning::setting},
    {"__builtin__.bytes", Meaning::setting},
    {"_codecs.encode", Meaning::encoded_bytes},
    {"argparse.Namespace", Meaning::setting},
    {"datetime.*", Meaning::setting},
    {"pathlib.*", Meaning::setting},
    {"numpy.dtype", Meaning::setting},
    {"numpy.core.multiarray.scalar", Meaning::numpy_scalar},
    {"numpy._core.multiarray.scalar", Meaning::numpy_scalar},
    {"numpy.core.multiarray._reconstruct", Meaning::setting},
    {"numpy._core.multiarray._reconstruct", Meaning::setting},
    {"torch.Size", Meaning::wrapper},
    {"torch.device", Meaning::setting},
    {"torch.torch_version.TorchVersion", Meaning::setting},
    {"torch._utils._rebuild_sparse*", Meaning::unreadable_tensor, "a sparse tensor; save its to_dense()"},
    {"torch._utils._rebuild_qtensor", Meaning::unreadable_tensor,
     "a quantized tensor; save its int_repr() or dequantize()"},
    {"torch._utils._rebuild_nested*", Meaning::unreadable_tensor, "a nested tensor; save its unbind()"},
    {"torch._utils._rebuild_meta*", Meaning::unreadable_tensor, "a meta tensor, which has no values"},
});

const Callable* find_callable(std::string_view name) {
  const auto* found = std::ranges::find_if(kCallables, [name](const Callable& known) {
    return known.name.ends_with('*') ? name.starts_with(known.name.substr(0, known.name.size() - 1))
                                     : name == known.name;
  });
  return found == kCallables.end() ? nullptr : found;
}

// Whether every element lies among the first `capacity`.
bool fits_storage(const compare::Shape& shape, const Strides& strides, std::int64_t first,
                  std::uint64_t capacity) {
  if (std::ranges::count(shape, 0) > 0) return true;
  std::int64_t last = first;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  return static_cast<std::uint64_t>(last) < capacity;
}

// "torch.bits16" has 2, and "torch.uint4" has 1.
std::optional<std::int64_t> element_bytes_by_name(std::string_view name) {
  name.remove_prefix(std::min(name.size(), name.find_first_of("123456789")));
  std::uint8_t bits = 0;
  if (std::from_chars(name.begin(), name.end(), bits).ec != std::errc()) return std::nullopt;
  return (bits + 7) / 8;
}

// Each byte was decoded as Latin-1, and the text saved as UTF-8.
std::string latin1_bytes(std::string_view text) {
  std::string bytes;
  for (const char letter : text) {
    if ((letter & 0xC0) == 0x80 && !bytes.empty()) {
      bytes.back() = static_cast<char>((bytes.back() & 3) << 6 | (letter & 0x3F));
    } else {
      bytes += letter;
    }
  }
  return bytes;
}

// Walks the saved value. Tensors go straight to the dump, and the rest into a tree.
class SavedValue {
 public:
  SavedValue(const Pickle& pickle, const FindStorage& find_storage, BinaryDump& dump)
      : pickle_(pickle), find_storage_(find_storage), dump_(dump) {}

  void run() {
    visit(pickle_.root(), 0);
    try {
      values_.add_to(dump_, {});
    } catch (const std::runtime_error&) {
      if (!as_manifest_v1_) throw;  // which has no values, and so no limit on them
    }
  }

 private:
  [[nodiscard]] std::string place() const { return name_.empty() ? "the saved value" : in_quotes(name_); }

  void count_visit(int depth) {
    if (depth > kMaxDepth) refuse("its values nest more than {} deep, or hold themselves", kMaxDepth);
    if (++visits_ > kMaxVisits) refuse("it holds more than {} values, which is the limit", kMaxVisits);
  }

  void visit(Value value, int depth) {
    count_visit(depth);
    switch (const Kind kind = pickle_.kind(value)) {
      case Kind::integer: return values_.add_integer(pickle_.integer(value));
      case Kind::real: return values_.add_real(std::bit_cast<double>(pickle_.integer(value, kind)));
      case Kind::boolean: return values_.add_boolean(pickle_.integer(value, kind) != 0);
      case Kind::none: return values_.add_null();
      case Kind::string: return values_.add_string(pickle_.string(value));
      case Kind::bytes: return add_bytes(pickle_.string(value, kind));
      case Kind::bytes_of_integer: return add_bytes(pickle_.string(value, kind), "integer");
      case Kind::digits_of_integer: return values_.add_word(pickle_.string(value, kind));
      case Kind::global: return values_.add_word(class_name(value));
      case Kind::tuple:
      case Kind::list: return visit_items(pickle_.items(value, kind), depth);
      case Kind::set: return visit_set(pickle_.items(value, kind), depth);
      case Kind::dict: return visit_pairs(pickle_.items(value, kind), depth);
      case Kind::call:
        return visit_call(value, pickle_.items(value, kind)[0], pickle_.items(value, kind)[1], depth);
      case Kind::persistent: refuse("{} is a bare storage; save a tensor", place());
    }
  }

  void add_bytes(std::string_view bytes, std::string_view kind = "bytes") {
    const std::span numbers(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    values_.add_word(fmt::format("{} {:02x}", kind, fmt::join(numbers, "")));
  }

  // Pickle reaches a nested class, or a method, through another call.
  [[nodiscard]] std::string class_name(Value value) const {
    return pickle_.kind(value) == Kind::global ? pickle_.global_name(value) : "a computed type";
  }

  void visit_part(std::string_view key, std::string_view spelling, Value value, int depth) {
    const std::size_t keys_length = keys_.size();
    keys_.append(keys_length > 0 ? "." : "").append(spelling);
    const std::size_t length = name_.size();
    if (length + key.size() >= kMaxNameBytes)
      refuse("a name in it reaches the limit of {} bytes", kMaxNameBytes);
    if (length > 0) name_ += '.';
    name_ += key;
    visit(value, depth + 1);
    name_.resize(length);
    keys_.resize(keys_length);
  }

  void visit_member(std::string_view key, std::string_view spelling, Value value, int depth) {
    values_.add_key(key, spelling);
    visit_part(key, spelling, value, depth);
  }

  // What manifests of version 1 did not look into. Any object may lie there.
  void visit_detail(std::string_view key, Value value, int depth) {
    if (as_manifest_v1_) {
      values_.add_key(key);
      return values_.add_null();
    }
    const bool was_in_detail = std::exchange(in_detail_, true);
    visit_member(key, spell_key(key), value, depth);
    in_detail_ = was_in_detail;
  }

  void visit_items(Values items, int depth) {
    values_.begin_list();
    for (std::size_t index = 0; index < items.size(); ++index)
      visit_part(std::to_string(index), std::to_string(index), items[index], depth);
    values_.end();
  }

  // Python orders a set of strings anew in each process, and one of integers partly as they were added.
  void visit_set(Values given, int depth) {
    std::vector<Value> items(given.begin(), given.end());
    const auto all_are = [&](Kind kind) {
      return std::ranges::all_of(items, [&](Value item) { return pickle_.kind(item) == kind; });
    };
    if (all_are(Kind::string))
      std::ranges::sort(items, {}, [this](Value item) { return pickle_.string(item); });
    if (all_are(Kind::integer))
      std::ranges::sort(items, {}, [this](Value item) { return pickle_.integer(item); });
    visit_items(items, depth);
  }

  void visit_pairs(Values items, int depth, std::optional<Value> state = std::nullopt) {
    if (items.size() % 2 != 0) reject("its pickle has a key without a value");
    values_.begin_map();
    for (std::size_t i = 0; i < items.size(); i += 2) {
      const std::optional<std::string> key = key_text(items[i], depth);
      if (!key) visit_detail(fmt::format("#{}:key", i / 2), items[i], depth);
      const std::string name = key.value_or(fmt::format("#{}", i / 2));
      visit_member(name, key && !as_manifest_v1_ ? key_spelling(items[i], depth) : '[' + name + ']',
                   items[i + 1], depth);
    }
    if (state) visit_attributes(*state, depth);
    values_.end();
  }

  // Into the open map. A state_dict's _metadata holds the versions of modules, which no other format keeps.
  void visit_attributes(Value state, int depth) {
    if (pickle_.kind(state) != Kind::dict) return visit_detail("state", state, depth);
    const Values items = pickle_.items(state, Kind::dict);
    for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
      const std::optional<std::string> key = key_text(items[i], depth);
      if (!key) return visit_detail("state", state, depth);
      if (key != "_metadata") visit_detail(*key, items[i + 1], depth);
    }
  }

  std::optional<std::string> key_text(Value key, int depth) {
    if (pickle_.kind(key) == Kind::string) return std::string(pickle_.string(key).substr(0, kMaxNameBytes));
    if (pickle_.kind(key) == Kind::integer) return std::to_string(pickle_.integer(key));
    if (pickle_.kind(key) != Kind::tuple) return std::nullopt;
    std::string text;
    for (const Value item : pickle_.items(key, Kind::tuple)) {
      count_visit(depth);
      const std::optional<std::string> part = key_text(item, depth + 1);
      if (!part) return std::nullopt;
      text += (text.empty() ? "" : ".") + *part;
      if (text.size() >= kMaxNameBytes) break;
    }
    return text;
  }

  // Of a key that has a `key_text`.
  std::string key_spelling(Value key, int depth) {
    if (pickle_.kind(key) == Kind::string) return spell_key(pickle_.string(key).substr(0, kMaxNameBytes));
    if (pickle_.kind(key) == Kind::integer) return fmt::format("[{}]", pickle_.integer(key));
    std::string text = "[(";
    for (const Value item : pickle_.items(key, Kind::tuple)) {
      if (text.size() >= 8 * kMaxNameBytes)
        refuse("a name in it reaches the limit of {} bytes", kMaxNameBytes);
      count_visit(depth);
      text += key_spelling(item, depth + 1) + '.';
    }
    return text + ")]";
  }

  void visit_call(Value call, Value callable, Value arguments, int depth) {
    count_visit(depth);
    const auto at_least = [&](std::size_t count) { return pickle_.items(arguments, Kind::tuple, count); };
    const std::string function = class_name(callable);
    // Protocol 1 makes plain objects through this.
    const bool is_reconstructed =
        function == "copy_reg._reconstructor" || function == "copyreg._reconstructor";
    const std::string name = is_reconstructed ? class_name(at_least(1)[0]) : function;
    const Callable* known = find_callable(name);
    if (known == nullptr && !in_detail_) {
      refuse(
          "{} is a Python object ({}), which only running code could rebuild; save tensors in dicts, lists "
          "or tuples, such as a state_dict()",
          place(), in_quotes(name));
    }
    switch (known != nullptr && !is_reconstructed ? known->meaning : Meaning::setting) {
      case Meaning::tensor: return add_tensor(at_least(4), std::nullopt, 6);
      case Meaning::typed_tensor: return add_tensor(at_least(7), at_least(7)[6], 7);
      case Meaning::wrapper:
        return with_attributes(name.ends_with("with_state") ? at_least(4).subspan(3) : Values(), depth,
                               [&] { visit(at_least(1)[0], depth + 1); });
      case Meaning::subclass:
        return with_attributes(at_least(3).subspan(3), depth,
                               [&] { visit_call(call, at_least(3)[0], at_least(3)[2], depth + 1); });
      case Meaning::dict: return visit_pairs(dict_items(call, at_least(0)), depth, pickle_.state(call));
      case Meaning::set: return visit_set(pickle_.items(at_least(1)[0], Kind::list), depth);
      case Meaning::encoded_bytes: return add_bytes(latin1_bytes(pickle_.string(at_least(1)[0])));
      case Meaning::numpy_scalar:
        if (add_numpy_scalar(at_least(2))) return;
        [[fallthrough]];
      case Meaning::setting:
        return visit_object(call, name, callable, is_reconstructed ? at_least(3)[2] : arguments, depth);
      case Meaning::unreadable_tensor: refuse("{} is {}", place(), known->advice);
    }
  }

  // A tensor's attributes are named as if the tensor were a dict of them.
  template <class Visit>
  void with_attributes(Values state, int depth, const Visit& visit_tensor) {
    const bool has_none =
        state.empty() || pickle_.kind(state[0]) == Kind::none ||
        (pickle_.kind(state[0]) == Kind::dict && pickle_.items(state[0], Kind::dict).empty());
    if (has_none) return visit_tensor();
    values_.begin_map();
    values_.add_key("");
    visit_tensor();
    visit_attributes(state[0], depth);
    values_.end();
  }

  [[nodiscard]] std::vector<Value> dict_items(Value call, Values arguments) const {
    const Values added = pickle_.items(call, Kind::call).subspan(2);
    std::vector<Value> items(added.begin(), added.end());
    // Python 2 passed them as a list of pairs.
    if (arguments.empty() || pickle_.kind(arguments[0]) != Kind::list) return items;
    for (const Value pair : pickle_.items(arguments[0], Kind::list)) {
      const Values parts =
          pickle_.items(pair, pickle_.kind(pair) == Kind::list ? Kind::list : Kind::tuple, 2);
      items.insert(items.end(), {parts[0], parts[1]});
    }
    return items;
  }

  void visit_object(Value call, const std::string& name, Value callable, Value arguments, int depth) {
    values_.begin_map();
    if (pickle_.kind(callable) == Kind::global) {
      values_.add_key("__class__");
      values_.add_word(name);
    } else {
      visit_detail("__class__", callable, depth);
    }
    const Kind kind = pickle_.kind(arguments);
    if (kind != Kind::none && (kind != Kind::tuple || !pickle_.items(arguments, kind).empty()))
      visit_detail("__arguments__", arguments, depth);
    const Values added = pickle_.items(call, Kind::call).subspan(2);
    for (std::size_t index = 0; index < added.size(); ++index)
      visit_detail(fmt::format("#{}", index), added[index], depth);
    if (const std::optional<Value> state = pickle_.state(call)) visit_attributes(*state, depth);
    values_.end();
  }

  // The arguments are a dtype and bytes. The commonest types become numbers, so that tolerances apply.
  bool add_numpy_scalar(Values arguments) {
    const auto first_argument = [this](Value call) {
      return pickle_.string(pickle_.items(pickle_.items(call, Kind::call)[1], Kind::tuple, 1)[0]);
    };
    const Kind kind = pickle_.kind(arguments[1]);
    const std::optional<Value> state = pickle_.state(arguments[0]);
    if (!state || (kind != Kind::bytes && kind != Kind::call)) return false;
    const std::string type = fmt::format("{}{}", pickle_.string(pickle_.items(*state, Kind::tuple, 2)[1]),
                                         first_argument(arguments[0]));
    const std::string bytes = kind == Kind::bytes ? std::string(pickle_.string(arguments[1], kind))
                                                  : latin1_bytes(first_argument(arguments[1]));
    const auto is = [&](std::string_view code, auto& number) {
      return type == code && bytes.size() == sizeof number &&
             std::memcpy(&number, bytes.data(), sizeof number);
    };
    if (double f64 = 0; is("<f8", f64)) {
      values_.add_real(f64);
    } else if (float f32 = 0; is("<f4", f32)) {
      values_.add_real(f32);
    } else if (std::int64_t i64 = 0; is("<i8", i64)) {
      values_.add_integer(i64);
    } else {
      return false;
    }
    return true;
  }

  [[nodiscard]] std::int64_t count(Value value) const {
    const std::int64_t number = pickle_.integer(value);
    if (number < 0) reject("{} has a negative size, stride or offset", place());
    return number;
  }

  [[nodiscard]] std::vector<std::int64_t> counts(Value tuple) const {
    const Values items = pickle_.items(tuple, Kind::tuple);
    require_axis_count(items.size());
    std::vector<std::int64_t> numbers(items.size());
    std::ranges::transform(items, numbers.begin(), [this](Value item) { return count(item); });
    return numbers;
  }

  // The arguments start with the storage, the offset, the sizes and the strides.
  void add_tensor(Values arguments, std::optional<Value> dtype, std::size_t flags_index) {
    if (arguments.size() > flags_index && pickle_.kind(arguments[flags_index]) == Kind::dict &&
        !pickle_.items(arguments[flags_index], Kind::dict).empty()) {
      refuse("{} is a conjugated or negated view; save its resolve_conj().resolve_neg()", place());
    }
    // ("storage", class, key, device, size)
    const Values reference = pickle_.items(pickle_.items(arguments[0], Kind::persistent)[0], Kind::tuple, 5);
    const std::string type_name = pickle_.global_name(dtype.value_or(reference[1]));
    const std::optional<ElementType> type = torch_element_type(type_name);
    const auto element_bytes =
        type ? std::optional<std::int64_t>(size_of(*type)) : element_bytes_by_name(type_name);
    if (!element_bytes) refuse("{} has the type {}, whose size is unknown", place(), in_quotes(type_name));
    const Storage storage = find_storage_(pickle_.string(reference[2]).substr(0, kMaxNameBytes));

    compare::TensorInfo tensor{name_, type.value_or(ElementType::opaque), counts(arguments[2])};
    if (!as_manifest_v1_) tensor.keys = keys_;
    Strides strides = counts(arguments[3]);
    const std::uint64_t first = count(arguments[1]);
    const std::optional<std::uint64_t> bytes = checked_size(tensor.shape, *element_bytes);
    if (!bytes || strides.size() != tensor.shape.size() ||
        !fits_storage(tensor.shape, strides, static_cast<std::int64_t>(first),
                      storage.size / *element_bytes)) {
      reject("{} is {} of shape {}, strides {} and offset {}, which does not fit its storage of {} bytes",
             place(), compare::name(tensor.type), tensor.shape, strides, first, storage.size);
    }
    // Each view of a deflated storage inflates it anew.
    claimed_bytes_ += std::max(*bytes, storage.is_deflated ? storage.size : 0);
    if (claimed_bytes_ > allowed_bytes_) {
      refuse("with {} of shape {}, its tensors expand past {} bytes, the limit for a file of its size",
             place(), tensor.shape, allowed_bytes_);
    }
    Placement placement{storage.offset + first * *element_bytes, std::move(strides), storage.big_endian,
                        storage.member};
    if (!type) {
      make_opaque(tensor, placement, type_name.substr(type_name.rfind('.') + 1), *element_bytes);
      dump_.note(fmt::format("the type {} is compared as bits", in_quotes(type_name)));
    }
    dump_.add(std::move(tensor), std::move(placement));
    values_.add_gap();
  }

  const Pickle& pickle_;
  const FindStorage& find_storage_;
  BinaryDump& dump_;
  bool as_manifest_v1_ = dump_.options.as_manifest_v1;
  std::uint64_t allowed_bytes_ = kFreeExpansionBytes + kMaxDeflateRatio * dump_.file.size();
  std::uint64_t claimed_bytes_ = 0;
  std::uint64_t visits_ = 0;
  std::string name_;
  std::string keys_;
  bool in_detail_ = false;
  ValueTree values_;
};

}  // namespace

std::optional<ElementType> torch_element_type(std::string_view name) {
  using enum ElementType;
  using StorageClass = std::pair<std::string_view, ElementType>;
  // clang-format off
  static constexpr auto kStorages = std::to_array<StorageClass>({
      {"FloatStorage", f32}, {"DoubleStorage", f64}, {"HalfStorage", f16}, {"BFloat16Storage", bf16},
      {"CharStorage", i8}, {"ShortStorage", i16}, {"IntStorage", i32}, {"LongStorage", i64},
      {"ByteStorage", u8}, {"UntypedStorage", u8}, {"BoolStorage", boolean},
      {"ComplexFloatStorage", c64}, {"ComplexDoubleStorage", c128},
  });
  // clang-format on
  name.remove_prefix(name.rfind('.') + 1);
  const auto* found = std::ranges::find(kStorages, name, &StorageClass::first);
  return found == kStorages.end() ? compare::element_type_named(name) : found->second;
}

void add_saved_value(const Pickle& pickle, const FindStorage& find_storage, BinaryDump& dump) {
  SavedValue(pickle, find_storage, dump).run();
}

}  // namespace repro::dumps
