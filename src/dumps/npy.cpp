#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstring>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/readers.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::dumps {
namespace {

using compare::ElementType;

// NumPy's own default.
constexpr std::uint32_t kMaxDictBytes = 10'000;

struct Header {
  std::string descr;
  bool fortran_order = false;
  compare::Shape shape;
  std::uint64_t data_start = 0;
};

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class DictParser {
 public:
  explicit DictParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<compare::Shape> shape;
    expect("{");
    list_until("}", [&] {
      const std::string key = string();
      expect(":");
      if (key == "descr" && !descr) {
        descr = accept("[") ? fields() : string();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape" && !shape) {
        shape.emplace();
        expect("(");
        list_until(")", [&] { shape->push_back(size()); });
      } else {
        reject("its header has the unknown or repeated key {}", in_quotes(key));
      }
    });
    skip_spaces();
    if (!rest_.empty()) fail("nothing more");
    if (!descr || !fortran_order || !shape) reject("its header lacks descr, fortran_order or shape");
    return {*descr, *fortran_order, *shape};
  }

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    reject("its header should have {} at {}", expected, in_quotes(rest_.substr(0, 24)));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(in_quotes(token));
  }

  template <class Item>
  void list_until(std::string_view end, const Item& item) {
    while (!accept(end)) {
      item();
      if (!accept(",")) return expect(end);
    }
  }

  std::string string() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!accept(quote)) continue;
      std::string text(rest_.substr(0, rest_.find(quote)));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    fail("a string");
  }

  // The rest of a list of a record's fields, as it is written.
  std::string fields() {
    std::string text = "[";
    for (int depth = 1; depth > 0;) {
      skip_spaces();
      if (rest_.empty()) fail("the end of its fields");
      if (rest_.starts_with('\'') || rest_.starts_with('"')) {
        text.append("'").append(string()).append("'");
        continue;
      }
      depth += rest_.starts_with('[') ? 1 : rest_.starts_with(']') ? -1 : 0;
      text += rest_.front();
      rest_.remove_prefix(1);
    }
    return text;
  }

  std::int64_t size() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) fail("a size from 0 to 2^63 - 1");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // from Python 2
    return value;
  }

  std::string_view rest_;
};

Header read_header(ByteSource& source, std::uint64_t size) {
  std::uint64_t position = 0;
  const auto take = [&](std::size_t count) {
    if (count > size - position) reject("it ends within its header, after {} bytes", size);
    position += count;
    return source.read_string(position - count, count);
  };
  if (const std::string magic = take(kNpyMagic.size()); magic != kNpyMagic) {
    reject("it starts with {}, not with NumPy's mark", in_quotes(magic));
  }
  const std::string version = take(2);
  const auto major = static_cast<std::uint8_t>(version[0]);
  const auto minor = static_cast<std::uint8_t>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    refuse("its npy version is {}.{}, but only 1.0, 2.0 and 3.0 are known", major, minor);
  }
  const std::string length_field = take(major == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  if (length > kMaxDictBytes)
    refuse("it claims a header of {} bytes (the limit is {})", length, kMaxDictBytes);
  Header header = DictParser(take(length)).parse();
  header.data_start = position;
  return header;
}

// The descr without its byte order: "f4".
std::string_view type_code(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
}

// The types that NumPy lacks, as ml_dtypes saves them, leave only their size in the file.
ElementType unnamed_type(std::string_view code, BinaryDump& dump) {
  if (const auto type = dump.options.type; type && code == fmt::format("V{}", size_of(*type))) return *type;
  if (code == "V2") {
    dump.note("2-byte elements of no stated type are read as bf16; --dtype names another");
    return ElementType::bf16;
  }
  if (code == "V1") {
    dump.note("1-byte elements of no stated type are read as u8; --dtype names another, such as e4m3");
    return ElementType::u8;
  }
  return ElementType::opaque;
}

ElementType element_type(const std::string& descr, BinaryDump& dump) {
  using enum ElementType;
  using Spelling = std::pair<std::string_view, ElementType>;
  // clang-format off
  static constexpr auto kTypes = std::to_array<Spelling>({
      {"b1", boolean}, {"i1", i8}, {"i2", i16}, {"i4", i32}, {"i8", i64},
      {"u1", u8}, {"u2", u16}, {"u4", u32}, {"u8", u64},
      {"f1", e5m2}, {"f2", f16}, {"f4", f32}, {"f8", f64}, {"f16", long_double},
      {"c8", c64}, {"c16", c128}, {"c32", long_double},
  });
  // clang-format on
  const std::string_view code = type_code(descr);
  if (code.starts_with('V')) return unnamed_type(code, dump);
  if (code.starts_with('O') || code.find("'|O'") != std::string_view::npos)
    refuse("it holds pickled Python objects; save an array of numbers");
  const auto* found = std::ranges::find(kTypes, code, &Spelling::first);
  return found == kTypes.end() ? opaque : found->second;
}

