// A matrix in host memory, laid out in one of the ways that callers have.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "repro/view.hpp"
#include "src/support/random_values.hpp"

namespace repro::support {

enum class Storage : std::uint8_t {
  rows,  // each contiguous, and 16-byte aligned
  columns,
  misaligned_rows,
  misaligned_columns,
  strided,      // no two elements are neighbours
  reversed,     // both strides are negative
  packed_rows,  // with no padding between them
  packed_columns,
};

std::string_view name(Storage storage);

template <class Void>
BasicVectorView<Void> first_row(const BasicMatrixView<Void>& matrix) {
  return {matrix.data, matrix.dtype, matrix.cols, matrix.col_stride};
}

// A 64-bit hash, the same in every release.
std::uint64_t fingerprint(std::span<const std::byte> bytes);

// It starts as NaNs, and NaNs surround its elements, so that stray reads and writes show.
class HostMatrix {
 public:
  // `offset` moves it that many elements further into its memory.
  HostMatrix(DType dtype, std::int64_t rows, std::int64_t cols, Storage storage, std::int64_t offset = 0);

  // Exchanges rows and columns, and moves nothing.
  void transpose() { layout_ = layout_.transposed(); }

  void fill(Values values, std::uint64_t seed);
  void fill(double value);

  [[nodiscard]] std::uint64_t bits(std::int64_t row, std::int64_t col) const;
  void set_bits(std::int64_t row, std::int64_t col, std::uint64_t bits);
  void set(std::int64_t row, std::int64_t col, double value) {
    set_bits(row, col, bits_of(value, layout_.dtype));
  }

  // Of the elements in row-major order, whatever the storage.
  [[nodiscard]] std::uint64_t fingerprint() const;

  // With the surroundings.
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] std::span<std::byte> bytes() { return bytes_; }

  // The matrix within a copy of `bytes()`.
  [[nodiscard]] MatrixView view_in(std::byte* copy) const;
  [[nodiscard]] MatrixView view() { return view_in(bytes_.data()); }
  [[nodiscard]] ConstMatrixView view() const { return view_in(const_cast<std::byte*>(bytes_.data())); }

 private:
  [[nodiscard]] std::int64_t offset_bytes(std::int64_t row, std::int64_t col) const;

  MatrixView layout_;
  std::int64_t origin_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace repro::support
