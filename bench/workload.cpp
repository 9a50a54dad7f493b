#include "bench/workload.hpp"

#include <algorithm>

#include "bench/fill.hpp"
#include "kernels/arith/host_device.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {

using support::Device;

namespace {

void fill_operand(support::Buffer& buffer, const Layer& layer, DType dtype, std::uint64_t seed) {
  if (layer.data == Data::cancelling) {
    return fill_halves(buffer, layer.k * size_of(dtype), {dtype, seed, support::Values::half_range},
                       seed == 1);
  }
  // Values on a coarse grid would spare an exact GEMM its doubts.
  const bool fine = dtype == DType::f32 || layer.mode == Mode::exact;
  fill(buffer, {dtype, seed, fine ? support::Values::fine_normal : support::Values::normal, false,
                layer.data == Data::outliers});
}

}  // namespace

Workload::Workload(const Layer& layer, std::int64_t most_rows)
    : layer_(layer),
      routings_(route(layer)),
      weight_bytes_(arith::round_up<std::int64_t>(
          layer.products * layer.n * layer.k * size_of(layer.weight_type()), 512)),
      weight_count_(
          static_cast<int>(std::clamp<std::int64_t>(400'000'000 / weight_bytes_, layer.least_weights, 64))),
      x_(Device::cuda, rows_to_hold(most_rows) * layer.k * size_of(layer.input)),
      weights_(Device::cuda, weight_count_ * weight_bytes_),
      y_(Device::cuda, rows_to_hold(most_rows) * layer.n * size_of(layer.output)) {
  fill_operand(x_, layer, layer.input, 1);
  fill_operand(weights_, layer, layer.weight_type(), 2);
  if (layer.adds_to_y) fill_operand(y_, layer, layer.output, 3);
  if (layer.scaling) factors_.emplace(Device::cuda, *layer.scaling, most_rows, layer.n, layer.k);
}

std::map<std::int64_t, Routing> Workload::route(const Layer& layer) {
  std::map<std::int64_t, Routing> routings;
  if (!layer.grouped) return routings;
  for (const std::int64_t m : layer.batch_sizes) routings.try_emplace(m, Device::cuda, m, layer.products);
  return routings;
}

// cuBLAS may be given every group padded to the largest, and cuBLASLt three more rows than we are.
std::int64_t Workload::rows_to_hold(std::int64_t most_rows) const {
  std::int64_t rows = layer_.grouped ? 0 : most_rows;
  for (const auto& [m, routing] : routings_) rows = std::max(rows, routing.largest_group());
  return layer_.products * rows + 3;
}

Call Workload::call(std::int64_t m, int weight) const {
  const std::byte* w = weights_.data() + weight * weight_bytes_;
  Call call{row_major(x_.data(), layer_.input, m, layer_.k),
            layer_.weights_k_by_n ? row_major(w, layer_.weight_type(), layer_.k, layer_.n)
                                  : row_major(w, layer_.weight_type(), layer_.n, layer_.k).transposed(),
            row_major(y_.data(), layer_.output, m, layer_.n),
            {.mode = layer_.mode, .arithmetic = layer_.arithmetic, .split_k = layer_.split_k},
            layer_.products,
            layer_.grouped ? &routings_.at(m) : nullptr};
  if (layer_.adds_to_y) call.options.beta = 1;
  if (factors_) factors_->add_to(call);
  return call;
}

void Workload::poison_first_row() {
  // A NaN would hide what is added to it.
  y_.write(
      std::vector(layer_.n * size_of(layer_.output), layer_.adds_to_y ? std::byte{0x3F} : std::byte{0xFF}));
}

std::uint64_t Workload::first_row_fingerprint() const {
  std::vector<std::byte> row(layer_.n * size_of(layer_.output));
  y_.read(row);
  return support::fingerprint(row);
}

}  // namespace repro::bench
