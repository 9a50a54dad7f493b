#include "kernels/cpu/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "kernels/arith/float_environment.hpp"

namespace repro::cpu {
namespace {

// Waking a thread can take as long as one of the hundreds of calls that a model makes for each token.
bool comes_true_soon(const auto& condition) {
  using Clock = std::chrono::steady_clock;
  for (const auto end = Clock::now() + std::chrono::microseconds(100); !condition();) {
    if (Clock::now() > end) return false;
  }
  return true;
}

}  // namespace

int available_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

ThreadPool::ThreadPool(int threads, ParallelFor parallel_for)
    : threads_(threads), parallel_for_(std::move(parallel_for)) {
  if (parallel_for_) return;
  helpers_.reserve(threads - 1);
  for (int thread = 1; thread < threads; ++thread) {
    helpers_.emplace_back([this, thread](const std::stop_token& stop) { help(stop, thread); });
  }
}

void ThreadPool::run_job(std::int64_t count, const Task& task) {
  task_ = &task;
  count_ = count;
  next_ = 0;
  const auto workers = static_cast<int>(std::clamp<std::int64_t>(count, 1, threads_));
  if (workers == 1) return take_tasks(0);
  if (parallel_for_) return parallel_for_(workers, [this](int worker) { take_tasks(worker); });

  std::unique_lock lock(mutex_);
  workers_ = workers;
  is_open_ = true;
  ++job_;
  lock.unlock();
  started_.notify_all();
  take_tasks(0);
  is_open_ = false;
  const auto is_done = [this] { return busy_helpers_ == 0; };
  if (comes_true_soon(is_done)) return;
  lock.lock();
  finished_.wait(lock, is_done);
}

void ThreadPool::help(const std::stop_token& stop, int thread) {
  std::uint64_t last_job = 0;
  const auto is_wanted = [&] { return job_ != last_job && thread < workers_; };
  // Any thread that has work for this core comes first.
  const auto is_wanted_or_yields = [&] {
    if (is_wanted()) return true;
    std::this_thread::yield();
    return false;
  };
  while (true) {
    if (!comes_true_soon(is_wanted_or_yields)) {
      std::unique_lock lock(mutex_);
      if (!started_.wait(lock, stop, is_wanted)) return;
    }
    last_job = job_;
    ++busy_helpers_;
    if (is_open_ && thread < workers_) take_tasks(thread);
    if (--busy_helpers_ > 0) continue;
    const std::lock_guard lock(mutex_);
    finished_.notify_one();
  }
}

void ThreadPool::take_tasks(int thread) {
  const DefaultFloatEnvironment environment;
  for (std::int64_t task = next_++; task < count_; task = next_++) (*task_)(task, thread);
}

}  // namespace repro::cpu
