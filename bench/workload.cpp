#include "bench/workload.hpp"

#include <algorithm>

#include "bench/fill.hpp"
#include "kernels/arith/host_device.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {

using support::Device;

Workload::Workload(const Layer& layer, std::int64_t most_rows)
    : layer_(layer),
      weight_bytes_(arith::round_up<std::int64_t>(layer.n * layer.k * size_of(layer.input), 512)),
      weight_count_(static_cast<int>(std::clamp<std::int64_t>(400'000'000 / weight_bytes_, 8, 64))),
      x_(Device::cuda, most_rows * layer.k * size_of(layer.input)),
      weights_(Device::cuda, weight_count_ * weight_bytes_),
      y_(Device::cuda, most_rows * layer.n * size_of(layer.output)) {
  fill(x_, {layer.input, 1});
  fill(weights_, {layer.input, 2});
}

Call Workload::call(std::int64_t m, int weight) const {
  const std::byte* w = weights_.data() + weight * weight_bytes_;
  return {row_major(x_.data(), layer_.input, m, layer_.k),
          layer_.weights_k_by_n ? row_major(w, layer_.input, layer_.k, layer_.n)
                                : row_major(w, layer_.input, layer_.n, layer_.k).transposed(),
          row_major(y_.data(), layer_.output, m, layer_.n),
          {.split_k = layer_.split_k}};
}

void Workload::poison_first_row() {
  y_.write(std::vector(layer_.n * size_of(layer_.output), std::byte{0xFF}));
}

std::uint64_t Workload::first_row_fingerprint() const {
  std::vector<std::byte> row(layer_.n * size_of(layer_.output));
  y_.read(row);
  return support::fingerprint(row);
}

}  // namespace repro::bench
