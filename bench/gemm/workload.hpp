// A layer's tensors on a device, with normal values.
#pragma once

#include <map>

#include "bench/gemm/call.hpp"
#include "bench/gemm/shapes.hpp"

namespace repro::bench {

class Workload {
 public:
  Workload(const Layer& layer, std::int64_t most_rows, support::Device device = support::Device::cuda);

  // On a GPU, calls rotate through this many weight matrices, so that L2 does not hold them: 400 MB, but at
  // most 64.
  [[nodiscard]] int weight_count() const { return weight_count_; }
  [[nodiscard]] Call call(std::int64_t m, int weight = 0) const;

  void poison_first_row();
  [[nodiscard]] std::uint64_t first_row_fingerprint() const;

 private:
  static std::map<std::int64_t, Routing> route(const Layer& layer, support::Device device);
  [[nodiscard]] std::int64_t rows_to_hold(std::int64_t most_rows) const;

  cases::SampleSpec spec_;
  std::map<std::int64_t, Routing> routings_;  // for each batch size
  std::int64_t weight_bytes_;
  int weight_count_;
  support::Buffer x_;
  support::Buffer weights_;
  support::Buffer y_;
  std::optional<ScaleFactors> factors_;
};

}  // namespace repro::bench
