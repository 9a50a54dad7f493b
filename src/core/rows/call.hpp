// From a caller's arguments to an operation on rows that kernels can trust.
#pragma once

#include <array>
#include <span>

#include "kernels/rows/problem.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

// Each argument is checked against x, noted, and returned as the kernels take it.
class RowsCall {
 public:
  RowsCall(const char* name, RowOperation operation, const ConstRows& x);

  StridedRows<const void> read(const char* name, const ConstRows& rows);
  // The same elements for every row.
  StridedRows<const void> read(const char* name, const ConstVectorView& columns);
  StridedRows<void> write(const char* name, const Rows& rows);
  RowResults write(const char* name, const VectorView& results);
  std::int64_t* write(const char* name, std::span<std::int64_t> indices);

  // Computes or queues the results.
  void run(const Context& context);

  [[nodiscard]] std::span<const NamedView> inputs() const { return {inputs_.data(), input_count_}; }
  [[nodiscard]] std::span<const NamedView> outputs() const { return {outputs_.data(), output_count_}; }
  [[nodiscard]] Operands operands() const { return {checks, inputs(), outputs()}; }
  void check_memory() const;

  ViewChecks checks;
  RowsProblem problem;

 private:
  NamedView named_like_x(const char* name, const ConstRows& rows) const;
  void check_one_for_each_row(const char* name, std::int64_t size) const;
  void simplify_layout();

  std::array<NamedView, 4> inputs_;  // x is the first
  std::array<NamedView, 4> outputs_;
  std::size_t input_count_ = 0;
  std::size_t output_count_ = 0;
};

}  // namespace repro::core
