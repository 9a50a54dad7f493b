// All that differs between the CPU and a GPU. No other file touches a tensor's memory. Failures throw
// `Error`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "repro/context.hpp"

namespace repro::ggml {

// Runs one back end's work in order.
class WorkQueue {
 public:
  virtual ~WorkQueue() = default;

  // Gives the context for the calls until `finish`.
  virtual const Context& begin(int threads) = 0;
  // Makes rows contiguous that were `stride` bytes apart.
  virtual void copy_rows(void* to, const void* from, std::size_t rows, std::size_t row_bytes,
                         std::size_t stride) = 0;
  // Calls `work`, unless it has a recording of the same calls. `is_repeat` tells whether they are those of
  // the last `work` for this piece of a graph.
  virtual void run(std::size_t /*piece*/, const std::function<void()>& work,
                   const std::function<bool()>& /*is_repeat*/) {
    work();
  }
  // Waits for all that is queued.
  virtual void finish() = 0;
};

class Hardware {
 public:
  static constexpr std::size_t kAlignment = 256;

  struct Memory {
    std::size_t free = 0;
    std::size_t total = 0;
  };

  virtual ~Hardware() = default;

  virtual Memory memory() = 0;
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* data) noexcept = 0;
  // To or from the host. Like `fill`, it is complete when it returns, and does not wait for any queue.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* data, std::uint8_t value, std::size_t bytes) = 0;
  virtual std::unique_ptr<WorkQueue> open() = 0;

  std::string name;
  std::string description;
  std::string bus_id;  // empty for the CPU
};

std::unique_ptr<Hardware> find_cpu();
std::vector<std::unique_ptr<Hardware>> find_gpus();

}  // namespace repro::ggml
