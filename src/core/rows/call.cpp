#include "src/core/rows/call.hpp"

#include <algorithm>
#include <utility>

#include "kernels/arith/float_environment.hpp"
#include "src/core/backend.hpp"
#include "src/core/reduce/call.hpp"

namespace repro::core {
namespace {

// A stride along one element is never used. These values keep such views on the fast paths.
template <class Void>
StridedRows<Void> strided_rows(const BasicMatrixBatch<Void>& batch) {
  const BasicMatrixView<Void>& first = batch.first;
  return {first.data, first.dtype, batch.count > 1 ? batch.stride : 0, first.rows > 1 ? first.row_stride : 0,
          first.cols > 1 ? first.col_stride : 1};
}

// Of two views with one shape.
bool coincide(const NamedView& left, const NamedView& right) {
  const ConstMatrixView& a = left.view;
  const ConstMatrixView& b = right.view;
  return a.data == b.data && size_of(a.dtype) == size_of(b.dtype) &&
         left.batch_stride == right.batch_stride && (a.rows == 1 || a.row_stride == b.row_stride) &&
         (a.cols == 1 || a.col_stride == b.col_stride);
}

// The kernels of sums need not hold a row, so they can spread it over a whole GPU or stream through it. They
// also read rows that interleave faster.
bool suits_sum_kernels(const RowsProblem& problem) {
  const bool is_long = problem.length > 1 << 17 || (problem.length > 1 << 15 && problem.rows > 64);
  return problem.operation == RowOperation::mean && problem.rows == problem.matrix_rows &&
         problem.works_in_f64 == (problem.x.dtype == DType::f64) &&
         (is_long || (problem.length > 0 && problem.rows_interleave()));
}

}  // namespace

RowsCall::RowsCall(const char* name, RowOperation operation, const ConstRows& x) : checks{name} {
  inputs_[0] = {"x", x.batch};
  problem.operation = operation;
  problem.x = read("x", x);
  problem.matrix_rows = x.batch.first.rows;
  problem.length = x.batch.first.cols;
  if (__builtin_mul_overflow(x.batch.count, problem.matrix_rows, &problem.rows)) {
    checks.refuse("x is ", inputs_[0].shape(), ", which is too many rows");
  }
}

NamedView RowsCall::named_like_x(const char* name, const ConstRows& rows) const {
  if (rows.batch.pointers != nullptr) {
    fail(Status::unsupported, checks.operation, ": ", name, " is a batch of pointers, but must be strided");
  }
  const NamedView named{name, rows.batch};
  const NamedView& x = inputs_[0];
  checks.check_layout(named);
  if (named.count != x.count || named.view.rows != x.view.rows || named.view.cols != x.view.cols) {
    checks.refuse("x is ", x.shape(), " but ", name, " is ", named.shape());
  }
  return named;
}

void RowsCall::check_one_for_each_row(const char* name, std::int64_t size) const {
  if (size != problem.rows)
    checks.refuse("x has ", problem.rows, " rows but ", name, " has ", size, " elements");
}

StridedRows<const void> RowsCall::read(const char* name, const ConstRows& rows) {
  inputs_[input_count_++] = named_like_x(name, rows);
  problem.works_in_f64 |= rows.batch.first.dtype == DType::f64;
  return strided_rows(rows.batch);
}

StridedRows<const void> RowsCall::read(const char* name, const ConstVectorView& columns) {
  const NamedView& named = inputs_[input_count_++] = {name, columns};
  checks.check_layout(named);
  if (columns.size != problem.length) {
    checks.refuse("x has ", problem.length, " columns but ", name, " has ", columns.size, " elements");
  }
  problem.works_in_f64 |= columns.dtype == DType::f64;
  return strided_rows(ConstMatrixBatch{1, named.view});
}

StridedRows<void> RowsCall::write(const char* name, const Rows& rows) {
  checks.check_output_layout(outputs_[output_count_++] = named_like_x(name, rows.batch));
  return strided_rows(rows.batch);
}

RowResults RowsCall::write(const char* name, const VectorView& results) {
  checks.check_output_layout(outputs_[output_count_++] = {name, ConstVectorView(results)});
  check_one_for_each_row(name, results.size);
  return {results.data, results.dtype, results.stride};
}

std::int64_t* RowsCall::write(const char* name, std::span<std::int64_t> indices) {
  check_one_for_each_row(name, std::ssize(indices));
  if (reinterpret_cast<std::uintptr_t>(indices.data()) % sizeof(std::int64_t) != 0) {
    checks.refuse(name, " is at ", indices.data(), ", but indices need a multiple of 8");
  }
  // An f64 occupies the same bytes.
  write(name, VectorView{indices.data(), DType::f64, std::ssize(indices)});
  return indices.data();
}

void RowsCall::check_memory() const {
  for (const NamedView& output : outputs()) {
    if (output.empty()) continue;
    for (const NamedView& input : inputs()) {
      const bool in_place = !output.is_vector && !input.is_vector && coincide(output, input);
      checks.check_memory(output, {&input, in_place ? 0U : 1U});
    }
    checks.check_memory(output, {outputs_.data(), &output});
  }
}

// Joins the axes that every operand steps through evenly. An activation's rows mean nothing, so it also gets
// the longest ones that the layout allows.
void RowsCall::simplify_layout() {
  const auto for_each = [&](const auto& visit) { RowsProblem::for_each_operand(problem, visit); };
  const auto all = [&](const auto& test) {
    bool holds = true;
    for_each([&](const auto& rows) { holds = holds && test(rows); });
    return holds;
  };
  const auto join_matrices = [&] {
    if (problem.matrix_rows == 1) for_each([](auto& rows) { rows.row_stride = rows.matrix_stride; });
    if (all([&](const auto& rows) { return rows.matrix_stride == rows.row_stride * problem.matrix_rows; })) {
      problem.matrix_rows = problem.rows;
    }
  };
  if (problem.length == 0) return;
  join_matrices();
  if (problem.operation != RowOperation::activate) return;
  if (problem.length == 1 || problem.rows_interleave()) {
    problem.rows = problem.rows / problem.matrix_rows * problem.length;
    std::swap(problem.matrix_rows, problem.length);
    for_each([](auto& rows) { std::swap(rows.row_stride, rows.col_stride); });
    join_matrices();
  }
  if (all([&](const auto& rows) { return rows.row_stride == rows.col_stride * problem.length; })) {
    problem.length *= problem.matrix_rows;
    problem.rows /= std::exchange(problem.matrix_rows, 1);
    join_matrices();
  }
}

void RowsCall::run(const Context& context) {
  const cpu::DefaultFloatEnvironment environment;
  Backend& backend = Backend::of(context);
  if (std::ranges::all_of(outputs(), &NamedView::empty)) return;
  // The first output is `out`. The optional ones must not change its bits.
  problem.works_in_f64 |= outputs_[0].view.dtype == DType::f64 && problem.operation != RowOperation::argmax;
  simplify_layout();
  if (!suits_sum_kernels(problem)) return backend.run(*this);
  const StridedRows<const void>& x = problem.x;
  ReduceCall sums(
      checks.operation, Terms::values,
      {"x", ConstMatrixView{x.data, x.dtype, problem.rows, problem.length, x.row_stride, x.col_stride}});
  sums.problem.out.mean_of = problem.length;
  sums.run(context, Mode::ordered, outputs_[0]);
}

}  // namespace repro::core
