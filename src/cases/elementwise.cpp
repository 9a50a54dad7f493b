#include "src/cases/elementwise.hpp"

#include <array>

#include "src/core/fail.hpp"

namespace repro::cases {
namespace {

std::string name_of_function(const ElementwiseSpec& spec) {
  if (const auto* function = std::get_if<Unary>(&spec.function)) return std::string(name(*function));
  if (std::holds_alternative<std::monostate>(spec.function)) return "cast";
  constexpr std::array kOthers{"a tensor", "a row", "a column", "a number", "a number first"};
  const auto* function = std::get_if<Binary>(&spec.function);
  return core::concatenate(
      function != nullptr
          ? std::string(name(*function))
          : core::concatenate("gated activation ", static_cast<int>(std::get<Activation>(spec.function))),
      " with ", kOthers.at(static_cast<std::size_t>(spec.other)), " (",
      spec.other >= OtherInput::number ? core::concatenate(spec.number)
                                       : name(spec.other_type.value_or(spec.input)),
      ")");
}

}  // namespace

std::string describe(const ElementwiseSpec& spec) {
  return core::concatenate(
      name_of_function(spec), ", ", spec.matrices, "x", spec.rows, "x", spec.cols, ", ", name(spec.values),
      " ", name(spec.input), " in ", name(spec.input_storage), " to ",
      spec.in_place ? "itself" : core::concatenate(name(spec.out), " in ", name(spec.out_storage)), ", seed ",
      spec.seed);
}

Cost cost(const ElementwiseSpec& spec) {
  const auto count = static_cast<double>(spec.matrices * spec.rows * spec.cols);
  const bool has_two =
      std::holds_alternative<Binary>(spec.function) || std::holds_alternative<Activation>(spec.function);
  const int other_bytes =
      has_two && spec.other == OtherInput::whole ? size_of(spec.other_type.value_or(spec.input)) : 0;
  return {count, count * (size_of(spec.input) + other_bytes),
          count * size_of(spec.in_place ? spec.input : spec.out)};
}

MatrixOperands operands_of(const ElementwiseSpec& spec) {
  HostMatrix input(spec.input, spec.rows, spec.cols, spec.input_storage, 0, {spec.matrices});
  const bool is_row = spec.other == OtherInput::row;
  HostMatrix other(spec.other_type.value_or(spec.input), is_row ? 1 : spec.rows,
                   spec.other == OtherInput::column ? 1 : spec.cols, spec.input_storage, 0,
                   {is_row ? 1 : spec.matrices});
  input.fill(spec.values, 2 * spec.seed);
  other.fill(spec.values, 2 * spec.seed + 1);
  return {{input, other},
          spec.in_place ? input
                        : HostMatrix(spec.out, spec.rows, spec.cols, spec.out_storage, 0, {spec.matrices})};
}

PlacedCase place(const ElementwiseSpec& spec, Device device) {
  return place_operands(spec, device, [spec](const Context& context, const PlacedOperands& placed) {
    const TensorView out = stack_as_tensor(placed.out);
    const TensorView x = spec.in_place ? out : stack_as_tensor(placed.inputs[0]);
    const TensorView y = stack_as_tensor(placed.inputs[1]);
    if (const auto* function = std::get_if<Unary>(&spec.function)) return unary(context, *function, x, out);
    if (const auto* function = std::get_if<Activation>(&spec.function))
      return gated_activation(context, *function, x, y, out);
    const auto* function = std::get_if<Binary>(&spec.function);
    if (function == nullptr) return cast(context, x, out);
    if (spec.other == OtherInput::number_first) return binary(context, *function, spec.number, x, out);
    binary(context, *function, x, spec.other == OtherInput::number ? TensorOrNumber(spec.number) : y, out);
  });
}

std::vector<Golden<ElementwiseSpec>> golden_elementwise() {
  using enum DType;
  using enum Storage;
  using enum Values;
  using enum OtherInput;
  return {
      {{{}, 5, 130, f64, bf16, spread}, 0x8d5105263c2007d6},
      {{{}, 5, 130, f32, f16, any_bits, columns}, 0xe6b6d2149e412ab3},
      {{Unary::negate, 3, 130, bf16, bf16, any_bits}, 0x94bd83d0dadb13fc},
      {{Unary::abs, 3, 130, f32, f32, any_bits}, 0x0505b191663f434d},
      {{Unary::reciprocal, 3, 130, f32, f32, any_bits}, 0xcbd9df1ed3b291ed},
      {{Unary::sqrt, 3, 130, f64, f64, any_bits}, 0x8f5ed45d8cac9ab0},
      {{Unary::rsqrt, 9, 130, f32, f32, any_bits}, 0x97fc14931470730f},
      {{Unary::exp, 9, 130, f32, f32}, 0xa9804a11d8dea16a},
      {{Unary::exp, 9, 130, f16, f16, any_bits, misaligned_rows, columns}, 0xfd7d579469df7f47},
      {{Unary::exp2, 9, 130, f32, f32, spread}, 0x7fdca0a15fcb9f1c},
      {{Unary::expm1, 9, 130, f32, f32, spread}, 0x888513c35ab388d2},
      {{Unary::log, 9, 130, f32, f32, any_bits}, 0x5915f7b36184a2b3},
      {{Unary::log2, 9, 130, bf16, f32, any_bits}, 0x848e59c7ad9bd5b5},
      {{Unary::log1p, 9, 130, f32, f32, spread}, 0xcab632b142b33626},
      {{Unary::tanh, 9, 130, f32, f32}, 0xc73e5f99479b8c55},
      {{Unary::tanh, 9, 130, bf16, bf16, special}, 0x1f0c7d4edf1f8ef0},
      {{Unary::sin, 9, 130, f32, f32, any_bits}, 0x8e53b465571c326f},
      {{Unary::cos, 9, 130, f32, bf16, any_bits}, 0xa550e40b2bab87a3},
      {{Unary::erf, 9, 130, f32, f32}, 0xa605b24e4d3a0e51},
      {{Binary::add, 9, 130, bf16, bf16, spread, rows, rows, row}, 0xc14c471c46bbce9c},
      {{Binary::subtract, 9, 130, f32, f16, special, reversed}, 0x9e697c2cf6432a8c},
      {{Binary::multiply, 9, 130, bf16, bf16, normal, rows, rows, number, 0.1}, 0xb71d9bae4832d82a},
      {{Binary::divide, 9, 130, f32, f32, any_bits, rows, rows, column}, 0x1d8bdbfc0c44c511},
      {{Binary::maximum, 9, 130, f16, f16, sparse}, 0x882a79c30fbb2306},
      {{Binary::minimum, 9, 130, f64, f64, special}, 0x6388c2ca627eb353},
      {{Binary::pow, 9, 130, f32, f32, full_precision}, 0x609a5174d6356eb5},
      {{Binary::pow, 9, 130, bf16, bf16, normal, rows, rows, number, 3}, 0x562a993d8d7d1f9f},
      {{Binary::pow, 9, 130, f32, f32, normal, rows, rows, number_first, 500000}, 0x988b350e3bdfb35a},
      {{Activation::silu, 9, 130, bf16, bf16}, 0x2454422840942a0a},
      {{Activation::gelu_tanh, 9, 130, f32, f32, special}, 0xe2af43cc2e0eb59e},
  };
}

}  // namespace repro::cases
