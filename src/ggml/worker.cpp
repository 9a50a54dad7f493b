#include "src/ggml/worker.hpp"

#include "src/ggml/views.hpp"

namespace repro::ggml {

// The CPU answers for every device, so that all of them take the same nodes.
Worker::Worker() {
  static const Context dry = Context::cpu({.threads = 1}).dry_run();
  context_ = &dry;
}

Worker::Worker(Hardware& hardware) : hardware_(&hardware), queue_(hardware.open()) {}

void Worker::begin() { context_ = &queue_->begin(threads); }

void Worker::wait() {
  finish();
  begin();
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
