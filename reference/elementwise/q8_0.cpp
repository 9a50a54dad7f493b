#include "reference/elementwise/q8_0.hpp"

#include <algorithm>
#include <cmath>

#include "reference/formats.hpp"

namespace repro::reference {

void quantise_q8_0(const ConstMatrixView& x, const std::vector<std::int64_t>& rows,
                   const MatrixView& blocks) {
  for (std::int64_t row = 0; row < x.rows; ++row) {
    if (rows[row] < 0 || rows[row] >= blocks.rows) continue;
    for (std::int64_t block = 0; block < x.cols / 32; ++block) {
      const auto value = [&](int i) { return static_cast<float>(element(x, row, 32 * block + i)); };
      float greatest = 0;
      for (int i = 0; i < 32; ++i)
        greatest = std::max(greatest, std::isnan(value(i)) ? INFINITY : std::abs(value(i)));
      const float unit = std::isinf(greatest) ? NAN : greatest / 127;
      const std::uint64_t scale = round_to(unit, DType::f16);
      set_element(blocks, rows[row], 34 * block, scale % 256);
      set_element(blocks, rows[row], 34 * block + 1, scale / 256);
      for (int i = 0; i < 32; ++i) {
        const long code = std::isnormal(unit) ? std::lround(value(i) * (1 / unit)) : 0;
        set_element(blocks, rows[row], 34 * block + 2 + i, static_cast<std::uint8_t>(code));
      }
    }
  }
}

void dequantise_q8_0(const ConstMatrixView& blocks, const MatrixView& out) {
  for (std::int64_t row = 0; row < out.rows; ++row) {
    for (std::int64_t col = 0; col < out.cols; ++col) {
      const std::int64_t start = col / 32 * 34;
      const std::uint64_t scale =
          element_bits(blocks, row, start) + 256 * element_bits(blocks, row, start + 1);
      const double value = value_of(scale, DType::f16) * element(blocks, row, start + 2 + col % 32);
      set_element(out, row, col, round_to(value, out.dtype));
    }
  }
}

}  // namespace repro::reference
