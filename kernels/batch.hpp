// How a kernel finds the matrices of a batch.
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

}  // namespace repro
