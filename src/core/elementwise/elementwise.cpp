#include "repro/elementwise.hpp"

#include <algorithm>
#include <cstdlib>

#include "kernels/arith/float_environment.hpp"
#include "src/core/backend.hpp"
#include "src/core/elementwise/call.hpp"
#include "src/core/elementwise/tensor_checks.hpp"

namespace repro {
namespace {

using elementwise::Formula;

struct ElementwiseInput {
  const char* name = nullptr;
  const ConstTensorView* tensor = nullptr;  // null for a number, or an absent input
  double number = 0;
};
using ElementwiseInputs = std::array<ElementwiseInput, 2>;

ElementwiseInput input_from(const char* what, const TensorOrNumber& given) {
  return {what, given.tensor ? &*given.tensor : nullptr, given.number};
}

void check_broadcast(const core::ViewChecks& checks, const core::NamedTensor& input,
                     const core::NamedTensor& out) {
  const int missing = out.view.dimensions - input.view.dimensions;
  bool fits = missing >= 0;
  for (int i = 0; fits && i < input.view.dimensions; ++i)
    fits = input.view.shape[i] == 1 || input.view.shape[i] == out.view.shape[missing + i];
  if (fits) return;
  checks.refuse(input.name, " has the shape ", input.shape(), ", which cannot be broadcast to out's, ",
                out.shape());
}

// Along the dimension that has `from_last` others after it.
std::int64_t broadcast_stride(const ConstTensorView* view, int from_last) {
  if (view == nullptr || from_last >= view->dimensions) return 0;
  const int dimension = view->dimensions - 1 - from_last;
  return view->shape[dimension] == 1 ? 0 : view->strides[dimension];
}

bool continues_axis(const ElementwiseProblem::Axis& inner, const ElementwiseProblem::Axis& outer) {
  return std::ranges::equal(inner.strides, outer.strides, {},
                            [&](auto stride) { return stride * inner.size; });
}

void set_axes(ElementwiseProblem& problem, const ElementwiseInputs& inputs, const ConstTensorView& out) {
  ElementwiseProblem::Axis* axes = problem.axes;
  int count = 0;
  for (int from_last = 0; from_last < out.dimensions; ++from_last) {
    const ElementwiseProblem::Axis axis{
        out.shape[out.dimensions - 1 - from_last],
        {broadcast_stride(&out, from_last), broadcast_stride(inputs[0].tensor, from_last),
         broadcast_stride(inputs[1].tensor, from_last)}};
    if (axis.size == 1) continue;
    int place = count++;
    for (; place > 0 && std::abs(axes[place - 1].strides[0]) > std::abs(axis.strides[0]); --place)
      axes[place] = axes[place - 1];
    axes[place] = axis;
  }
  for (int i = 1; i < count; ++i) {
    if (continues_axis(axes[problem.axis_count - 1], axes[i])) {
      axes[problem.axis_count - 1].size *= axes[i].size;
    } else {
      axes[problem.axis_count++] = axes[i];
    }
  }
}

bool is_output_itself(const ElementwiseProblem& problem, int input) {
  const ElementwiseProblem::Operand& out = problem.operands[ElementwiseProblem::kOut];
  return problem.operands[input].data == out.data && problem.operands[input].dtype == out.dtype &&
         std::all_of(problem.axes, problem.axes + problem.axis_count, [=](const auto& axis) {
           return axis.strides[input] == axis.strides[ElementwiseProblem::kOut];
         });
}

// f32 has over twice the bits of a 16-bit type, so rounding twice is harmless if the inputs are of that type.
bool may_round_twice(Formula formula, const ElementwiseInputs& inputs, DType out) {
  using enum Formula;
  const bool is_exact =
      formula == copy || formula == negate || formula == abs || formula == maximum || formula == minimum;
  return arith::is_half(out) && !is_exact && std::ranges::any_of(inputs, [=](const ElementwiseInput& input) {
           const auto number = static_cast<float>(input.number);
           return input.tensor != nullptr ? input.tensor->dtype != out
                                          : arith::widen(arith::narrow(number, out), out) != number;
         });
}

// Some constant exponents give the same bits faster.
Formula formula_for_exponent(float exponent) {
  if (exponent == -1) return Formula::reciprocal;
  if (exponent == 1) return Formula::copy;
  if (exponent == 2) return Formula::square;
  return exponent == 3 ? Formula::cube : Formula::pow;
}

void run_elementwise(const Context& context, const char* operation, Formula formula,
                     const ElementwiseInputs& inputs, const ConstTensorView& out_view,
                     Activation activation = {}) {
  const cpu::DefaultFloatEnvironment environment;
  core::ElementwiseCall call{{{operation}}};
  const core::ViewChecks& checks = call.checks;
  ElementwiseProblem& problem = call.problem;
  const auto add_operand = [&](int place, const core::NamedTensor& tensor) {
    if (!is_arithmetic(formula)) check_below_f64(checks, tensor.name, tensor.view.dtype);
    problem.in_f64 = problem.in_f64 || tensor.view.dtype == DType::f64;
    problem.operands[place] = {tensor.view.data, tensor.view.dtype};
    return tensor.cover();
  };

  const core::NamedTensor out{"out", out_view};
  check_output_tensor(checks, out);
  call.output = add_operand(ElementwiseProblem::kOut, out);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    problem.operands[ElementwiseProblem::kX + i].number = inputs[i].number;
    if (inputs[i].tensor == nullptr) continue;
    const core::NamedTensor input{inputs[i].name, *inputs[i].tensor};
    check_tensor(checks, input);
    check_broadcast(checks, input, out);
    call.inputs[i] = add_operand(ElementwiseProblem::kX + i, input);
    if (formula == Formula::gated) checks.check_same_type(call.inputs[i], call.output);
  }
  if (call.output.empty()) return;

