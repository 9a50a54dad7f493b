#include "bench/workload.hpp"

#include <algorithm>
#include <map>

#include "kernels/arith/host_device.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {
namespace {

using support::Buffer;
using support::Device;

// Drawing gigabytes would take longer than timing them, so a long run of values repeats. Its length is prime,
// so that rows do not.
void fill_with_normal_values(Buffer& buffer, DType dtype, std::uint64_t seed) {
  static std::map<std::pair<DType, std::uint64_t>, std::vector<std::uint16_t>> runs;
  std::vector<std::uint16_t>& run = runs[{dtype, seed}];
  if (run.empty()) {
    support::RandomValues random(support::Values::normal, dtype, seed);
    run.resize(4'000'037);
    std::ranges::generate(run, [&] { return static_cast<std::uint16_t>(random.next()); });
  }
  std::size_t filled = std::min(buffer.size(), sizeof(run[0]) * run.size());
  buffer.write(std::as_bytes(std::span(run)).first(filled));
  for (; filled < buffer.size(); filled *= 2) {
    buffer.write({buffer.data(), std::min(filled, buffer.size() - filled)}, filled);
  }
}

}  // namespace

Workload::Workload(const Layer& layer, std::int64_t most_rows)
    : layer_(layer),
      weight_bytes_(arith::round_up<std::int64_t>(layer.n * layer.k * size_of(layer.input), 512)),
      weight_count_(static_cast<int>(std::clamp<std::int64_t>(400'000'000 / weight_bytes_, 8, 64))),
      x_(Device::cuda, most_rows * layer.k * size_of(layer.input)),
      weights_(Device::cuda, weight_count_ * weight_bytes_),
      y_(Device::cuda, most_rows * layer.n * size_of(layer.output)) {
  fill_with_normal_values(x_, layer.input, 1);
  fill_with_normal_values(weights_, layer.input, 2);
}

Call Workload::call(std::int64_t m, int weight) const {
  const std::byte* w = weights_.data() + weight * weight_bytes_;
  return {row_major(x_.data(), layer_.input, m, layer_.k),
          layer_.weights_k_by_n ? row_major(w, layer_.input, layer_.k, layer_.n)
                                : row_major(w, layer_.input, layer_.n, layer_.k).transposed(),
          row_major(y_.data(), layer_.output, m, layer_.n), layer_.split_k};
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
