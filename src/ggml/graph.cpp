#include "src/ggml/graph.hpp"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "src/ggml/notices.hpp"
#include "src/ggml/operators.hpp"
#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

struct Operator {
  void (*run)(Worker& worker, const Tensor& node) = nullptr;
  // A later source would ask for something that we do not know of.
  int sources = 1;
};

template <Binary kFunction>
void run_binary(Worker& worker, const Tensor& node) {
  repeating_binary(worker, kFunction, *node.sources[0], *node.sources[1], node);
}

template <Unary kFunction>
void run_unary(Worker& worker, const Tensor& node) {
  unary(worker.context(), kFunction, as_tensor(*node.sources[0]), as_tensor(node));
}

template <Activation kFunction>
void run_activation(Worker& worker, const Tensor& node) {
  for (std::int64_t i3 = 0; i3 < node.sizes[3]; ++i3)
    activate(worker.context(), kFunction, as_batch(slice(*node.sources[0], 3, i3)),
             as_batch(slice(node, 3, i3)));
}

template <Activation kFunction>
void run_gated_by(Worker& worker, const Tensor& node) {
  run_gated(worker, kFunction, node);
}

void run_copy(Worker& worker, const Tensor& node) { copy_tensor(worker, *node.sources[0], node); }

const Operator* operator_of(const Tensor& node) {
  static const std::unordered_map<std::string_view, Operator> operators{
      {"NONE", {}},
      {"VIEW", {}},
      {"RESHAPE", {}},
      {"PERMUTE", {}},
      {"TRANSPOSE", {}},
      {"CONT", {run_copy}},
      {"DUP", {run_copy}},
      {"CPY", {run_copy, 2}},
      {"GET_ROWS", {run_get_rows, 2}},
      {"SET_ROWS", {run_set_rows, 3}},
      {"ADD", {run_binary<Binary::add>, 2}},
      {"SUB", {run_binary<Binary::subtract>, 2}},
      {"MUL", {run_binary<Binary::multiply>, 2}},
      {"DIV", {run_binary<Binary::divide>, 2}},
      {"SCALE", {run_scale}},
      {"CLAMP", {run_clamp}},
      {"TANH", {run_unary<Unary::tanh>}},
      {"SIGMOID", {run_activation<Activation::sigmoid>}},
      {"SILU", {run_activation<Activation::silu>}},
      {"GELU", {run_activation<Activation::gelu_tanh>}},
      {"GELU_ERF", {run_activation<Activation::gelu>}},
      {"SWIGLU", {run_gated_by<Activation::silu>, 2}},
      {"GEGLU", {run_gated_by<Activation::gelu_tanh>, 2}},
      {"GEGLU_ERF", {run_gated_by<Activation::gelu>, 2}},
      {"RMS_NORM", {run_rms_norm}},
      {"NORM", {run_layer_norm}},
      {"SUM_ROWS", {run_sum_rows}},
      {"ARGSORT", {run_argsort}},
      {"SOFT_MAX", {run_softmax, 2}},
      {"MUL_MAT", {run_product, 2}},
      {"MUL_MAT_ID", {run_expert_product, 3}},
      {"ROPE", {run_rope, 3}},
      {"FLASH_ATTN_EXT", {run_attention, 5}}};
  const auto found = operators.find(ggml_op_desc(&node));
  return found == operators.end() ? nullptr : &found->second;
}

void run_node(Worker& worker, const Tensor& node) {
  const Operator* const found = operator_of(node);
  if (found == nullptr) decline("the plug-in lacks this operator");
  if (found->run == nullptr) return;
  if (std::ranges::any_of(std::span(node.sources).subspan(found->sources), std::identity()))
    decline("the plug-in lacks this form of it");
  if (ggml_nelements(&node) == 0) return;
  worker.next_node();
  found->run(worker, node);
}

std::vector<const Tensor*> nodes_to_compute(Graph& graph) {
  std::vector<const Tensor*> nodes;
  for (int index = 0; index < ggml_graph_n_nodes(&graph); ++index) {
    const Tensor* const node = ggml_graph_node(&graph, index);
    if ((node->flags & Tensor::kIsComputed) != 0 && ggml_nelements(node) > 0) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace

bool is_idle(const Tensor& node) {
  const Operator* const found = operator_of(node);
  return found != nullptr && found->run == nullptr;
}

std::optional<std::string> reason_to_decline(const Tensor& node) {
  try {
    Worker dry;
    run_node(dry, node);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::string describe(const Tensor& node) {
  const Tensor& typed = node.viewed != nullptr || node.sources[0] == nullptr ? node : *node.sources[0];
  return std::string(ggml_op_desc(&node)) + " of " + ggml_type_name(typed.type);
}

Outcome compute(Worker& worker, Graph& graph) {
  const Tensor* node = nullptr;
  const auto fail = [&](const char* cause, bool is_out_of_memory) {
    report_error((node != nullptr ? describe(*node) + ", named " + node->name + ": " : "") + cause);
    return is_out_of_memory ? Outcome::out_of_memory : Outcome::failed;
  };
  try {
    worker.run(nodes_to_compute(graph), [&](Nodes rest) {
      while (!rest.empty()) {
        node = rest.front();
        const std::size_t fused = run_fused(worker, rest);
        if (fused == 0) run_node(worker, *node);
        rest = rest.subspan(std::max<std::size_t>(fused, 1));
      }
      node = nullptr;
    });
    return Outcome::success;
  } catch (const Error& error) {
    return fail(error.what(), error.status() == Status::out_of_memory);
  } catch (const std::bad_alloc&) {
    return fail("the host is out of memory", true);
  }
}

}  // namespace repro::ggml
