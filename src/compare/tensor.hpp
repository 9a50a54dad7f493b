// A tensor as comparisons take it: a description, and its elements in pieces.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "src/compare/element_type.hpp"

namespace repro::compare {

using Shape = std::vector<std::int64_t>;

// Everything that a file holds is compared as a tensor. This says what the tensor stands for.
enum class Role : std::uint8_t {
  tensor,
  labels,    // a hash of the words in each row of a table
  value,     // a number, a string or a list, or an archive's member that is no array
  file,      // the bytes of a file that no reader understands
  metadata,  // a value that other formats have no place for
  digits,    // for each number, a hash of what was printed and its type cannot hold
  header,    // the names of a table's columns
  remark,    // the numbers in a table's title or comment
};

struct TensorInfo {
  std::string name;  // any bytes: escape it wherever it is shown
  ElementType type = ElementType::f32;
  Shape shape;
  Role role = Role::tensor;
  std::string opaque_type = {};  // for ElementType::opaque: "text", or the file's own name for the type
  // The way to it through nested values, which tells apart what `name` does not: "a.b" in quotes is one key,
  // and [1] an integer key. Empty in formats that have only names.
  std::string keys = {};
  bool is_title = false;  // of a remark: no mark made it a comment

  [[nodiscard]] bool is_array() const { return role == Role::tensor || role == Role::labels; }
  [[nodiscard]] std::string_view type_name() const {
    return type == ElementType::opaque ? opaque_type : compare::name(type);
  }
  [[nodiscard]] bool has_layout_of(const TensorInfo& other) const {
    return type == other.type && opaque_type == other.opaque_type && shape == other.shape;
  }
};

inline constexpr std::string_view kTextType = "text";

// How a number was written, where a tensor of f64 holds all kinds. It decides which tolerances apply.
enum class WrittenAs : std::uint8_t { real, integer, word };

// Gives the elements once, in row-major order and little-endian, however they are stored.
class ElementStream {
 public:
  virtual ~ElementStream() = default;

  // Some whole elements, at any alignment, which stay valid until the next call. Empty at the end. Damage
  // that shows only while reading, such as a wrong checksum, is thrown by the call that would return the end,
  // or earlier.
  virtual std::span<const std::byte> next() = 0;
};

}  // namespace repro::compare