// "c4", "U12" and "M8[ns]" state it. A record's is what the data leaves for each.
std::int64_t opaque_element_bytes(const Header& header, std::uint64_t data_bytes) {
  const std::string_view code = type_code(header.descr);
  if (code.starts_with('[')) {
    const std::uint64_t count = checked_size(header.shape, 1).value_or(0);
    return count == 0 ? 1 : static_cast<std::int64_t>(data_bytes / count);
  }
  std::uint32_t units = 0;
  if (code.empty() || std::isalpha(static_cast<unsigned char>(code[0])) == 0 ||
      std::from_chars(code.data() + 1, code.data() + code.size(), units).ec != std::errc()) {
    refuse("its type, {}, states no size", in_quotes(header.descr));
  }
  return std::int64_t{units} * (code[0] == 'U' ? 4 : 1);
}

void add_array(const Header& header, std::uint64_t size, std::string name, std::size_t member,
               BinaryDump& dump) {
  compare::TensorInfo tensor{std::move(name), element_type(header.descr, dump), header.shape};
  const bool is_split = type_code(header.descr) == "c32";
  if (is_split) {
    tensor.shape.push_back(2);
    dump.note("complex long doubles are read as pairs, along one more axis");
  }
  const bool is_opaque = tensor.type == ElementType::opaque;
  const std::int64_t element_bytes = is_opaque ? opaque_element_bytes(header, size - header.data_start)
                                               : static_cast<std::int64_t>(size_of(tensor.type));
  if (!checked_size(tensor.shape, 1) ||
      checked_size(tensor.shape, element_bytes) != size - header.data_start) {
    reject("it is {} of shape {}, which does not fit its {} bytes of data",
           is_opaque ? in_quotes(header.descr) : std::string(compare::name(tensor.type)), tensor.shape,
           size - header.data_start);
  }
  Placement placement{
      .offset = header.data_start, .big_endian = header.descr.starts_with('>'), .member = member};
  if (header.fortran_order) {
    std::int64_t step = is_split ? 2 : 1;
    for (const std::int64_t length : header.shape)
      placement.strides.push_back(std::exchange(step, step * length));
    if (is_split) placement.strides.push_back(1);
  }
  if (is_opaque) {
    make_opaque(tensor, placement, header.descr, element_bytes);
    if (type_code(header.descr).find_first_of("SU") == 0) {
      tensor.role = compare::Role::value;
    } else {
      dump.note(fmt::format("the type {} is compared as bits", in_quotes(header.descr)));
    }
  }
  dump.add(std::move(tensor), std::move(placement));
}

}  // namespace

void read_npy(BinaryDump& dump) {
  add_array(read_header(*dump.file.open(), dump.file.size()), dump.file.size(), "", 0, dump);
}

void read_npz(BinaryDump& dump) {
  constexpr std::string_view kSuffix = ".npy";
  const std::vector<ZipMember>& members = dump.archive->members();
  const auto is_array = [&](const ZipMember& member) { return member.name.ends_with(kSuffix); };
  if (!members.empty() && std::ranges::none_of(members, is_array)) {
    throw NotUnderstood("it is a zip archive with neither NumPy's .npy members nor PyTorch's data.pkl");
  }
  for (std::size_t index = 0; index < members.size(); ++index) {
    const ZipMember& member = members[index];
    if (!is_array(member)) {
      if (!member.name.ends_with('/') || member.size > 0)
        dump.add(bytes_tensor(member.name, member.size, compare::Role::value), {.member = index});
      continue;
    }
    try {
      const Header header = read_header(*dump.archive->open(index, Access::forward), member.size);
      add_array(header, member.size, member.name.substr(0, member.name.size() - kSuffix.size()), index, dump);
    } catch (const Damage& error) {
      reject("in member {}, {}", in_quotes(member.name), error.what());
    } catch (const std::runtime_error& error) {
      refuse("in member {}, {}", in_quotes(member.name), error.what());
    }
  }
}

}  // namespace repro::dumps
