// What calls ask of tensor views and index views.
#pragma once

#include "repro/indices.hpp"
#include "repro/tensor.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

struct NamedTensor {
  // "[3, 4]"
  [[nodiscard]] std::string shape() const;
  [[nodiscard]] bool empty() const;
  // At most three dimensions that cover all its elements. It has passed `check_tensor`.
  [[nodiscard]] NamedView cover() const;

  const char* name;
  const ConstTensorView& view;
};

// As the functions of ViewChecks with similar names.
void check_tensor(const ViewChecks& checks, const NamedTensor& tensor);
void check_output_tensor(const ViewChecks& checks, const NamedTensor& tensor);
// Throws `unsupported` for f64.
void check_below_f64(const ViewChecks& checks, const char* what, DType dtype);

// Checks the layout, and gives a view of the same memory.
NamedView checked_indices(const ViewChecks& checks, const char* what, const ConstIndexView& indices);

// Refuses an index outside the table. The host must be able to read them.
void check_table_rows(const ViewChecks& checks, const char* what, const ConstIndexView& indices,
                      std::int64_t rows);

}  // namespace repro::core
