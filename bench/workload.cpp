#include "bench/workload.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "bench/fill.hpp"
#include "kernels/arith/host_device.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {

using support::Device;

Scale scale_in(const support::Buffer& factors, Scaling kind, std::int64_t rows, std::int64_t k) {
  const auto* data = reinterpret_cast<const float*>(factors.data());
  const std::int64_t parts = arith::ceil_div<std::int64_t>(k, 128);
  switch (kind) {
    case Scaling::tensor: return {kind, row_major(data, 1, 1)};
    case Scaling::row: return {kind, row_major(data, rows, 1)};
    case Scaling::block_1x128:
      return {kind, col_major(data, rows, parts, arith::round_up<std::int64_t>(rows, 4))};
    default:
      return {kind, row_major(data, arith::ceil_div<std::int64_t>(rows, 128), parts,
                              arith::round_up<std::int64_t>(parts, 4))};
  }
}

std::size_t scale_bytes(std::int64_t rows, std::int64_t k) {
  return sizeof(float) * (rows + 4) * (k / 128 + 4);
}

Workload::Workload(const Layer& layer, std::int64_t most_rows)
    : layer_(layer),
      routings_(route(layer)),
      weight_bytes_(
          arith::round_up<std::int64_t>(layer.products * layer.n * layer.k * size_of(layer.input), 512)),
      weight_count_(
          static_cast<int>(std::clamp<std::int64_t>(400'000'000 / weight_bytes_, layer.least_weights, 64))),
      x_(Device::cuda, rows_to_hold(most_rows) * layer.k * size_of(layer.input)),
      weights_(Device::cuda, weight_count_ * weight_bytes_),
      y_(Device::cuda, rows_to_hold(most_rows) * layer.n * size_of(layer.output)),
      x_factors_(Device::cuda, layer.scaling ? scale_bytes(most_rows, layer.k) : 0),
      weight_factors_(Device::cuda, layer.scaling ? scale_bytes(layer.n, layer.k) : 0) {
  const support::Values values =
      layer.input == DType::f32 ? support::Values::fine_normal : support::Values::normal;
  fill(x_, {layer.input, 1, values});
  fill(weights_, {layer.input, 2, values});
  if (!layer.scaling) return;
  // Row 0 then has the same factors at every M, although their layout depends on it.
  constexpr std::array kFactors{0.3F, 1.7F, 0.9F, 2.1F};
  repeat_into(x_factors_, 0, x_factors_.size(), std::as_bytes(std::span(kFactors)));
  fill(weight_factors_, {DType::f32, 1, support::Values::full_precision});
}

std::map<std::int64_t, Workload::Routing> Workload::route(const Layer& layer) {
  std::map<std::int64_t, Routing> routings;
  if (!layer.grouped) return routings;
  for (const std::int64_t m : layer.batch_sizes) {
    std::mt19937_64 engine(m);
    std::vector<std::int32_t> ends(layer.products);
    for (std::int64_t row = 0; row < m; ++row) ++ends[engine() % ends.size()];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    routings.emplace(m, Routing{ends, {Device::cuda, std::as_bytes(std::span(ends))}});
  }
  return routings;
}

// cuBLASLt may be given up to three more rows than we are.
std::int64_t Workload::rows_to_hold(std::int64_t most_rows) const {
  std::int64_t rows = layer_.grouped ? 0 : most_rows;
  for (const auto& [m, routing] : routings_) rows = std::max<std::int64_t>(rows, largest_group(routing.ends));
  return layer_.products * rows + 3;
}

int largest_group(std::span<const std::int32_t> ends) {
  int largest = ends.front();
  for (std::size_t i = 1; i < ends.size(); ++i) largest = std::max(largest, ends[i] - ends[i - 1]);
  return largest;
}

Call Workload::call(std::int64_t m, int weight) const {
  const std::byte* w = weights_.data() + weight * weight_bytes_;
  Call call{row_major(x_.data(), layer_.input, m, layer_.k),
            layer_.weights_k_by_n ? row_major(w, layer_.input, layer_.k, layer_.n)
                                  : row_major(w, layer_.input, layer_.n, layer_.k).transposed(),
            row_major(y_.data(), layer_.output, m, layer_.n),
            {.arithmetic = layer_.arithmetic, .split_k = layer_.split_k},
            layer_.products};
  if (const auto kind = layer_.scaling) {
    call.options.scale_a =
        scale_in(x_factors_, kind == Scaling::block_128x128 ? Scaling::block_1x128 : *kind, m, layer_.k);
    call.options.scale_b = scale_in(weight_factors_, *kind, layer_.n, layer_.k);
  }
  if (layer_.grouped) {
    const Routing& routing = routings_.at(m);
    call.group_ends = routing.ends;
    call.device_group_ends = reinterpret_cast<const std::int32_t*>(routing.device_ends.data());
  }
  return call;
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
