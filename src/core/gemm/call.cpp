#include "src/core/gemm/call.hpp"

#include <algorithm>
#include <climits>
#include <vector>

#include "kernels/arith/scale_factors.hpp"
#include "src/core/gemm/types.hpp"

namespace repro::core {
namespace {

constexpr ViewChecks kGemmChecks = GemmCall::kChecks;

void check_integer_depth(std::int64_t k) {
  if (k <= kMaxIntegerDepth) return;
  fail(Status::unsupported, "gemm: K is ", k, ", but a sum of more than ", kMaxIntegerDepth,
       " i8 products could overflow; the nearest is several calls, each on a range of k");
}

// Where its matrices lie is unknown if it has pointers.
NamedView layout_to_check(const char* name, ConstMatrixBatch batch) {
  if (batch.pointers != nullptr) batch.stride = 0;
  return {name, batch};
}

void check_shapes(const GemmArguments& arguments, const GemmOptions& options) {
  const NamedView a = layout_to_check("a", arguments.a);
  const NamedView b = layout_to_check("b", arguments.b);
  const NamedView c = layout_to_check("c", arguments.c);
  for (const NamedView& named : {a, b, c}) kGemmChecks.check_layout(named);
  kGemmChecks.check_output_layout(arguments.c.pointers != nullptr ? NamedView{"c", c.view} : c);
  if (a.view.cols != b.view.rows) {
    kGemmChecks.refuse("a is ", a.shape(), " but b is ", b.shape(), ": a's columns must match b's rows");
  }
  if (c.view.rows != a.view.rows || c.view.cols != b.view.cols) {
    kGemmChecks.refuse("a is ", a.shape(), " and b is ", b.shape(), ", so c must be ", a.view.rows, "x",
                       b.view.cols, ", but it is ", c.shape());
  }
  if (options.bias) kGemmChecks.check_layout({"the bias", *options.bias});
  if (options.bias && options.bias->size != c.view.cols) {
    kGemmChecks.refuse("the bias has ", options.bias->size, " values but c is ", c.shape());
  }
  const bool sums_in_i32 = options.mode == Mode::ordered || c.view.dtype == DType::i32;
  if (a.view.dtype == DType::i8 && sums_in_i32) check_integer_depth(a.view.cols);
}

// A stride along one element is never used. Giving it the value that suits bulk copies keeps vectors on fast
// paths.
ConstMatrixView with_plain_strides(ConstMatrixView view) {
  constexpr int kAligned = 16;
  if (view.cols <= 1) view.col_stride = view.rows > 1 && view.row_stride == 1 ? kAligned : 1;
  if (view.rows <= 1) view.row_stride = view.col_stride == 1 ? kAligned : 1;
  return view;
}

BatchLayout batch_layout_of(const ConstMatrixBatch& batch) {
  if (batch.pointers != nullptr) return {0, batch.pointers};
  return {batch.count > 1 ? batch.stride * size_of(batch.first.dtype) : 0};
}

NamedView array_of_pointers(const char* name, const ConstMatrixBatch& batch) {
  static_assert(sizeof(void*) == size_of(DType::f64));
  return {name, ConstVectorView{static_cast<const void*>(batch.pointers), DType::f64, batch.count}};
}

NamedView in_batch(NamedView named, std::int64_t count, std::int64_t stride) {
  if (stride != 0 && count != 1) {
    named.count = count;
    named.batch_stride = stride;
  }
  kGemmChecks.check_layout(named);
  return named;
}

}  // namespace

GemmCall::GemmCall(const GemmArguments& arguments, const GemmOptions& options, Arithmetic tensor_cores)
    : arguments_(arguments) {
  check_options(kChecks, options);
  check_shapes(arguments, options);
  const DType a = arguments.a.first.dtype;
  const DType b = arguments.b.first.dtype;
  const DType c = arguments.c.first.dtype;
  if (options.mode == Mode::ordered) {
    problem_.arithmetic = options.arithmetic ? *options.arithmetic : default_arithmetic(a, b, tensor_cores);
    problem_.family = family_of(a, b, c, problem_.arithmetic, options);
  } else {
    check_exact_types(a, b, c, options);
    // An ordered sum into i32 is exact already. The others take alpha and beta as f64 chains do.
    mode_ = c == DType::i32 ? Mode::ordered : Mode::exact;
    problem_.arithmetic = c == DType::i32 ? Arithmetic::integer : Arithmetic::ieee;
    problem_.family = c == DType::i32 ? Family::int8 : Family::f64;
  }

  take_products();
  take_output(options);
  problem_.a = take_operand(kA, "a", arguments.a);
  problem_.b = take_operand(kB, "b", arguments.b.transposed());
  if (arguments.b.pointers == nullptr) inputs_[kB].view = arguments.b.first;
  if (options.scale_a) problem_.a.scales = take_scales(kScaleA, "scale_a", *options.scale_a, arguments.a);
  if (options.scale_b) {
    problem_.b.scales = take_scales(kScaleB, "scale_b", *options.scale_b, arguments.b.transposed());
  }

  // An alpha of either zero gives +0, from no products.
  Output& out = problem_.out;
  if (problem_.family == Family::f64 ? out.f64_epilogue.alpha == 0 : out.epilogue.alpha == 0) {
    out.epilogue.alpha = 0;
    out.f64_epilogue.alpha = 0;
    drop_products();
  } else if (!is_empty()) {
    problem_.k = arguments.a.first.cols;
  }
  if (problem_.k == 0) {
    inputs_[kA] = inputs_[kB] = {};
    problem_.a.batch = problem_.b.batch = {};
  }
  cut_k(problem_.k, options.split_k);
}

void GemmCall::cut_k(std::int64_t whole_k, std::int64_t split_k) {
  const int element_bytes = std::min(size_of(problem_.a.dtype), size_of(problem_.b.dtype));
  problem_.runs = problem_.family == Family::int8 || mode_ == Mode::exact
                      ? arith::one_run(problem_.k)
                      : arith::cut_runs(problem_.k, arith::leaf_length(whole_k, split_k, element_bytes));
}

void GemmCall::take_leaves_of_whole(std::int64_t whole_k, std::int64_t split_k) {
  if (problem_.family == Family::int8) check_integer_depth(whole_k);
  cut_k(whole_k, split_k);
}

void GemmCall::drop_products() {
  problem_.k = 0;
  problem_.runs = {};
  problem_.a.scales = problem_.b.scales = {};
  inputs_[kA] = inputs_[kB] = inputs_[kScaleA] = inputs_[kScaleB] = {};
}

GemmCall GemmCall::window_into(const Window& window, void* data) const {
  GemmCall part = *this;
  part.problem_ = problem_.within(window);
  const ConstMatrixView c = row_major(data, problem_.out.c.dtype, window.rows, window.cols);
  const ConstMatrixView plain = with_plain_strides(c);
  part.output_ = {"c", c};
  part.problem_.out.c = {data, c.dtype, plain.row_stride, plain.col_stride};
  return part;
}

void GemmCall::take_products() {
  const auto& [a, b, c, ends] = arguments_;
  if (ends) {
    inputs_[kGroupEnds] = {"group_ends", *ends};
    kChecks.check_layout(inputs_[kGroupEnds]);
    if (ends->dtype != DType::i32) kChecks.refuse("group_ends is ", name(ends->dtype), " but must be i32");
    if (ends->size != b.count) {
      kChecks.refuse("group_ends has ", ends->size, " values but b has ", b.count, " matrices");
    }
    problem_.products = b.count;
    problem_.groups = {static_cast<const std::int32_t*>(ends->data), ends->stride, true};
    return;
  }
  problem_.products = c.count;
  for (const auto& [name, count] : {std::pair{"a", a.count}, std::pair{"b", b.count}}) {
    if (c.count == 0 || (count > 0 && c.count % count == 0)) continue;
    kChecks.refuse(name, " has ", count, " matrices, which does not divide c's ", c.count);
  }
}

Operand GemmCall::take_operand(Input input, const char* name, const ConstMatrixBatch& rows_by_k) {
  const bool by_pointers = rows_by_k.pointers != nullptr;
  inputs_[input] = by_pointers ? array_of_pointers(input == kA ? "a's pointers" : "b's pointers", rows_by_k)
                               : NamedView{name, rows_by_k};
  const ConstMatrixView view = with_plain_strides(rows_by_k.first);
  return {by_pointers ? nullptr : view.data,
          view.dtype,
          view.row_stride,
          view.col_stride,
          batch_layout_of(rows_by_k),
          is_empty() ? 1 : problem_.products / rows_by_k.count};
}

Scales GemmCall::take_scales(Input input, const char* name, const Scale& scale,
                             const ConstMatrixBatch& rows_by_k) {
  const ConstMatrixView& factors = scale.factors;
  const bool by_blocks = arith::traits(scale.kind).has_blocks;
  const int row_shift = arith::traits(scale.kind).line_shift;
  const std::int64_t rows = arith::factor_rows(scale.kind, rows_by_k.first.rows);
  const std::int64_t parts = arith::factor_cols(scale.kind, rows_by_k.first.cols);
  if (factors.rows != rows || factors.cols != parts) {
    kChecks.refuse(name, " is ", factors.rows, "x", factors.cols, ", but for ", rows_by_k.first.rows,
                   " lines of K = ", rows_by_k.first.cols, " its kind needs ", rows, "x", parts);
  }
  inputs_[input] = in_batch({name, factors}, rows_by_k.count, scale.batch_stride);
  problem_.block_scales |= by_blocks;
  return {static_cast<const float*>(factors.data),
          rows > 1 ? factors.row_stride : 0,
          parts > 1 ? factors.col_stride : 0,
          inputs_[input].batch_stride,
          0,
          row_shift};
}

void GemmCall::take_output(const GemmOptions& options) {
  const bool by_pointers = arguments_.c.pointers != nullptr;
  if (by_pointers) {
    inputs_[kPointersOfC] = array_of_pointers("c's pointers", arguments_.c);
  } else {
    output_ = {"c", arguments_.c};
  }
  const ConstMatrixView c = with_plain_strides(arguments_.c.first);
  Output& out = problem_.out;
  out.rows = c.rows;
  out.cols = c.cols;
  out.c = {by_pointers ? nullptr : const_cast<void*>(c.data), c.dtype, c.row_stride, c.col_stride};
  out.batch = batch_layout_of(arguments_.c);
  if (const auto& bias = options.bias) {
    inputs_[kBias] = in_batch({"the bias", *bias}, problem_.products, options.bias_batch_stride);
    out.bias = {bias->data, bias->dtype, 0, bias->size > 1 ? bias->stride : 1};
    out.bias_batch_bytes = inputs_[kBias].batch_stride * size_of(bias->dtype);
  }
  const bool has_bias = options.bias.has_value();
  out.epilogue = {static_cast<float>(options.alpha), static_cast<float>(options.beta), has_bias};
  out.f64_epilogue = {options.alpha, options.beta, has_bias};
}

void GemmCall::check_arrays_on_host() const {
  const Groups& groups = problem_.groups;
  for (std::int64_t group = 0, begin = 0; groups.exist() && group < problem_.products; ++group) {
    const std::int64_t end = groups.ends[group * groups.stride];
    if (end < begin || end > problem_.out.rows) {
      kChecks.refuse("group_ends[", group, "] is ", end, ", but must be from ", begin,
                     " to M = ", problem_.out.rows);
    }
    begin = end;
  }

  const auto& [a, b, c, ends] = arguments_;
  if (a.pointers == nullptr && b.pointers == nullptr && c.pointers == nullptr) return;
  const auto placed = [](const char* name, ConstMatrixView view, const void* data) {
    view.data = data;
    return NamedView{name, view};
  };
  // Comparing every pair of matrices would take longer than many products. So each matrix of c is compared
  // with its own inputs, and with the next matrix of c in memory.
  for (std::int64_t product = 0; product < problem_.products; ++product) {
    const GemmProblem one = problem_.at(product);
    const NamedView written = placed("a matrix of c", c.first, one.out.c.data);
    kChecks.check_memory(written, inputs_);
    if (problem_.k == 0) continue;
    kChecks.check_memory(written, std::array{placed("a matrix of a", a.first, one.a.data),
                                             placed("a matrix of b", b.first, one.b.data)});
  }
  if (c.pointers == nullptr) return;
  std::vector<const void*> ascending(c.pointers, c.pointers + c.count);
  std::ranges::sort(ascending);
  for (std::size_t next = 1; next < ascending.size(); ++next) {
    kChecks.check_memory(placed("a matrix of c", c.first, ascending[next - 1]),
                         std::array{placed("another", c.first, ascending[next])});
  }
}

}  // namespace repro::core
