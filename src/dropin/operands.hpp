// BLAS's arguments as views, for both drop-in libraries.
#pragma once

#include <algorithm>
#include <cstdint>

#include "repro/detail/term.hpp"
#include "repro/options.hpp"

namespace repro::dropin {

struct Array {
  const void* data;
  DType dtype;
  std::int64_t step;  // a matrix's leading dimension, or a vector's increment

  [[nodiscard]] MatrixView matrix(std::int64_t rows, std::int64_t cols, bool by_rows) const {
    return {const_cast<void*>(data), dtype, rows, cols, by_rows ? step : 1, by_rows ? 1 : step};
  }

  // Whether the leading dimension suits that matrix, even an empty one.
  [[nodiscard]] bool holds(std::int64_t rows, std::int64_t cols, bool by_rows) const {
    return step >= std::max<std::int64_t>(1, by_rows ? cols : rows);
  }

  // With a negative increment, `data` is still the lowest address, which is the last element's.
  [[nodiscard]] VectorView vector(std::int64_t size) const {
    if (size <= 0) return {nullptr, dtype, 0, 1};
    // Unsigned, so that absurd sizes wrap here and are refused by the library.
    const std::uint64_t back = step < 0 && data != nullptr ? static_cast<std::uint64_t>(size - 1) * step : 0;
    return {static_cast<char*>(const_cast<void*>(data)) - back * size_of(dtype), dtype, size, step};
  }
};

// These two read bits, because a caller's denormals-are-zero setting would fool a conversion or comparison.
template <class T>
double widened(T value) {
  return detail::value_of<double>(detail::term_of(value));
}

// BLAS does not touch an output that it would only multiply by 1, so -0 and a NaN's bits stay.
REPRO_HOST_DEVICE bool changes_nothing(double alpha, std::int64_t k, double beta) {
  return beta == 1 && (k == 0 || detail::term_of(alpha).is_zero());
}

}  // namespace repro::dropin
