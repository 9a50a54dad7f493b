#include "src/support/host_matrix.hpp"

#include <xxhash.h>

#include <array>
#include <cstring>
#include <utility>

#include "kernels/arith/host_device.hpp"

namespace repro::support {

std::string_view name(Storage storage) {
  constexpr std::array kNames{"rows",    "columns",  "misaligned rows", "misaligned columns",
                              "strided", "reversed", "packed rows",     "packed columns"};
  return kNames.at(static_cast<std::size_t>(storage));
}

std::uint64_t fingerprint(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

HostMatrix::HostMatrix(DType dtype, std::int64_t rows, std::int64_t cols, Storage storage,
                       std::int64_t offset) {
  constexpr std::int64_t kMargin = 64;
  const bool by_columns = storage == Storage::columns || storage == Storage::misaligned_columns ||
                          storage == Storage::packed_columns;
  const bool packed = storage == Storage::packed_rows || storage == Storage::packed_columns;
  const bool misaligned = storage == Storage::misaligned_rows || storage == Storage::misaligned_columns;
  const std::int64_t step = storage == Storage::strided ? 3 : 1;
  const std::int64_t lines = by_columns ? cols : rows;
  const std::int64_t length = by_columns ? rows : cols;
  const std::int64_t pitch =
      packed ? length : arith::round_up<std::int64_t>(length * step + 1, 8) + (misaligned ? 1 : 0);
  bytes_.assign((2 * kMargin + offset + lines * pitch) * size_of(dtype), std::byte{0xFF});
  origin_ = kMargin + offset + (misaligned ? 1 : 0);
  layout_ = {nullptr, dtype, rows, cols, pitch, step};
  if (by_columns) std::swap(layout_.row_stride, layout_.col_stride);
  if (storage == Storage::reversed) {
    origin_ += lines * pitch - 1;
    layout_.row_stride = -pitch;
    layout_.col_stride = -1;
  }
}

void HostMatrix::fill(Values values, std::uint64_t seed) {
  RandomValues random(values, layout_.dtype, seed);
  for (std::int64_t row = 0; row < layout_.rows; ++row) {
    for (std::int64_t col = 0; col < layout_.cols; ++col) set_bits(row, col, random.next());
  }
}

void HostMatrix::fill(double value) {
  const std::uint64_t pattern = bits_of(value, layout_.dtype);
  for (std::int64_t row = 0; row < layout_.rows; ++row) {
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
  words.reserve(layout_.rows * layout_.cols);
  for (std::int64_t row = 0; row < layout_.rows; ++row) {
    for (std::int64_t col = 0; col < layout_.cols; ++col) {
      const std::uint64_t pattern = bits(row, col);
      words.push_back(static_cast<std::uint32_t>(pattern));
      if (layout_.dtype == DType::f64) words.push_back(static_cast<std::uint32_t>(pattern >> 32));
    }
  }
  return support::fingerprint(std::as_bytes(std::span(words)));
}

MatrixView HostMatrix::view_in(std::byte* copy) const {
  MatrixView view = layout_;
  view.data = copy + offset_bytes(0, 0);
  return view;
}

std::int64_t HostMatrix::offset_bytes(std::int64_t row, std::int64_t col) const {
  return (origin_ + row * layout_.row_stride + col * layout_.col_stride) * size_of(layout_.dtype);
}

}  // namespace repro::support