  set_axes(problem, inputs, out_view);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (is_output_itself(problem, ElementwiseProblem::kX + i)) call.inputs[i] = {};
  }
  const bool has_constant_exponent =
      formula == Formula::pow && inputs[0].tensor != nullptr && inputs[1].tensor == nullptr;
  problem.formula =
      has_constant_exponent ? formula_for_exponent(static_cast<float>(inputs[1].number)) : formula;
  problem.activation = activation;
  problem.may_round_twice = may_round_twice(problem.formula, inputs, out_view.dtype);
  core::Backend::of(context).run(call);
}

void check_function(const char* operation, auto function, auto last) {
  if (function > last)
    core::ViewChecks{operation}.refuse("there is no function ", static_cast<int>(function));
}

}  // namespace

std::string_view name(Unary function) {
  constexpr std::array kNames{"negate", "abs",  "reciprocal", "sqrt", "rsqrt", "exp", "exp2", "expm1",
                              "log",    "log2", "log1p",      "tanh", "sin",   "cos", "erf"};
  static_assert(kNames.size() == static_cast<std::size_t>(Unary::erf) + 1);
  return function <= Unary::erf ? kNames[static_cast<std::size_t>(function)] : "unknown";
}

std::string_view name(Binary function) {
  constexpr std::array kNames{"add", "subtract", "multiply", "divide", "maximum", "minimum", "pow"};
  static_assert(kNames.size() == static_cast<std::size_t>(Binary::pow) + 1);
  return function <= Binary::pow ? kNames[static_cast<std::size_t>(function)] : "unknown";
}

void cast(const Context& context, const ConstTensorView& x, const TensorView& out) {
  run_elementwise(context, "cast", Formula::copy, {{{"x", &x}}}, out);
}

void unary(const Context& context, Unary function, const ConstTensorView& x, const TensorView& out) {
  check_function("unary", function, Unary::erf);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is a literal.
  run_elementwise(context, name(function).data(), elementwise::formula_of(function), {{{"x", &x}}}, out);
}

void binary(const Context& context, Binary function, const TensorOrNumber& x, const TensorOrNumber& y,
            const TensorView& out) {
  check_function("binary", function, Binary::pow);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is a literal.
  run_elementwise(context, name(function).data(), elementwise::formula_of(function),
                  {input_from("x", x), input_from("y", y)}, out);
}

void gated_activation(const Context& context, Activation function, const ConstTensorView& gate,
                      const ConstTensorView& up, const TensorView& out) {
  check_function("gated_activation", function, Activation::gelu_tanh);
  run_elementwise(context, "gated_activation", Formula::gated, {{{"gate", &gate}, {"up", &up}}}, out,
                  function);
}

}  // namespace repro
