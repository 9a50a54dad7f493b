// OpenBLAS, the CPU's peer, loaded at run time.
#pragma once

#include <functional>

#include "bench/gemm/call.hpp"
#include "bench/peers/shared_library.hpp"
#include "bench/reduce/workload.hpp"

namespace repro::bench {

// Each method finds its function, and returns the call.
class OpenBlas {
 public:
  // Zero threads is one for each core. Throws MissingPeer if the library cannot be loaded.
  explicit OpenBlas(int threads);

  [[nodiscard]] std::string configuration() const;

  // Of dense f32 or f64 matrices.
  [[nodiscard]] std::function<void()> gemm(const Call& call) const;
  // Of f32 or f64. gemv stands in for sums along an axis.
  [[nodiscard]] std::function<void()> reduction(const ReduceArguments& arguments) const;

 private:
  SharedLibrary library_{"libopenblas.so.0"};
};

}  // namespace repro::bench
