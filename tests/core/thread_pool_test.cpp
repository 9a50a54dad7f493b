// Jobs follow each other so closely, and so loosely, that helpers are caught in every state.
#include "kernels/cpu/thread_pool.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <random>

namespace repro::tests {
namespace {

TEST(ThreadPool, RunsEachTaskOnceBeforeItReturns) {
  std::mt19937 engine(1);
  for (const int threads : {2, 3, 7}) {
    cpu::ThreadPool pool(threads);
    for (int job = 0; job < 500; ++job) {
      const std::chrono::microseconds pause(engine() % 8 == 0 ? engine() % 300 : 0);
      std::vector<int> runs(engine() % 10);
      std::vector<int> threads_of_tasks(runs.size());
      pool.run(std::ssize(runs), [&](std::int64_t task, int thread) {
        std::this_thread::sleep_for(pause);
        ++runs[task];
        threads_of_tasks[task] = thread;
      });
      ASSERT_EQ(runs, std::vector(runs.size(), 1)) << job;
      for (const int thread : threads_of_tasks)
        ASSERT_LT(thread, std::min<int>(threads, std::ssize(runs))) << job;
    }
  }
}

TEST(ThreadPool, ReachesEveryHelperWhetherItSleepsOrNot) {
  constexpr int kThreads = 4;
  cpu::ThreadPool pool(kThreads);
  for (int job = 0; job < 20; ++job) {
    std::this_thread::sleep_for(std::chrono::microseconds(job % 2 * job * 50));
    std::atomic<int> arrived = 0;
    std::atomic<int> met = 0;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    pool.run(kThreads, [&](std::int64_t /*task*/, int /*thread*/) {
      ++arrived;
      while (arrived < kThreads && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      if (arrived == kThreads) ++met;
    });
    ASSERT_EQ(met, kThreads) << job;
  }
}

}  // namespace
}  // namespace repro::tests
