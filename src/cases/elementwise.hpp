// A seeded `cast`, `unary`, `binary` or `gated_activation`.
#pragma once

#include <variant>

#include "repro/elementwise.hpp"
#include "src/cases/matrix_operands.hpp"

namespace repro::cases {

// What a call's other input is.
enum class OtherInput : std::uint8_t {
  whole,
  row,     // the same for all rows
  column,  // one value for each row
  number,
  number_first,  // x is the number
};

struct ElementwiseSpec {
  // The first alternative is a cast, and the last a gated activation.
  std::variant<std::monostate, Unary, Binary, Activation> function = {};
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  DType input = DType::f32;
  DType out = DType::f32;
  Values values = Values::fine_normal;
  Storage input_storage = Storage::rows;
  Storage out_storage = Storage::rows;
  OtherInput other = OtherInput::whole;
  double number = 0;
  std::optional<DType> other_type = std::nullopt;  // if it is not the input's
  std::int64_t matrices = 1;
  bool in_place = false;  // the output is then the input
  std::uint64_t seed = 1;
};

std::string describe(const ElementwiseSpec& spec);
Cost cost(const ElementwiseSpec& spec);
// The input, and then the other, which the call may not use.
MatrixOperands operands_of(const ElementwiseSpec& spec);
PlacedCase place(const ElementwiseSpec& spec, Device device);

std::vector<Golden<ElementwiseSpec>> golden_elementwise();

}  // namespace repro::cases
