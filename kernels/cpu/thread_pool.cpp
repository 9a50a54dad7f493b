#include "kernels/cpu/thread_pool.hpp"

#include <sched.h>

#include <algorithm>

#include "kernels/arith/float_environment.hpp"

namespace repro::cpu {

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
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  next_ = 0;
  const auto workers = static_cast<int>(std::clamp<std::int64_t>(count, 1, threads_));
  if (parallel_for_ && workers > 1) {
    lock.unlock();
    return parallel_for_(workers, [this](int worker) { take_tasks(worker); });
  }
  busy_helpers_ = workers - 1;
  ++job_;
  const bool needs_help = busy_helpers_ > 0;
  lock.unlock();
  if (needs_help) started_.notify_all();
  take_tasks(0);
  lock.lock();
  finished_.wait(lock, [this] { return busy_helpers_ == 0; });
}

void ThreadPool::help(const std::stop_token& stop, int thread) {
  std::uint64_t last_job = 0;
  std::unique_lock lock(mutex_);
  while (started_.wait(lock, stop, [&] { return job_ != last_job && thread < count_; })) {
    last_job = job_;
    lock.unlock();
    take_tasks(thread);
    lock.lock();
    if (--busy_helpers_ == 0) finished_.notify_one();
  }
}

void ThreadPool::take_tasks(int thread) {
  const DefaultFloatEnvironment environment;
  for (std::int64_t task = next_++; task < count_; task = next_++) (*task_)(task, thread);
}

}  // namespace repro::cpu
