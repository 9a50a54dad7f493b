// A kernel's operands on a device.
#pragma once

#include <array>
#include <map>

#include "bench/power/kernel.hpp"
#include "bench/power/patterns.hpp"
#include "bench/weights/packed_copies.hpp"

namespace repro::bench::power {

enum class Side : std::uint8_t { a, b };

struct InputPlan {
  const Pattern* a = built_in_patterns().data();
  const Pattern* b = built_in_patterns().data();
  std::int64_t most_rows = 0;  // of a, if batches larger than the kernel's m are wanted
  bool rotates = true;
};

class Inputs {
 public:
  Inputs(const Kernel& kernel, support::Device device, const InputPlan& plan = {});

  // Of the device's memory, with this many outputs.
  static double bytes_needed(const Kernel& kernel, support::Device device, const InputPlan& plan,
                             int outputs);

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] support::Device device() const { return device_; }

  // Calls rotate through copies of a GEMM's weights, or of a reduction's operands, so that no cache holds
  // them.
  [[nodiscard]] int copies() const { return copies_; }

  [[nodiscard]] DType output_type(const Contender& contender) const {
    return contender.needs_f32 ? DType::f32 : kernel_.output();
  }
  [[nodiscard]] std::size_t output_bytes(const Contender& contender, std::int64_t rows) const {
    return kernel_.all_rows(rows) * kernel_.output_cols() * size_of(output_type(contender));
  }

  // A call on the first `rows` rows of a.
  [[nodiscard]] Work bind(const Contender& contender, const support::Buffer& out, std::int64_t rows,
                          int copy = 0) const;

  // The row of b that meets this row of a in this column, and the scales of one of their products.
  [[nodiscard]] std::int64_t row_of_b(std::int64_t row, std::int64_t col) const;
  [[nodiscard]] double scale_of_term(std::int64_t row, std::int64_t col, std::int64_t k) const {
    return factors_ ? factors_->of_term(kernel_.shape.m, row, col, k) : 1;
  }

  // Both operands of a reduction of vectors repeat after this many elements.
  [[nodiscard]] std::int64_t period() const { return period_; }
  // Elements of the first copy, as the device holds them, from the start of a row of k.
  [[nodiscard]] std::vector<double> read_row(Side side, std::int64_t row, std::int64_t count) const;

 private:
  struct Operand {
    support::Buffer buffer;
    std::int64_t copy_elements;  // zero if all copies share it
  };

  [[nodiscard]] const Routing* routing_for(std::int64_t rows) const;
  void place(const InputPlan& plan, DType dtype, const std::array<std::vector<std::byte>, 2>& runs);
  void place_quantised_weights();

  Kernel kernel_;
  support::Device device_;
  int copies_;
  std::int64_t period_;
  std::vector<Operand> operands_;  // a and b; for a CPU's GEMM, then both again in f32
  std::optional<ScaleFactors> factors_;
  std::optional<PackedCopies> packed_;
  mutable std::map<std::int64_t, Routing> routings_;  // for each batch size so far
};

}  // namespace repro::bench::power
