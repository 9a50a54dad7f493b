#include "src/dumps/torch.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "src/dumps/faults.hpp"
#include "src/dumps/pickle.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::dumps {
namespace {

using compare::ElementType;
using Kind = Pickle::Kind;
using Value = Pickle::Value;
using Values = std::span<const Value>;

constexpr std::string_view kPickleName = "data.pkl";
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
  setting,  // holds no tensor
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
    {"__builtin__.set", Meaning::wrapper},
    {"builtins.set", Meaning::wrapper},
    {"__builtin__.complex", Meaning::setting},
    {"builtins.complex", Meaning::setting},
    {"__builtin__.bytes", Meaning::setting},
    {"_codecs.encode", Meaning::setting},
    {"argparse.Namespace", Meaning::setting},
    {"datetime.*", Meaning::setting},
    {"pathlib.*", Meaning::setting},
    {"numpy.dtype", Meaning::setting},
    {"numpy.core.multiarray.scalar", Meaning::setting},
    {"numpy._core.multiarray.scalar", Meaning::setting},
    {"torch.Size", Meaning::setting},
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

// From "torch.FloatStorage" or "torch.float8_e5m2".
std::optional<ElementType> element_type(std::string_view name) {
  using enum ElementType;
  using Storage = std::pair<std::string_view, ElementType>;
  // clang-format off
  static constexpr auto kStorages = std::to_array<Storage>({
      {"FloatStorage", f32}, {"DoubleStorage", f64}, {"HalfStorage", f16}, {"BFloat16Storage", bf16},
      {"CharStorage", i8}, {"ShortStorage", i16}, {"IntStorage", i32}, {"LongStorage", i64},
      {"ByteStorage", u8}, {"UntypedStorage", u8}, {"BoolStorage", boolean},
      {"ComplexFloatStorage", c64}, {"ComplexDoubleStorage", c128},
  });
  // clang-format on
  name.remove_prefix(name.rfind('.') + 1);
  const auto* found = std::ranges::find(kStorages, name, &Storage::first);
  return found == kStorages.end() ? compare::element_type_named(name) : found->second;
}

// All members lie in one folder, which is named after the file as it was first saved.
std::string_view within_folder(std::string_view name) { return name.substr(name.find('/') + 1); }

class Records {
 public:
  explicit Records(const ZipArchive& archive) : archive_(archive) {
    for (const ZipMember& member : archive.members()) {
      if (!members_.emplace(within_folder(member.name), members_.size()).second) {
        reject("it has the record {} twice", in_quotes(within_folder(member.name)));
      }
    }
  }

  [[nodiscard]] bool has(std::string_view name) const { return members_.contains(name); }

  [[nodiscard]] std::size_t member(std::string_view name) const {
    if (!has(name)) reject("it lacks the record {}", in_quotes(name));
    return members_.at(name);
  }

  [[nodiscard]] std::string read(std::string_view name) const {
    const std::uint64_t size = archive_.members()[member(name)].size;
    if (size > kMaxPickleBytes) refuse("its {} has {} bytes (the limit is {})", name, size, kMaxPickleBytes);
    const auto source = archive_.open(member(name), Access::forward);
    std::string bytes = source->read_string(0, size);
    source->finish();
    return bytes;
  }

  [[nodiscard]] bool are_big_endian() const {
    const std::string order = has("byteorder") ? read("byteorder") : "little";
    if (order != "little" && order != "big") reject("its byte order is {}", in_quotes(order));
    return order == "big";
  }

 private:
  const ZipArchive& archive_;
  std::map<std::string_view, std::size_t> members_;
};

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

// Walks the saved value, and names each tensor by the keys and indices that lead to it.
class TensorFinder {
 public:
  TensorFinder(const ZipArchive& archive, const Records& records, BinaryDump& dump)
      : archive_(archive),
        records_(records),
        dump_(dump),
        pickle_(records.read(kPickleName)),
        big_endian_(records.are_big_endian()),
        allowed_bytes_(kFreeExpansionBytes + kMaxDeflateRatio * archive.file().size()) {}

  void run() {
    visit(pickle_.root(), 0);
    if (passed_over_ == 0) return;
    dump_.note(fmt::format("passed over {} that {}: {}{}",
                           passed_over_ == 1 ? "1 value" : fmt::format("{} values", passed_over_),
                           passed_over_ == 1 ? "is no tensor" : "are no tensors",
                           fmt::join(first_passed_over_, ", "),
                           passed_over_ > first_passed_over_.size() ? ", ..." : ""));
  }

 private:
  [[nodiscard]] std::string place() const { return name_.empty() ? "the saved value" : in_quotes(name_); }

  void count_visit(int depth) {
    if (depth > kMaxDepth) refuse("its values nest more than {} deep, or hold themselves", kMaxDepth);
    if (++visits_ > kMaxVisits) refuse("it holds more than {} values, which is the limit", kMaxVisits);
  }

  void visit(Value value, int depth) {
    count_visit(depth);
    const Kind kind = pickle_.kind(value);
    if (kind == Kind::tuple || kind == Kind::list) {
      std::size_t index = 0;
      for (const Value item : pickle_.items(value, kind)) visit_part(std::to_string(index++), item, depth);
    } else if (kind == Kind::dict) {
      visit_pairs(pickle_.items(value, kind), depth);
    } else if (kind == Kind::call) {
      const Values call = pickle_.items(value, kind);
      visit_call(call[0], call[1], call.subspan(2), depth);
    } else if (kind == Kind::persistent) {
      refuse("{} is a bare storage; save a tensor", place());
    } else {
      pass_over();
    }
  }

