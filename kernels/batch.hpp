// How the products of one call find their matrices and their rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/arith/host_device.hpp"

namespace repro {

template <class Void>
REPRO_HOST_DEVICE Void* moved_by(Void* data, std::int64_t bytes) {
  return static_cast<std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>*>(data) + bytes;
}

// From a batch's first matrix to the others.
struct BatchLayout {
  std::int64_t stride_bytes = 0;
  const void* const* pointers = nullptr;  // if set, they replace the stride and the first matrix's address
  std::int64_t offset_bytes = 0;          // from each of those

  template <class Void>
  [[nodiscard]] REPRO_HOST_DEVICE Void* address(Void* first, std::int64_t matrix) const {
    if (pointers == nullptr) return moved_by(first, matrix * stride_bytes);
    return moved_by(const_cast<Void*>(pointers[matrix]), offset_bytes);
  }

  // Drops some matrices, and moves the start of each of the others.
  template <class Void>
  REPRO_HOST_DEVICE void advance(Void*& first, std::int64_t matrices, std::int64_t bytes) {
    if (pointers == nullptr) {
      first = moved_by(first, matrices * stride_bytes + bytes);
    } else {
      pointers += matrices;
      offset_bytes += bytes;
    }
  }
};

// In a grouped GEMM, each product has its own range of the rows of one a and one c.
struct Groups {
  const std::int32_t* ends = nullptr;  // may be null in a query of the scratch's size
  std::int64_t stride = 0;
  bool are_given = false;
  // Not zero in a window of the call's problem.
  std::int64_t first_group = 0;
  std::int64_t first_row = 0;
  bool of_cols = false;  // the problem is swapped

  [[nodiscard]] REPRO_HOST_DEVICE bool exist() const { return are_given; }

  // Whatever `ends` holds, the groups stay in order and within the `rows`.
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t end_of(std::int64_t group, std::int64_t begin,
                                                      std::int64_t rows) const {
    const std::int64_t end = ends[(first_group + group) * stride] - first_row;
    return end < begin ? begin : end > rows ? rows : end;
  }
  [[nodiscard]] REPRO_HOST_DEVICE std::int64_t first_begin(std::int64_t rows) const {
    std::int64_t begin = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (std::int64_t group = -first_group; group < 0; ++group) begin = end_of(group, begin, rows);
    return begin;
  }
};

}  // namespace repro
