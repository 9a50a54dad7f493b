#include "src/support/host_matrix.hpp"

#include <xxhash.h>

#include <cstring>
#include <utility>

#include "kernels/arith/host_device.hpp"

namespace repro::support {

std::uint64_t fingerprint(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

HostMatrix::HostMatrix(DType dtype, std::int64_t rows, std::int64_t cols, Storage storage) {
  constexpr std::int64_t kMargin = 64;
  const bool by_columns = storage == Storage::columns || storage == Storage::misaligned_columns;
  const bool misaligned = storage == Storage::misaligned_rows || storage == Storage::misaligned_columns;
  const std::int64_t step = storage == Storage::strided ? 3 : 1;
  const std::int64_t lines = by_columns ? cols : rows;
  const std::int64_t pitch =
      arith::round_up<std::int64_t>((by_columns ? rows : cols) * step + 1, 8) + (misaligned ? 1 : 0);
  bytes_.assign((2 * kMargin + lines * pitch) * size_of(dtype), std::byte{0xFF});
  origin_ = kMargin + (misaligned ? 1 : 0);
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

void HostMatrix::fill(float value) {
  const std::uint32_t pattern = bits_of(value, layout_.dtype);
  for (std::int64_t row = 0; row < layout_.rows; ++row) {
    for (std::int64_t col = 0; col < layout_.cols; ++col) set_bits(row, col, pattern);
  }
}

std::uint32_t HostMatrix::bits(std::int64_t row, std::int64_t col) const {
  std::uint32_t pattern = 0;
  std::memcpy(&pattern, &bytes_[offset_bytes(row, col)], size_of(layout_.dtype));
  return pattern;
}

void HostMatrix::set_bits(std::int64_t row, std::int64_t col, std::uint32_t bits) {
  std::memcpy(&bytes_[offset_bytes(row, col)], &bits, size_of(layout_.dtype));
}

std::uint64_t HostMatrix::fingerprint() const {
  std::vector<std::uint32_t> elements;
  elements.reserve(layout_.rows * layout_.cols);
  for (std::int64_t row = 0; row < layout_.rows; ++row) {
    for (std::int64_t col = 0; col < layout_.cols; ++col) elements.push_back(bits(row, col));
  }
  return support::fingerprint(std::as_bytes(std::span(elements)));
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
