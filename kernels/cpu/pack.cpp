#include "kernels/cpu/pack.hpp"

#include <algorithm>

namespace repro::cpu {
namespace {

std::uint32_t pair_of(std::uint32_t low, std::uint32_t high) { return low | high << 16; }

// A stride known to be 1 lets the compiler load whole pairs, or whole vectors.
void pack_strip(const std::uint16_t* first, std::int64_t row_stride, std::int64_t k_stride, int rows,
                int pairs, std::uint32_t* target) {
  const auto by_rows = [&](std::int64_t step) {
    for (int row = 0; row < rows; ++row) {
      const std::uint16_t* source = first + row * row_stride;
      for (std::int64_t pair = 0; pair < pairs; ++pair) {
        target[pair * kStripRows + row] = pair_of(source[2 * pair * step], source[(2 * pair + 1) * step]);
      }
    }
  };
  if (k_stride == 1) return by_rows(1);
  if (row_stride != 1) return by_rows(k_stride);
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const std::uint16_t* source = first + 2 * pair * k_stride;
    for (int row = 0; row < rows; ++row) {
      target[pair * kStripRows + row] = pair_of(source[row], source[k_stride + row]);
    }
  }
}

}  // namespace

void pack(const Operand& operand, std::int64_t first_row, std::int64_t first_k, int depth,
          const Panel& panel) {
  std::uint32_t* line = panel.pairs;
  for (int strip = 0; strip < panel.rows; strip += kStripRows) {
    const int rows = std::min(panel.rows - strip, kStripRows);
    const std::uint16_t* first = static_cast<const std::uint16_t*>(operand.data) +
                                 (first_row + strip) * operand.row_stride + first_k * operand.k_stride;
    pack_strip(first, operand.row_stride, operand.k_stride, rows, depth / 2, line);
    for (int k = 0; k < panel.depth; k += 2, line += kStripRows) {
      if (k + 1 >= depth) {
        for (int row = 0; row < rows; ++row) {
          line[row] = k < depth ? first[row * operand.row_stride + k * operand.k_stride] : 0;
        }
      }
      std::fill(line + rows, line + kStripRows, line[rows - 1]);
    }
  }
}

}  // namespace repro::cpu
