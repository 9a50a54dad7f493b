// A layer's tensors on the GPU, with normal values.
#pragma once

#include "bench/shapes.hpp"
#include "repro/options.hpp"
#include "src/support/buffer.hpp"

namespace repro::bench {

// y = x times w, where w is K x N whichever way it is stored.
struct Call {
  ConstMatrixView x;
  ConstMatrixView w;
  MatrixView y;
  GemmOptions options;
};

class Workload {
 public:
  Workload(const Layer& layer, std::int64_t most_rows);

  // Calls rotate through this many weight matrices, so that L2 does not hold them: 400 MB, but from 8 to 64.
  [[nodiscard]] int weight_count() const { return weight_count_; }
  [[nodiscard]] Call call(std::int64_t m, int weight = 0) const;

  void poison_first_row();
  [[nodiscard]] std::uint64_t first_row_fingerprint() const;

 private:
  Layer layer_;
  std::int64_t weight_bytes_;
  int weight_count_;
  support::Buffer x_;
  support::Buffer weights_;
  support::Buffer y_;
};

}  // namespace repro::bench
