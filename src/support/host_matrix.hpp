// A matrix in host memory, laid out in one of the ways that callers have.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "repro/options.hpp"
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
// As flags and reports spell it.
std::string_view name(Scaling kind);

// Where the matrices of a batch lie.
enum class Stacking : std::uint8_t {
  consecutive,
  interleaved,  // line by line, as attention heads do
  scattered,    // shuffled, and every third one misaligned: only pointers can find them
};

struct Stack {
  std::int64_t count = 1;
  Stacking stacking = Stacking::consecutive;
};

template <class Void>
BasicVectorView<Void> first_row(const BasicMatrixView<Void>& matrix) {
  return {matrix.data, matrix.dtype, matrix.cols, matrix.col_stride};
}

// A 64-bit hash, the same in every release.
std::uint64_t fingerprint(std::span<const std::byte> bytes);

// It starts as NaNs (integers: -1), and NaNs surround its elements, so that stray reads and writes show.
// It may be a stack of matrices. Rows are then counted through all of them, in turn.
class HostMatrix {
 public:
  // `offset` moves it that many elements further into its memory.
  HostMatrix(DType dtype, std::int64_t rows, std::int64_t cols, Storage storage, std::int64_t offset = 0,
             Stack stack = {});

  [[nodiscard]] std::int64_t count() const { return std::ssize(origins_); }
  [[nodiscard]] std::int64_t all_rows() const { return count() * layout_.rows; }
  [[nodiscard]] bool is_scattered() const { return scattered_; }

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

  // A matrix within a copy of `bytes()`.
  [[nodiscard]] MatrixView view_in(std::byte* copy, std::int64_t matrix = 0) const;
  [[nodiscard]] MatrixView view(std::int64_t matrix = 0) { return view_in(bytes_.data(), matrix); }
  [[nodiscard]] ConstMatrixView view(std::int64_t matrix = 0) const {
    return view_in(const_cast<std::byte*>(bytes_.data()), matrix);
  }

  // In elements, unless the matrices are scattered. Zero if there is one.
  [[nodiscard]] std::int64_t batch_stride() const { return count() > 1 ? origins_[1] - origins_[0] : 0; }

 private:
  [[nodiscard]] std::int64_t offset_bytes(std::int64_t row, std::int64_t col) const;

  MatrixView layout_;
  std::vector<std::int64_t> origins_;
  bool scattered_;
  std::vector<std::byte> bytes_;
};

}  // namespace repro::support
