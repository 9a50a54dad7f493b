#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "repro/context.hpp"

namespace repro::cpu {

// The cores that this process may run on.
int available_cores();

// Runs one job at a time, on the calling thread and `threads - 1` others: its own, or those of
// `parallel_for`. Its own look out for the next job for a moment before they sleep, and a job never waits for
// one to wake.
class ThreadPool {
 public:
  explicit ThreadPool(int threads, ParallelFor parallel_for = {});

  [[nodiscard]] int threads() const { return threads_; }

  // Returns when tasks 0 to `count - 1` have run, all on threads numbered below `count`. It allocates
  // nothing. `task` gets a task's number and its thread's, and must not throw.
  void run(std::int64_t count, const auto& task) { run_job(count, std::cref(task)); }

  struct Memory {
    std::unique_ptr<std::byte[]> start;
    std::size_t bytes = 0;
  };
  // What an earlier job worked in. Fresh pages can take a third of a job's time.
  Memory spare_memory;

 private:
  using Task = std::function<void(std::int64_t task, int thread)>;

  void run_job(std::int64_t count, const Task& task);
  void help(const std::stop_token& stop, int thread);
  void take_tasks(int thread);

  int threads_;
  ParallelFor parallel_for_;
  std::mutex mutex_;
  std::condition_variable_any started_;
  std::condition_variable finished_;
  std::atomic<std::uint64_t> job_ = 0;
  std::atomic<int> workers_ = 0;  // that the latest job can use
  // A helper counts itself busy before it looks whether the job is open, and the caller closes the job before
  // it looks for busy helpers. So one of them sees the other.
  std::atomic<bool> is_open_ = false;
  std::atomic<int> busy_helpers_ = 0;
  const Task* task_ = nullptr;
  std::int64_t count_ = 0;
  std::atomic<std::int64_t> next_ = 0;
  std::vector<std::jthread> helpers_;  // last, so that they are joined first
};

}  // namespace repro::cpu
