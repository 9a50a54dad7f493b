// Operators on each row of a tensor.
#include "repro/reduce.hpp"
#include "repro/selection.hpp"
#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

// Of a contiguous tensor.
Tensor in_one_matrix(const Tensor& tensor) {
  return dense(tensor.data, tensor.type, {tensor.sizes[0], row_count(tensor), 1, 1});
}

// The same for any tensor, by way of a copy if need be.
MatrixView all_rows(Worker& worker, const Tensor& tensor) {
  if (ggml_is_contiguous(&tensor)) return as_matrix(in_one_matrix(tensor));
  const Tensor copy = worker.borrow(Type::f32, tensor.sizes);
  copy_tensor(worker, tensor, copy);
  return as_matrix(in_one_matrix(copy));
}

void run_norm(Worker& worker, const Tensor& node, decltype(rms_norm) norm) {
  for (std::int64_t i3 = 0; i3 < node.sizes[3]; ++i3) {
    norm(worker.context(), as_batch(slice(*node.sources[0], 3, i3)), as_batch(slice(node, 3, i3)),
         {.epsilon = float_parameter(node, 0)});
  }
}

// The sum is exact, so no result depends on the order of the columns.
void softmax_in_any_order(Worker& worker, const Tensor& rows) {
  const Context& context = worker.context();
  const Tensor column = worker.borrow(Type::f32, {1, rows.sizes[1], 1, 1});
  const Tensor places = worker.borrow(Type::i32, {rows.sizes[1], 1, 1, 1});
  top_k(context, as_matrix(rows), as_matrix(column), as_indices(places));
  repeating_binary(worker, Binary::subtract, rows, column, rows);
  unary(context, Unary::exp, as_tensor(rows), as_tensor(rows));
  sum(context, as_matrix(rows), 1, {column.data, DType::f32, rows.sizes[1]}, {.mode = Mode::exact});
  repeating_binary(worker, Binary::divide, rows, column, rows);
}

}  // namespace

void run_rms_norm(Worker& worker, const Tensor& node) { run_norm(worker, node, rms_norm); }

void run_layer_norm(Worker& worker, const Tensor& node) { run_norm(worker, node, layer_norm); }

void run_sum_rows(Worker& worker, const Tensor& node) {
  sum(worker.context(), all_rows(worker, *node.sources[0]), 1, {node.data, dtype_for(node), row_count(node)});
}

void run_argsort(Worker& worker, const Tensor& node) {
  const MatrixView x = all_rows(worker, *node.sources[0]);
  top_k(worker.context(), x, as_matrix(worker.borrow(Type::f32, {x.cols, x.rows, 1, 1})),
        {node.data, IndexType::i32, x.rows * x.cols},
        node.parameters[0] == 0 ? SortOrder::ascending : SortOrder::descending);
}

bool is_masked_softmax(const Tensor& tensor) {
  const auto is_one = [](const Tensor& node) {
    return ggml_op_desc(&node) == std::string_view("SOFT_MAX") && node.sources[1] != nullptr;
  };
  return is_one(tensor) || (tensor.viewed != nullptr && is_one(*tensor.viewed));
}

void run_softmax(Worker& worker, const Tensor& node) {
  if (float_parameter(node, 1) != 0) decline("the plug-in lacks ALiBi");
  const Tensor rows = in_one_matrix(node);
  binary(worker.context(), Binary::multiply, as_tensor(*node.sources[0]), float_parameter(node, 0),
         as_tensor(node));
  if (node.sources[1] == nullptr) return softmax(worker.context(), as_matrix(rows), as_matrix(rows));
  Tensor mask = *node.sources[1];
  mask.sizes[1] = node.sizes[1];  // It may have more.
  repeating_binary(worker, Binary::add, node, mask, node);
  softmax_in_any_order(worker, rows);
}

}  // namespace repro::ggml
