#include "src/ggml/worker.hpp"

#include <algorithm>
#include <cstring>

#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

// A graph is queued in growing pieces, so that a GPU runs one while the host checks and launches the next.
constexpr std::size_t kFirstPieceNodes = 32;
constexpr std::size_t kPieceGrowth = 4;

// Tells whether any of the nodes or their sources had changed.
bool update_copies(std::vector<Tensor>& copies, Nodes nodes) {
  std::size_t count = 0;
  const auto update = [&](const Tensor* tensor) {
    if (tensor == nullptr) return false;
    const std::span<const Tensor> copy = std::span(copies).subspan(count++);
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the copy has the padding too
    if (!copy.empty() && std::memcmp(copy.data(), tensor, sizeof(Tensor)) == 0) return false;
    copies.resize(count);
    std::memcpy(&copies.back(), tensor, sizeof(Tensor));
    return true;
  };
  bool has_changed = false;
  for (const Tensor* node : nodes) {
    has_changed |= update(node);
    for (const Tensor* source : node->sources) has_changed |= update(source);
  }
  has_changed |= count != copies.size();
  copies.resize(count);
  return has_changed;
}

}  // namespace

// The CPU answers for every device, so that all of them take the same nodes.
Worker::Worker() {
  static const Context dry = Context::cpu({.threads = 1}).dry_run();
  context_ = &dry;
}

Worker::Worker(Hardware& hardware) : hardware_(&hardware), queue_(hardware.open()) {}

void Worker::run(Nodes nodes, const std::function<void(Nodes)>& work) {
  context_ = &queue_->begin(threads);
  try {
    for (std::size_t index = 0, size = kFirstPieceNodes; !nodes.empty(); ++index, size *= kPieceGrowth) {
      const Nodes piece = nodes.first(std::min(size, nodes.size()));
      queue_->run(index, [&] { work(piece); }, [&] { return is_repeat(index, piece); });
      nodes = nodes.subspan(piece.size());
    }
  } catch (...) {
    last_pieces_.clear();
    queue_->finish();  // or the earlier nodes could overwrite the next graph's inputs
    throw;
  }
  queue_->finish();
}

// A change forgets the later pieces. Or a graph that takes turns with a shorter one would have its last
// pieces recorded every time, and never replayed.
bool Worker::is_repeat(std::size_t index, Nodes piece) {
  if (!update_copies(last_pieces_[index], piece)) return true;
  last_pieces_.erase(last_pieces_.upper_bound(index), last_pieces_.end());
  return false;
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
