#include "src/support/host_matrix.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/arith/float_environment.hpp"
#include "kernels/arith/host_device.hpp"

namespace repro::support {

std::string_view name(Storage storage) {
  constexpr std::array kNames{"rows",    "columns",  "misaligned rows", "misaligned columns",
                              "strided", "reversed", "packed rows",     "packed columns"};
  return kNames.at(static_cast<std::size_t>(storage));
}

std::string_view name(Scaling kind) {
  return std::array{"tensor", "row", "1x128", "128x128"}.at(static_cast<std::size_t>(kind));
}

std::uint64_t fingerprint(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

HostMatrix::HostMatrix(DType dtype, std::int64_t rows, std::int64_t cols, Storage storage,
                       std::int64_t offset, Stack stack)
    : origins_(stack.count), scattered_(stack.stacking == Stacking::scattered) {
  constexpr std::int64_t kMargin = 64;
  const bool by_columns = storage == Storage::columns || storage == Storage::misaligned_columns ||
                          storage == Storage::packed_columns;
  const bool packed = storage == Storage::packed_rows || storage == Storage::packed_columns;
  const bool misaligned = storage == Storage::misaligned_rows || storage == Storage::misaligned_columns;
  const std::int64_t step = storage == Storage::strided ? 3 : 1;
  const std::int64_t lines = by_columns ? cols : rows;
  const std::int64_t length = by_columns ? rows : cols;
  const std::int64_t aligned = std::max(8, 16 / size_of(dtype));
  const std::int64_t line =
      packed ? length : arith::round_up(length * step + 1, aligned) + (misaligned ? 1 : 0);
  const bool interleaved = stack.stacking == Stacking::interleaved;
  const std::int64_t pitch = interleaved ? stack.count * line : line;
  const std::int64_t gap = scattered_ || (stack.count > 1 && !packed) ? aligned : 0;
  const std::int64_t slot = interleaved ? line : lines * line + gap;
  const std::int64_t elements = interleaved ? lines * pitch : stack.count * slot;
  bytes_.assign((2 * kMargin + offset + elements) * size_of(dtype), std::byte{0xFF});

  const std::vector<std::int64_t> shuffled = random_order(scattered_ ? stack.count : 0, stack.count);
  const bool reversed = storage == Storage::reversed;
  for (std::int64_t matrix = 0; matrix < stack.count; ++matrix) {
    const std::int64_t start =
        scattered_ ? shuffled[matrix] * slot + (matrix % 3 == 1 ? 1 : 0) : matrix * slot;
    origins_[matrix] = kMargin + offset + (misaligned ? 1 : 0) + (reversed ? elements - 1 - start : start);
  }
  layout_ = {nullptr, dtype, rows, cols, reversed ? -pitch : pitch, reversed ? -1 : step};
  if (by_columns) std::swap(layout_.row_stride, layout_.col_stride);
}

void HostMatrix::fill(Values values, std::uint64_t seed) {
  const cpu::DefaultFloatEnvironment environment;
  RandomValues random(values, layout_.dtype, seed);
  for (std::int64_t row = 0; row < all_rows(); ++row) {
    for (std::int64_t col = 0; col < layout_.cols; ++col) set_bits(row, col, random.next());
  }
}

void HostMatrix::fill(double value) {
  const std::uint64_t pattern = bits_of(value, layout_.dtype);
  for (std::int64_t row = 0; row < all_rows(); ++row) {
    for (std::int64_t col = 0; col < layout_.cols; ++col) set_bits(row, col, pattern);
  }
}

std::uint64_t HostMatrix::bits(std::int64_t row, std::int64_t col) const {
  std::uint64_t pattern = 0;
  std::memcpy(&pattern, &bytes_[offset_bytes(row, col)], size_of(layout_.dtype));
  return pattern;
}

void HostMatrix::set_bits(std::int64_t row, std::int64_t col, std::uint64_t bits) {
  std::memcpy(&bytes_[offset_bytes(row, col)], &bits, size_of(layout_.dtype));
}

std::uint64_t HostMatrix::fingerprint() const {
  std::vector<std::uint32_t> words;
  words.reserve(all_rows() * layout_.cols);
  for (std::int64_t row = 0; row < all_rows(); ++row) {
    for (std::int64_t col = 0; col < layout_.cols; ++col) {
      const std::uint64_t pattern = bits(row, col);
      words.push_back(static_cast<std::uint32_t>(pattern));
      if (layout_.dtype == DType::f64) words.push_back(static_cast<std::uint32_t>(pattern >> 32));
    }
  }
  return support::fingerprint(std::as_bytes(std::span(words)));
}

MatrixView HostMatrix::view_in(std::byte* copy, std::int64_t matrix) const {
  MatrixView view = layout_;
  view.data = copy + (origins_.empty() ? 0 : origins_[matrix]) * size_of(layout_.dtype);
  return view;
}

std::int64_t HostMatrix::offset_bytes(std::int64_t row, std::int64_t col) const {
  const std::int64_t matrix = row < layout_.rows ? 0 : row / layout_.rows;
  row -= matrix * layout_.rows;
  return (origins_[matrix] + row * layout_.row_stride + col * layout_.col_stride) * size_of(layout_.dtype);
}

}  // namespace repro::support