  void visit_part(std::string_view key, Value value, int depth) {
    const std::size_t length = name_.size();
    if (length + key.size() >= kMaxNameBytes)
      refuse("a name in it reaches the limit of {} bytes", kMaxNameBytes);
    if (length > 0) name_ += '.';
    name_ += key;
    visit(value, depth + 1);
    name_.resize(length);
  }

  void visit_pairs(Values items, int depth) {
    if (items.size() % 2 != 0) reject("its pickle has a key without a value");
    for (std::size_t i = 0; i < items.size(); i += 2) {
      visit_part(key_text(items[i], depth).value_or(fmt::format("#{}", i / 2)), items[i + 1], depth);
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

  void visit_call(Value callable, Value arguments, Values added, int depth) {
    count_visit(depth);
    // Pickle reaches a nested class, or a method, through another call.
    const std::string name =
        pickle_.kind(callable) == Kind::global ? pickle_.global_name(callable) : "a computed type";
    const Callable* known = find_callable(name);
    if (known == nullptr) {
      refuse(
          "{} is a Python object ({}), which only running code could rebuild; save tensors in dicts, lists "
          "or tuples, such as a state_dict()",
          place(), in_quotes(name));
    }
    const auto at_least = [&](std::size_t count) { return pickle_.items(arguments, Kind::tuple, count); };
    switch (known->meaning) {
      case Meaning::tensor: return add_tensor(at_least(4), std::nullopt, 6);
      case Meaning::typed_tensor: return add_tensor(at_least(7), at_least(7)[6], 7);
      case Meaning::wrapper: return visit(at_least(1)[0], depth + 1);
      case Meaning::subclass: return visit_call(at_least(3)[0], at_least(3)[2], {}, depth + 1);
      case Meaning::dict:
        // Python 2 passed the items as an argument.
        if (!at_least(0).empty() && pickle_.kind(at_least(1)[0]) == Kind::list)
          visit(at_least(1)[0], depth + 1);
        return visit_pairs(added, depth);
      case Meaning::setting: return pass_over();
      case Meaning::unreadable_tensor: refuse("{} is {}", place(), known->advice);
    }
  }

  void pass_over() {
    constexpr std::size_t kMostShown = 3;
    if (++passed_over_ <= kMostShown) first_passed_over_.push_back(place());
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
    const Values storage = pickle_.items(pickle_.items(arguments[0], Kind::persistent)[0], Kind::tuple, 5);
    const std::string type_name = pickle_.global_name(dtype.value_or(storage[1]));
    const std::optional<ElementType> type = element_type(type_name);
    if (!type) refuse("{} has the unknown type {}", place(), in_quotes(type_name));
    const std::size_t index =
        records_.member(fmt::format("data/{}", pickle_.string(storage[2]).substr(0, kMaxNameBytes)));
    const ZipMember& member = archive_.members()[index];

    compare::TensorInfo tensor{name_, *type, counts(arguments[2])};
    Strides strides = counts(arguments[3]);
    const std::uint64_t first = count(arguments[1]);
    const std::optional<std::uint64_t> bytes = checked_bytes(tensor);
    if (!bytes || strides.size() != tensor.shape.size() ||
        !fits_storage(tensor.shape, strides, static_cast<std::int64_t>(first),
                      member.size / size_of(*type))) {
      reject("{} is {} of shape [{}], strides [{}] and offset {}, which does not fit its storage of {} bytes",
             place(), compare::name(*type), fmt::join(tensor.shape, ", "), fmt::join(strides, ", "), first,
             member.size);
    }
    // Each view of a deflated storage inflates it anew.
    claimed_bytes_ += std::max(*bytes, member.is_deflated ? member.size : 0);
    if (claimed_bytes_ > allowed_bytes_) {
      refuse("with {} of shape [{}], its tensors expand past {} bytes, the limit for a file of its size",
             place(), fmt::join(tensor.shape, ", "), allowed_bytes_);
    }
    dump_.add(std::move(tensor), {first * size_of(*type), std::move(strides), big_endian_, index});
  }

  const ZipArchive& archive_;
  const Records& records_;
  BinaryDump& dump_;
  Pickle pickle_;
  bool big_endian_;
  std::uint64_t allowed_bytes_;
  std::uint64_t claimed_bytes_ = 0;
  std::uint64_t visits_ = 0;
  std::string name_;
  std::size_t passed_over_ = 0;
  std::vector<std::string> first_passed_over_;
};

}  // namespace

bool is_torch_archive(const ZipArchive& archive) {
  return std::ranges::any_of(
      archive.members(), [](const ZipMember& member) { return within_folder(member.name) == kPickleName; });
}

void read_torch(ZipArchive& archive, BinaryDump& dump) {
  archive.waive_absent_checksums();
  const Records records(archive);
  if (records.has("constants.pkl")) {
    refuse("it is a TorchScript module; save its state_dict(), or in C++ use torch::pickle_save");
  }
  TensorFinder(archive, records, dump).run();
}

}  // namespace repro::dumps
