// A line on standard error that shows how far a long comparison has come, if that is a terminal.
#pragma once

#include <chrono>
#include <memory>

#include "src/compare/tensor.hpp"

namespace repro::check {

class Progress {
 public:
  explicit Progress(std::size_t tensors);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();  // erases the line

  void begin_tensor() { ++tensor_; }
  // The stream must not outlive this.
  std::unique_ptr<compare::ElementStream> watch(std::unique_ptr<compare::ElementStream> stream);

 private:
  void add(std::size_t bytes);

  std::size_t tensors_;
  std::size_t tensor_ = 0;
  std::uint64_t bytes_ = 0;
  bool on_terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point last_update_ = std::chrono::steady_clock::now();
};

// Whether escape sequences may be sent to this file descriptor.
bool is_terminal(int descriptor);

}  // namespace repro::check
