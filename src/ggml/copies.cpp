// Operators that move values, and convert them on the way.
#include "repro/attention.hpp"
#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"
#include "src/ggml/weights.hpp"

namespace repro::ggml {
namespace {

void copy_same_shape(const Context& context, const Tensor& from, const Tensor& to) {
  if (from.type != Type::q8_0 && to.type != Type::q8_0) return cast(context, as_tensor(from), as_tensor(to));
  for_each_matrix(to, [&](std::int64_t i2, std::int64_t i3) {
    const Tensor source = matrix_at(from, i2, i3);
    const Tensor target = matrix_at(to, i2, i3);
    from.type == Type::q8_0 ? dequantise_q8_0(context, as_blocks(source), as_matrix(target))
                            : quantise_q8_0(context, as_matrix(source), as_blocks(target));
  });
}

}  // namespace

// The shapes may differ, as long as the numbers of elements do not.
void copy_tensor(Worker& worker, const Tensor& from, const Tensor& to) {
  if (from.sizes == to.sizes) return copy_same_shape(worker.context(), from, to);
  if (ggml_is_contiguous(&to) && ggml_blck_size(to.type) == 1)
    return copy_same_shape(worker.context(), from, dense(to.data, to.type, from.sizes));
  const Tensor values = worker.borrow(Type::f32, from.sizes);
  copy_same_shape(worker.context(), from, values);
  copy_same_shape(worker.context(), dense(values.data, Type::f32, to.sizes), to);
}

void run_get_rows(Worker& worker, const Tensor& node) {
  Tensor& table = *node.sources[0];
  const std::optional<PackedWeights> packed =
      format_of(table.type) ? std::optional(packed_weights(worker, table)) : std::nullopt;
  for_each_matrix(node, [&](std::int64_t i2, std::int64_t i3) {
    const IndexView indices = as_indices(slice(slice(*node.sources[1], 1, i2), 2, i3));
    const MatrixView out = as_matrix(matrix_at(node, i2, i3));
    packed ? gather_rows(worker.context(), one_matrix(*packed, i3 * table.sizes[2] + i2), indices, out)
           : gather_rows(worker.context(), as_matrix(matrix_at(table, i2, i3)), indices, out);
  });
}

// The table is the keys of a cache that has one page and no values. A GPU gives each head to one warp, so a
// row is cut into short ones.
void scatter_rows(Worker& worker, const Tensor& rows, const ConstVectorView& slots, const Tensor& table) {
  constexpr std::int64_t kShortHead = 64;
  const std::int64_t head = rows.sizes[0] % kShortHead == 0 ? kShortHead : rows.sizes[0];
  const auto as_keys = [&](const Tensor& tensor, std::int64_t width) {
    const std::int64_t step = stride_of(tensor, 0);
    return HeadsView{
        tensor.data, dtype_for(tensor),    tensor.sizes[2],      tensor.sizes[1], tensor.sizes[0] / head,
        width,       stride_of(tensor, 2), stride_of(tensor, 1), head * step,     step};
  };
  write_cache(worker.context(), as_keys(rows, head), as_keys(rows, 0), as_keys(table, head),
              as_keys(table, 0), slots);
}

void run_set_rows(Worker& worker, const Tensor& node) {
  const Tensor& all = *node.sources[1];
  for_each_matrix(node, [&](std::int64_t i2, std::int64_t i3) {
    const IndexView indices = as_indices(slice(slice(all, 1, i2 % all.sizes[1]), 2, i3 % all.sizes[2]));
    const Tensor rows = matrix_at(*node.sources[0], i2, i3);
    const Tensor table = matrix_at(node, i2, i3);
    if (node.type == Type::q8_0)
      return quantise_q8_0(worker.context(), as_matrix(rows), as_blocks(table), {indices});
    // A table has under 2^30 rows, so the low half of an i64 will do.
    static_assert(std::endian::native == std::endian::little);
    const std::int64_t stride = indices.stride * (indices.type == IndexType::i64 ? 2 : 1);
    scatter_rows(worker, rows, {indices.data, DType::i32, indices.size, stride}, table);
  });
}

}  // namespace repro::ggml
