// All that the cuBLAS drop-in asks of a GPU. The tests link a CPU in its place.
#pragma once

#include <mutex>

#include "repro/context.hpp"
#include "src/dropin/cublas/steps.hpp"

namespace repro::dropin::cublas {

// One call's use of a stream of the current GPU. Each stream has a context and memory of its own, made when
// first wanted.
class Lane {
 public:
  struct State;

  explicit Lane(CUstream_st* stream);

  // Its scratch grows with what calls ask for, up to 64 MiB.
  const Context& context();
  // Apart from the scratch. The next call may overwrite it. Under capture the graph owns it.
  void* buffer(std::size_t bytes);
  [[nodiscard]] bool is_capturing() const;

  // Waits for the stream.
  void fetch(void* host, const void* device, std::size_t bytes);

  void run(const CopyStep& step);
  void run(const FinishStep& step);
  void run(const ExactFinishStep& step);

 private:
  State& state_;
  std::unique_lock<std::mutex> turn_;
};

}  // namespace repro::dropin::cublas
