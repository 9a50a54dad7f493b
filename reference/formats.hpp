// Elements as doubles, which hold every type's values exactly.
#pragma once

#include <cstdint>
#include <vector>

#include "repro/view.hpp"

namespace repro::reference {

struct Format {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] int least_exponent() const { return 1 - bias(); }
  [[nodiscard]] std::uint64_t sign_bit() const { return std::uint64_t{1} << (exponent_bits + fraction_bits); }
  [[nodiscard]] std::uint64_t implicit_bit() const { return std::uint64_t{1} << fraction_bits; }
  [[nodiscard]] std::uint64_t infinity() const { return sign_bit() - implicit_bit(); }
};

// Of a float type. In e4m3, the patterns from `infinity()` on are numbers, but for the last.
Format format_of(DType dtype);

// A subnormal number has its format's least normal exponent.
int exponent_in(DType dtype, double nonzero);

// The exact value of an element's bits.
double value_of(std::uint64_t bits, DType dtype);

// The bits of `value` rounded to nearest even, in a type from f16 to f64.
std::uint64_t round_to(double value, DType dtype);

std::uint64_t element_bits(const ConstMatrixView& view, std::int64_t row, std::int64_t col);
double element(const ConstMatrixView& view, std::int64_t row, std::int64_t col);
void set_element(const MatrixView& view, std::int64_t row, std::int64_t col, std::uint64_t bits);
std::vector<double> row_values(const ConstMatrixView& view, std::int64_t row);

}  // namespace repro::reference
