#include "src/core/validate.hpp"

#include <bit>

#include "src/core/fail.hpp"
#include "src/core/footprint.hpp"

namespace repro::core {
namespace {

// Of a matrix's elements, and of the distance between two of them. No offset in bytes can then overflow.
constexpr int kMaxElementsLog2 = 56;
constexpr std::int64_t kMaxElements = std::int64_t{1} << kMaxElementsLog2;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Status::invalid_argument, "gemm: ", parts...);
}

std::string shape(const ConstMatrixView& view) { return concatenate(view.rows, "x", view.cols); }

ConstMatrixView as_row(const ConstVectorView& vector) {
  return {vector.data, vector.dtype, 1, vector.size, 0, vector.stride};
}

bool within_limit(std::int64_t count, std::int64_t factor) {
  std::int64_t product = 0;
  return !__builtin_mul_overflow(count, factor, &product) && product <= kMaxElements &&
         product >= -kMaxElements;
}

void check_size(const char* what, const ConstMatrixView& view) {
  if (view.rows < 0 || view.cols < 0) refuse(what, " is ", shape(view), ", but sizes cannot be negative");
  if (view.rows == 0 || view.cols == 0) return;
  if (!within_limit(view.rows, view.cols) || !within_limit(view.rows - 1, view.row_stride) ||
      !within_limit(view.cols - 1, view.col_stride)) {
    refuse(what, " is ", shape(view), " with strides ", view.row_stride, " and ", view.col_stride,
           ", which spans more than 2^", kMaxElementsLog2, " elements");
  }
}

void check_shapes(const GemmArguments& arguments) {
  const auto& [a, b, c, options] = arguments;
  check_size("a", a);
  check_size("b", b);
  check_size("c", c);
  if (a.cols != b.rows) {
    refuse("a is ", shape(a), " but b is ", shape(b), ": a's columns must match b's rows");
  }
  if (c.rows != a.rows || c.cols != b.cols) {
    refuse("a is ", shape(a), " and b is ", shape(b), ", so c must be ", a.rows, "x", b.cols, ", but it is ",
           shape(c));
  }
  if (overlaps_itself(c)) {
    refuse("c is ", shape(c), " with strides ", c.row_stride, " and ", c.col_stride,
           ", so its elements overlap");
  }
  if (!options.bias) return;
  if (options.bias->size != c.cols) {
    refuse("the bias has ", options.bias->size, " values but c is ", shape(c));
  }
  check_size("the bias", as_row(*options.bias));
}

void check_types(const GemmArguments& arguments) {
  const auto& [a, b, c, options] = arguments;
  check_input_type(a.dtype);
  check_input_type(b.dtype);
  if (a.dtype != b.dtype) refuse("a is ", name(a.dtype), " but b is ", name(b.dtype));
  const auto check_wider = [input = a.dtype](const char* what, DType dtype) {
    if (dtype == input || dtype == DType::f32) return;
    refuse(what, " is ", name(dtype), " but must be ", name(input), ", as a and b are, or f32");
  };
  check_wider("c", c.dtype);
  if (options.bias) check_wider("the bias", options.bias->dtype);
}

void check_options(const GemmOptions& options) {
  if (options.mode != Mode::ordered) refuse("there is no mode ", static_cast<int>(options.mode));
  if (options.arithmetic > Arithmetic::ampere) {
    refuse("there is no arithmetic ", static_cast<int>(*options.arithmetic));
  }
  if (options.split_k < 1 || !std::has_single_bit(static_cast<std::uint64_t>(options.split_k))) {
    refuse("split_k is ", options.split_k, " but must be a power of two");
  }
}

void check_pointer(const char* what, const ConstMatrixView& view) {
  if (view.data == nullptr) refuse(what, " is null but has ", shape(view), " elements");
  if (reinterpret_cast<std::uintptr_t>(view.data) % size_of(view.dtype) != 0) {
    refuse(what, " is at ", view.data, ", but ", name(view.dtype), " needs a multiple of ",
           size_of(view.dtype));
  }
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
  check_types(arguments);
  check_shapes(arguments);
  check_options(options);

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
  const ConstMatrixView& c = arguments.c;
  check_pointer("c", c);
  const Footprint written(c);
  const auto check_input = [&](const char* what, const ConstMatrixView& view) {
    check_pointer(what, view);
    if (written.overlaps(Footprint(view))) {
      refuse("c (", shape(c), " at ", c.data, ") overlaps ", what, " (", shape(view), " at ", view.data, ")");
    }
  };
  if (problem.k > 0) {
    check_input("a", arguments.a);
    check_input("b", arguments.b);
  }
  if (arguments.options.bias) check_input("the bias", as_row(*arguments.options.bias));
}

}  // namespace repro::core
