#include "bench/gemm/workload.hpp"

#include <algorithm>

#include "bench/harness/fill.hpp"
#include "kernels/arith/host_device.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {

using support::Device;

namespace {

void fill_operand(support::Buffer& buffer, Device device, const Layer& layer, DType dtype,
                  std::uint64_t seed) {
  if (layer.data == Data::cancelling) {
    return fill_halves(buffer, layer.spec.k * size_of(dtype), {dtype, seed, support::Values::half_range},
                       seed == 1);
  }
  // Values on a coarse grid would spare an exact GEMM its doubts.
  const bool fine = layer.spec.mode == Mode::exact || (dtype == DType::f32 && device == Device::cuda);
  fill(buffer, {dtype, seed, fine ? support::Values::fine_normal : support::Values::normal, false,
                layer.data == Data::outliers});
}

int count_weights(const Layer& layer, std::int64_t bytes) {
  return static_cast<int>(std::clamp<std::int64_t>(400'000'000 / bytes, layer.least_weights, 64));
}

}  // namespace

Workload::Workload(const Layer& layer, std::int64_t most_rows, Device device)
    : spec_(layer.spec),
      routings_(route(layer, device)),
      weight_bytes_(
          arith::round_up<std::int64_t>(spec_.products * spec_.n * spec_.k * size_of(spec_.b_type()), 512)),
      weight_count_(device == Device::cuda ? count_weights(layer, weight_bytes_) : 1),
      x_(device, rows_to_hold(most_rows) * spec_.k * size_of(spec_.input)),
      weights_(device, weight_count_ * weight_bytes_),
      y_(device, rows_to_hold(most_rows) * spec_.n * size_of(spec_.output)) {
  fill_operand(x_, device, layer, spec_.input, 1);
  fill_operand(weights_, device, layer, spec_.b_type(), 2);
  if (spec_.beta != 0) fill_operand(y_, device, layer, spec_.output, 3);
  if (spec_.scale_b) factors_.emplace(device, *spec_.scale_b, most_rows, spec_.n, spec_.k);
}

std::map<std::int64_t, Routing> Workload::route(const Layer& layer, Device device) {
  std::map<std::int64_t, Routing> routings;
  if (!is_grouped(layer.spec.form)) return routings;
  for (const std::int64_t m : layer.batch_sizes) routings.try_emplace(m, device, m, layer.spec.products);
  return routings;
}

// cuBLAS may be given every group padded to the largest, and cuBLASLt three more rows than we are.
std::int64_t Workload::rows_to_hold(std::int64_t most_rows) const {
  std::int64_t rows = is_grouped(spec_.form) ? 0 : most_rows;
  for (const auto& [m, routing] : routings_) rows = std::max(rows, routing.largest_group());
  return spec_.products * rows + 3;
}

Call Workload::call(std::int64_t m, int weight) const {
  const std::byte* w = weights_.data() + weight * weight_bytes_;
  Call call{row_major(x_.data(), spec_.input, m, spec_.k),
            spec_.b == support::Storage::rows ? row_major(w, spec_.b_type(), spec_.k, spec_.n)
                                              : row_major(w, spec_.b_type(), spec_.n, spec_.k).transposed(),
            row_major(y_.data(), spec_.output, m, spec_.n),
            spec_.options(),
            spec_.products,
            is_grouped(spec_.form) ? &routings_.at(m) : nullptr};
  if (factors_) factors_->add_to(call);
  return call;
}

void Workload::poison_first_row() {
  // A NaN would hide what is added to it.
  y_.write(std::vector(spec_.n * size_of(spec_.output), spec_.beta != 0 ? std::byte{0x3F} : std::byte{0xFF}));
}

std::uint64_t Workload::first_row_fingerprint() const {
  std::vector<std::byte> row(spec_.n * size_of(spec_.output));
  y_.read(row);
  return support::fingerprint(row);
}

}  // namespace repro::bench
