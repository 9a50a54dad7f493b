// Working memory, allocated before a job starts because its tasks must not throw.
#pragma once

#include <algorithm>
#include <memory>

#include "kernels/arith/host_device.hpp"
#include "kernels/cpu/slab.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace repro::cpu {

// For each thread that can get one of the tasks, `bytes` that are not cleared: a whole number of cache lines.
class ThreadMemory {
 public:
  ThreadMemory(const ThreadPool& pool, std::int64_t tasks, std::size_t bytes) : bytes_(bytes) {
    const std::size_t all = static_cast<std::size_t>(std::min<std::int64_t>(tasks, pool.threads())) * bytes;
    std::size_t room = all + kCacheLine;
    // Not the aligned `new`: glibc maps fresh pages for each large one.
    allocation_ = std::make_unique_for_overwrite<std::byte[]>(room);
    start_ = allocation_.get();
    std::align(kCacheLine, all, start_, room);
  }

  [[nodiscard]] std::byte* of(int thread) const { return static_cast<std::byte*>(start_) + thread * bytes_; }

 private:
  std::size_t bytes_;
  std::unique_ptr<std::byte[]> allocation_;
  void* start_;
};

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
