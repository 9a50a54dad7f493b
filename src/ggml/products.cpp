// Matrix products, in arithmetics that are the same on every device.
#include "repro/gemm.hpp"
#include "repro/scatter.hpp"
#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"
#include "src/ggml/weights.hpp"

namespace repro::ggml {

// Each matrix of the weights serves several of x in a row.
void run_product(Worker& worker, const Tensor& node) {
  Tensor& weights = *node.sources[0];
  const Tensor& x = *node.sources[1];
  const std::int64_t share_2 = x.sizes[2] / weights.sizes[2];
  const std::int64_t share_3 = x.sizes[3] / weights.sizes[3];
  // Without flash attention, this product sums over the cache's cells.
  const GemmOptions options{.mode = is_masked_softmax(x) ? Mode::exact : Mode::ordered};
  if (format_of(weights.type)) {
    const PackedWeights packed = packed_weights(worker, weights);
    return for_each_matrix(node, [&](std::int64_t i2, std::int64_t i3) {
      gemm(worker.context(), as_matrix(matrix_at(x, i2, i3)),
           one_matrix(packed, i3 / share_3 * weights.sizes[2] + i2 / share_2),
           as_matrix(matrix_at(node, i2, i3)), options);
    });
  }
  for (std::int64_t i3 = 0; i3 < node.sizes[3]; ++i3) {
    gemm(worker.context(), as_batch(slice(x, 3, i3)), as_batch(slice(weights, 3, i3 / share_3)).transposed(),
         as_batch(slice(node, 3, i3)), {.mode = options.mode, .arithmetic = Arithmetic::ieee});
  }
}

// A slot is one token's choice of one expert. x has a row for each token, or for each slot.
void run_expert_product(Worker& worker, const Tensor& node) {
  const Context& context = worker.context();
  Tensor& weights = *node.sources[0];
  Tensor x = *node.sources[1];
  const std::int64_t choices = node.sizes[1];
  const std::int64_t tokens = node.sizes[2];
  const std::int64_t slots = choices * tokens;
  if (x.sizes[1] != 1 && x.sizes[1] != choices)
    decline("its rows serve some of a token's experts, but not all");
  if (x.sizes[1] == 1) x.strides[1] = 0;
  x.sizes[1] = choices;

  const auto integers = [&](std::int64_t count) { return worker.borrow(count * sizeof(std::int32_t)); };
  const VectorView group_ends{integers(weights.sizes[2]), DType::i32, weights.sizes[2]};
  void* const places = integers(slots);
  sort_by_expert(context, {worker.joined_rows(*node.sources[2]).data, IndexType::i32, slots},
                 {.tokens = {integers(slots), IndexType::i32, slots},
                  .group_ends = group_ends,
                  .rows = row_major(places, DType::i32, tokens, choices)});
  const Tensor sorted = worker.borrow(Type::f32, {x.sizes[0], slots, 1, 1});
  scatter_rows(worker, x, {places, DType::i32, slots}, sorted);

  const MatrixView outputs = as_matrix(worker.borrow(Type::f32, {node.sizes[0], slots, 1, 1}));
  if (format_of(weights.type)) {
    gemm(context, as_matrix(sorted), packed_weights(worker, weights), outputs, group_ends);
  } else {
    gemm(context, as_matrix(sorted), as_batch(weights).transposed(), outputs, group_ends,
         {.arithmetic = Arithmetic::ieee});
  }
  gather_rows(context, outputs, {places, IndexType::i32, slots},
              row_major(node.data, DType::f32, slots, node.sizes[0]), {.zero_outside = true});
}

}  // namespace repro::ggml
