#include <array>

#include "kernels/arith/tensor_core_block.hpp"
#include "kernels/cpu/panel.hpp"

namespace repro::cpu {

float general_block(const float* a, const float* b, float c, DType input, Arithmetic arithmetic) {
  const arith::BlockRule rule = arith::block_rule(arithmetic);
  const auto length = static_cast<std::size_t>(rule.length);
  std::array<float, arith::kMaxBlockLength> row{};
  std::array<float, arith::kMaxBlockLength> column{};
  for (std::size_t k = 0; k < length; ++k) {
    row[k] = a[k * kStripRows];
    column[k] = b[k * kStripRows];
  }
  return arith::tensor_core_block(rule, input, {row.data(), length}, {column.data(), length}, c);
}

}  // namespace repro::cpu
