#pragma once

#include <cstdint>

#include "kernels/arith/host_device.hpp"
#include "repro/dtype.hpp"

namespace repro {

// Strides count elements.
template <class Void>
struct StridedMatrix {
  Void* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;

  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t index(std::int64_t row, std::int64_t col) const {
    return row * row_stride + col * col_stride;
  }
  [[nodiscard]] StridedMatrix transposed() const { return {data, dtype, col_stride, row_stride}; }
};

}  // namespace repro
