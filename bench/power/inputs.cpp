#include "bench/power/inputs.hpp"

#include <algorithm>
#include <cmath>

#include "bench/harness/fill.hpp"
#include "kernels/arith/host_device.hpp"
#include "src/cases/weights/checkpoint.hpp"

namespace repro::bench::power {
namespace {

struct Extent {
  std::int64_t elements;  // of a copy, padded so that the next is aligned
  bool rotates;

  [[nodiscard]] std::int64_t total(int copies) const { return elements * (rotates ? copies : 1); }
};

std::array<Extent, 2> extents_of(const Kernel& kernel, const InputPlan& plan) {
  const auto padded = [](std::int64_t elements) { return arith::round_up<std::int64_t>(elements, 512); };
  const std::int64_t m = std::max(kernel.shape.m, plan.most_rows);
  const bool has_b = kernel.reads_b() || kernel.has_rows();
  return {{{padded(kernel.all_rows(m) * kernel.a_cols()), !kernel.is_gemm()},
           {padded(has_b ? kernel.product().products * kernel.b_rows(m) * kernel.b_cols() : 1), true}}};
}

double bytes_of_packed_copy(const Kernel& kernel) {
  return kernel.format ? static_cast<double>(packed_size(layout_of(kernel.quantised_product()))) : 0;
}

int count_copies(const Kernel& kernel, support::Device device, const InputPlan& plan) {
  if (!plan.rotates) return 1;
  // Several times the largest cache.
  const double wanted_bytes = device == support::Device::cuda ? 400e6 : 64e6;
  const double copy_bytes = kernel.format ? bytes_of_packed_copy(kernel)
                            : kernel.is_gemm()
                                ? static_cast<double>(kernel.product().products * kernel.shape.n *
                                                      kernel.shape.k * size_of(kernel.input()))
                                : kernel.bytes();
  return static_cast<int>(std::min(std::ceil(wanted_bytes / copy_bytes), 64.0));
}

bool is_also_widened(const Kernel& kernel, support::Device device) {
  return device == support::Device::cpu && kernel.is_gemm() && !kernel.format && size_of(kernel.input()) < 4;
}

void repeat_to_size(std::vector<std::byte>& run, std::size_t bytes) {
  const std::size_t period = run.size();
  run.resize(bytes);
  for (std::size_t i = period; i < bytes; ++i) run[i] = run[i - period];
}

}  // namespace

Inputs::Inputs(const Kernel& kernel, support::Device device, const InputPlan& plan)
    : kernel_(kernel), device_(device), copies_(count_copies(kernel, device, plan)) {
  const auto [a, b] = extents_of(kernel, plan);
  // With ones, a peer's gemv gives the sums of rows.
  const Pattern& for_b = kernel.reads_b() ? *plan.b : pattern_named("ones");
  std::array runs{plan.a->make_run({kernel.input(), kernel.shape.k, a.total(copies_), 1}),
                  for_b.make_run({kernel.input(), kernel.shape.k, b.total(copies_), 2})};
  const std::size_t longest = std::max(runs[0].size(), runs[1].size());
  period_ = static_cast<std::int64_t>(longest) / size_of(kernel.input());
  if (!kernel.has_rows()) {
    for (auto& run : runs) repeat_to_size(run, longest);
  }
  if (kernel.product().scale_b)
    factors_.emplace(device, *kernel.product().scale_b, std::max(kernel.shape.m, plan.most_rows),
                     kernel.shape.n, kernel.shape.k);
  place(plan, kernel.input(), runs);
  if (kernel.format) place_quantised_weights();
  if (!is_also_widened(kernel, device)) return;
  for (auto& run : runs) run = encode(decode(run, kernel.input()), DType::f32);
  place(plan, DType::f32, runs);
}

void Inputs::place(const InputPlan& plan, DType dtype, const std::array<std::vector<std::byte>, 2>& runs) {
  const std::array extents = extents_of(kernel_, plan);
  for (std::size_t side = 0; side < 2; ++side) {
    support::Buffer buffer(device_, extents[side].total(copies_) * size_of(dtype));
    repeat_into(buffer, 0, buffer.size(), runs[side]);
    operands_.push_back({std::move(buffer), extents[side].rotates ? extents[side].elements : 0});
  }
}

void Inputs::place_quantised_weights() {
  const Context context = support::make_context(device_);
  packed_.emplace(kernel_.quantised_product(), copies_, context, device_);
  Operand& b = operands_.back();
  const std::size_t copy_bytes = b.copy_elements * size_of(kernel_.input());
  decode_weights(context, packed_->at(0),
                 row_major(b.buffer.data(), kernel_.input(), kernel_.shape.n, kernel_.shape.k));
  for (int copy = 1; copy < copies_; ++copy) b.buffer.write({b.buffer.data(), copy_bytes}, copy * copy_bytes);
}

double Inputs::bytes_needed(const Kernel& kernel, support::Device device, const InputPlan& plan,
                            int outputs) {
  const int copies = count_copies(kernel, device, plan);
  const auto [a, b] = extents_of(kernel, plan);
  const int widened_bytes = is_also_widened(kernel, device) ? size_of(DType::f32) : 0;
  const auto output_elements =
      static_cast<double>(kernel.all_rows(std::max(kernel.shape.m, plan.most_rows)) * kernel.output_cols());
  return static_cast<double>(a.total(copies) + b.total(copies)) * (size_of(kernel.input()) + widened_bytes) +
         copies * bytes_of_packed_copy(kernel) +
         outputs * output_elements * std::max(size_of(kernel.output()), widened_bytes);
}

Work Inputs::bind(const Contender& contender, const support::Buffer& out, std::int64_t rows, int copy) const {
  const DType dtype = contender.needs_f32 ? DType::f32 : kernel_.input();
  const auto view = [&](std::size_t side, std::int64_t count, std::int64_t cols) {
    const Operand& operand = operands_.at(side + (contender.needs_f32 ? 2 : 0));
    return row_major(operand.buffer.data() + copy * operand.copy_elements * size_of(dtype), dtype, count,
                     cols);
  };
  return contender.bind({view(0, rows, kernel_.a_cols()), view(1, kernel_.b_rows(rows), kernel_.b_cols()),
                         row_major(out.data(), output_type(contender), rows, kernel_.output_cols()),
                         factors_ ? &*factors_ : nullptr, routing_for(rows),
                         packed_ ? packed_->at(copy) : PackedWeights{}});
}

const Routing* Inputs::routing_for(std::int64_t rows) const {
  return is_grouped(kernel_.product().form)
             ? &routings_.try_emplace(rows, device_, rows, kernel_.product().products).first->second
             : nullptr;
}

std::int64_t Inputs::row_of_b(std::int64_t row, std::int64_t col) const {
  const Routing* routing = routing_for(kernel_.shape.m);
  const std::int64_t product = routing == nullptr
                                   ? row / kernel_.shape.m
                                   : std::ranges::upper_bound(routing->ends, row) - routing->ends.begin();
  return product * kernel_.shape.n + col;
}

std::vector<double> Inputs::read_row(Side side, std::int64_t row, std::int64_t count) const {
  std::vector<std::byte> elements(count * size_of(kernel_.input()));
  operands_[static_cast<std::size_t>(side)].buffer.read(elements,
                                                        row * kernel_.shape.k * size_of(kernel_.input()));
  return decode(elements, kernel_.input());
}

}  // namespace repro::bench::power
