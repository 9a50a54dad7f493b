#pragma once

#include "kernels/cpu/thread_memory.hpp"

namespace repro::cpu {

// `make` returns a worker that has taken its buffers from the Pieces that it was given.
template <class Make>
class WorkerMaker {
 public:
  explicit WorkerMaker(const Make& make) : make_(make) {}

  [[nodiscard]] std::size_t bytes() const {
    Pieces counter;
    make_(counter);
    return counter.bytes();
  }

  auto operator()(std::byte* start) const {
    Pieces memory(start);
    return make_(memory);
  }

 private:
  Make make_;
};

}  // namespace repro::cpu
