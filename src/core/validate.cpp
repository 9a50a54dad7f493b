#include "src/core/validate.hpp"

#include <array>

#include "src/core/view_checks.hpp"

namespace repro::core {
namespace {

constexpr ViewChecks kChecks{"gemm"};

void check_shapes(const GemmArguments& arguments) {
  const NamedView a{"a", arguments.a};
  const NamedView b{"b", arguments.b};
  const NamedView c{"c", arguments.c};
  kChecks.check_layout(a);
  kChecks.check_layout(b);
  kChecks.check_output_layout(c);
  if (a.view.cols != b.view.rows) {
    kChecks.refuse("a is ", a.shape(), " but b is ", b.shape(), ": a's columns must match b's rows");
  }
  if (c.view.rows != a.view.rows || c.view.cols != b.view.cols) {
    kChecks.refuse("a is ", a.shape(), " and b is ", b.shape(), ", so c must be ", a.view.rows, "x",
                   b.view.cols, ", but it is ", c.shape());
  }
  const auto& bias = arguments.options.bias;
  if (!bias) return;
  if (bias->size != c.view.cols) kChecks.refuse("the bias has ", bias->size, " values but c is ", c.shape());
  kChecks.check_layout({"the bias", *bias});
}

void check_types(const GemmArguments& arguments) {
  const auto& [a, b, c, options] = arguments;
  check_input_type(a.dtype);
  check_input_type(b.dtype);
  kChecks.check_same_type({"a", a}, {"b", b});
  const auto check_wider = [input = a.dtype](const char* what, DType dtype) {
    if (dtype == input || dtype == DType::f32) return;
    kChecks.refuse(what, " is ", name(dtype), " but must be ", name(input), ", as a and b are, or f32");
  };
  check_wider("c", c.dtype);
  if (options.bias) check_wider("the bias", options.bias->dtype);
}

// A stride along one element is never used. Giving it the value that suits bulk copies keeps vectors on fast
// paths.
ConstMatrixView with_plain_strides(ConstMatrixView view) {
  if (view.cols <= 1) view.col_stride = view.rows > 1 && view.row_stride == 1 ? 8 : 1;
  if (view.rows <= 1) view.row_stride = view.col_stride == 1 ? 8 : 1;
  return view;
}

Operand operand_of(const ConstMatrixView& rows_by_k) {
  const ConstMatrixView view = with_plain_strides(rows_by_k);
  return {static_cast<const std::uint16_t*>(view.data), view.row_stride, view.col_stride};
}

}  // namespace

void check_input_type(DType input) {
  if (input != DType::bf16 && input != DType::f16) {
    fail(Status::unsupported, "gemm: ", name(input), " inputs are not offered; a and b must be bf16 or f16");
  }
}

GemmProblem make_problem(const GemmArguments& arguments, Arithmetic default_arithmetic) {
  const GemmOptions& options = arguments.options;
  kChecks.check_options(options);
  if (options.mode == Mode::exact)
    fail(Status::unsupported, "gemm: exact mode is not offered; gemv and dot have it");
  check_types(arguments);
  check_shapes(arguments);

  GemmProblem problem;
  problem.input = arguments.a.dtype;
  problem.arithmetic = options.arithmetic.value_or(default_arithmetic);
  problem.a = operand_of(arguments.a);
  problem.b = operand_of(arguments.b.transposed());

  const ConstMatrixView c = with_plain_strides(arguments.c);
  Output& out = problem.out;
  out.rows = c.rows;
  out.cols = c.cols;
  out.c = {const_cast<void*>(c.data), c.dtype, c.row_stride, c.col_stride};
  if (const auto& bias = options.bias) {
    out.bias = {bias->data, bias->dtype, 0, bias->size > 1 ? bias->stride : 1};
  }
  out.epilogue = {static_cast<float>(options.alpha), static_cast<float>(options.beta),
                  options.bias.has_value()};
  // An alpha of either zero gives +0, from no products.
  if (out.epilogue.alpha == 0) {
    out.epilogue.alpha = 0;
  } else if (c.rows > 0 && c.cols > 0) {
    problem.k = arguments.a.cols;
  }
  problem.leaves = arith::cut_leaves(problem.k, options.split_k);
  return problem;
}

void check_memory(const GemmArguments& arguments, const GemmProblem& problem) {
  std::array<NamedView, 3> inputs;
  if (problem.k > 0) inputs = {NamedView{"a", arguments.a}, NamedView{"b", arguments.b}};
  if (arguments.options.bias) inputs.back() = {"the bias", *arguments.options.bias};
  kChecks.check_memory({"c", arguments.c}, inputs);
}

}  // namespace repro::core
