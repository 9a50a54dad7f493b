// Working memory, allocated before a job starts because its tasks must not throw.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/arith/host_device.hpp"
#include "kernels/cpu/slab.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace repro::cpu {

// For each thread that can get one of the tasks, `bytes` that are not cleared: a whole number of cache lines.
class ThreadMemory {
 public:
  ThreadMemory(ThreadPool& pool, std::int64_t tasks, std::size_t bytes)
      : pool_(pool), bytes_(bytes), memory_(std::exchange(pool.spare_memory, {})) {
    const std::size_t all = static_cast<std::size_t>(std::min<std::int64_t>(tasks, pool.threads())) * bytes;
    std::size_t room = all + kCacheLine;
    if (memory_.bytes < room) {
      memory_ = {};
      memory_ = {std::make_unique_for_overwrite<std::byte[]>(room), room};
    }
    start_ = memory_.start.get();
    std::align(kCacheLine, all, start_, room);
  }
  ThreadMemory(const ThreadMemory&) = delete;
  ThreadMemory& operator=(const ThreadMemory&) = delete;
  ~ThreadMemory() { pool_.spare_memory = std::move(memory_); }

  [[nodiscard]] std::byte* of(int thread) const { return static_cast<std::byte*>(start_) + thread * bytes_; }

 private:
  ThreadPool& pool_;
  std::size_t bytes_;
  ThreadPool::Memory memory_;
  void* start_;
};

// Room for the results of tasks, or none if memory is short. Some outputs may be written by now, so the call
// must not fail: it goes on with one thread.
template <class Result>
std::vector<Result> room_for_results(std::int64_t count) {
  try {
    return std::vector<Result>(count);
  } catch (const std::bad_alloc&) {
    return {};
  }
}

// Hands out consecutive pieces of a thread's memory. Without any, it only counts their bytes.
class Pieces {
 public:
  explicit Pieces(std::byte* start = nullptr) : start_(start) {}

  template <class Element>
  Element* take(std::size_t count) {
    void* piece = start_ == nullptr ? nullptr : start_ + bytes_;
    bytes_ += arith::round_up<std::size_t>(count * sizeof(Element), kCacheLine);
    return static_cast<Element*>(piece);
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::byte* start_;
  std::size_t bytes_ = 0;
};

}  // namespace repro::cpu
