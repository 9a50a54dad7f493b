// An RMS norm, the sum before it and the weight after it, in one call with the bits of the three.
#include <cstdlib>

#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

bool is_f32_step(const Tensor& node, std::string_view name) {
  return node.type == Type::f32 && node.sizes[3] == 1 && ggml_op_desc(&node) == name;
}

// The factor must be one given row. And the product must overwrite the norm, for then no other node needs
// that.
bool weighs(const Tensor& product, const Tensor& norm) {
  return is_f32_step(product, "MUL") && product.sources[0] == &norm && product.data == norm.data &&
         is_f32_step(*product.sources[1], "NONE") &&
         product.sources[1]->sizes == std::array<std::int64_t, 4>{norm.sizes[0], 1, 1, 1};
}

// ggml may give the norm any part of the terms' memory, since it takes them to be spent by then.
bool can_add_within(const Tensor& sum, const Tensor& norm) {
  const auto suits = [&](const Tensor* term) {
    const std::size_t apart =
        std::abs(reinterpret_cast<std::intptr_t>(term->data) - reinterpret_cast<std::intptr_t>(norm.data));
    return term->type == Type::f32 && term->sizes == norm.sizes && ggml_is_contiguous(term) &&
           (apart == 0 || apart >= ggml_nbytes(&norm));
  };
  return is_f32_step(sum, "ADD") && norm.sources[0] == &sum && norm.data != sum.data &&
         suits(sum.sources[0]) && suits(sum.sources[1]);
}

}  // namespace

std::size_t run_fused(Worker& worker, Nodes nodes) {
  const bool adds = nodes.size() > 1 && can_add_within(*nodes[0], *nodes[1]);
  const std::size_t place = adds ? 1 : 0;
  const Tensor& norm = *nodes[place];
  if (nodes.size() < place + 2 || !is_f32_step(norm, "RMS_NORM") || !weighs(*nodes[place + 1], norm))
    return 0;
  NormOptions options{.epsilon = float_parameter(norm, 0),
                      .weight = as_vector(*nodes[place + 1]->sources[1])};
  if (adds) {
    options.residual = as_batch(*nodes[0]->sources[1]);
    options.sum = as_batch(*nodes[0]);
  }
  rms_norm(worker.context(), as_batch(*nodes[0]->sources[0]), as_batch(norm), options);
  return place + 2;
}

}  // namespace repro::ggml
