#include "src/ggml/worker.hpp"

#include "src/ggml/views.hpp"

namespace repro::ggml {

// The CPU answers for every device, so that all of them take the same nodes.
Worker::Worker() {
  static const Context dry = Context::cpu({.threads = 1}).dry_run();
  context_ = &dry;
}

Worker::Worker(Hardware& hardware) : hardware_(&hardware), queue_(hardware.open()) {}

bool Worker::is_same_as_last(Graph& graph) {
  const auto note = [&](const Tensor* tensor) {
    if (tensor != nullptr) this_graph_.append(reinterpret_cast<const char*>(tensor), sizeof(Tensor));
  };
  this_graph_.clear();
  for (int index = 0; index < ggml_graph_n_nodes(&graph); ++index) {
    const Tensor* const node = ggml_graph_node(&graph, index);
    note(node);
    for (const Tensor* source : node->sources) note(source);
  }
  const bool is_same = this_graph_ == last_graph_;
  last_graph_.clear();
  return is_same;
}

void Worker::run(Graph& graph, const std::function<void()>& work) {
  context_ = &queue_->begin(threads);
  try {
    queue_->run(work, [&] { return is_same_as_last(graph); });
  } catch (...) {
    queue_->finish();  // or the earlier nodes could overwrite the next graph's inputs
    throw;
  }
  queue_->finish();
  last_graph_.swap(this_graph_);
}

void Worker::wait() {
  queue_->finish();
  context_ = &queue_->begin(threads);
}

Worker::Block Worker::allocate(std::size_t bytes) const {
  return {{hardware_->allocate(bytes), {hardware_}}, bytes};
}

void* Worker::borrow(std::size_t bytes) {
  if (is_dry()) return nullptr;
  if (borrowed_ == blocks_.size()) blocks_.emplace_back();
  Block& block = blocks_[borrowed_++];
  if (block.bytes < bytes) {
    wait();
    block = {};
    block = allocate(bytes);
  }
  return block.data.get();
}

Tensor Worker::borrow(Type type, const std::array<std::int64_t, 4>& sizes) {
  Tensor tensor = dense(nullptr, type, sizes);
  tensor.data = borrow(ggml_nbytes(&tensor));
  return tensor;
}

Tensor Worker::joined_rows(const Tensor& tensor) {
  if (stride_of(tensor, 0) != 1) decline("its rows are not contiguous");
  const std::array<std::int64_t, 4> sizes{tensor.sizes[0], tensor.sizes[1], 1, 1};
  if (sizes[1] == 1) return dense(tensor.data, tensor.type, sizes);
  const Tensor joined = borrow(tensor.type, sizes);
  if (!is_dry()) queue_->copy_rows(joined.data, tensor.data, sizes[1], joined.strides[1], tensor.strides[1]);
  return joined;
}

const float* Worker::table_for(const Tensor& node, const std::function<std::vector<float>()>& make) {
  if (is_dry()) return nullptr;
  auto found = tables_.find(node.parameters);
  if (found == tables_.end()) {
    const std::vector<float> values = make();
    Block block = allocate(values.size() * sizeof(float));
    hardware_->copy(block.data.get(), values.data(), block.bytes);
    found = tables_.emplace(node.parameters, std::move(block)).first;
  }
  return static_cast<const float*>(found->second.data.get());
}

}  // namespace repro::ggml
