// All that the cuBLAS drop-in asks of a GPU. The tests link a CPU in its place.
#pragma once

#include <mutex>

#include "repro/context.hpp"
#include "src/dropin/cublas/steps.hpp"

namespace repro::dropin::cublas {

// One call's use of a stream of the current GPU. Each stream has contexts and memory of its own, made when
// first wanted. So has each graph that needs memory, since graphs may be replayed side by side.
class Lane {
 public:
  enum class Needs : std::uint8_t { nothing, memory };
  struct State;

  Lane(CUstream_st* stream, Needs needs);

  // It has no scratch.
  const Context& context();

  // These need `Needs::memory`. The buffer is apart from the scratch, and the next call may overwrite it.
  const Context& context_with_scratch();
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
