// What operators run on: a context, and memory for their steps.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "src/ggml/hardware.hpp"
#include "src/ggml/interface.hpp"

namespace repro::ggml {

using Nodes = std::span<const Tensor* const>;

class Worker {
 public:
  // A dry worker has no memory, and its context only checks each call.
  Worker();
  explicit Worker(Hardware& hardware);

  // `work` queues some of a graph's nodes. A GPU may replay them instead, if they were the same last time. It
  // returns when the results are complete.
  void run(Nodes nodes, const std::function<void(Nodes)>& work);
  // Takes back all that was borrowed.
  void next_node() { borrowed_ = 0; }
  // Waits for the nodes so far.
  void wait();

  [[nodiscard]] bool is_dry() const { return hardware_ == nullptr; }
  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] Hardware& hardware() const { return *hardware_; }

  // Memory for the rest of this node.
  void* borrow(std::size_t bytes);
  Tensor borrow(Type type, const std::array<std::int64_t, 4>& sizes);
  // A contiguous copy of the first matrix, whose rows must each be contiguous.
  Tensor joined_rows(const Tensor& tensor);
  // The values that `make` gives for a node's parameters, on the device. They are made once.
  const float* table_for(const Tensor& node, const std::function<std::vector<float>()>& make);

  int threads = 0;

 private:
  struct Release {
    void operator()(void* data) const { hardware->release(data); }
    Hardware* hardware;
  };
  struct Block {
    std::unique_ptr<void, Release> data;
    std::size_t bytes = 0;
  };

  [[nodiscard]] Block allocate(std::size_t bytes) const;
  bool is_repeat(std::size_t index, Nodes piece);

  Hardware* hardware_ = nullptr;
  std::unique_ptr<WorkQueue> queue_;
  const Context* context_ = nullptr;
  std::vector<Block> blocks_;  // A node's nth loan is the nth, which grows as needed.
  std::size_t borrowed_ = 0;
  std::map<decltype(Tensor::parameters), Block> tables_;
  std::map<std::size_t, std::vector<Tensor>> last_pieces_;  // copies of their nodes and those nodes' sources
};

}  // namespace repro::ggml
