#include "src/testing/guarded_matrix.hpp"

#include <cstring>

namespace repro::detail {
namespace {

// A multiple of 256, and more than a warp writes with one instruction.
constexpr std::size_t kMarginBytes = 1024;

}  // namespace

GuardedMatrix::GuardedMatrix(support::Device device, DType dtype, std::int64_t rows, std::int64_t cols,
                             std::size_t offset_bytes, std::uint64_t filler_bits)
    : filler_bits_(filler_bits),
      begin_(kMarginBytes + offset_bytes),
      end_(begin_ + rows * cols * size_of(dtype)),
      buffer_(device, end_ + kMarginBytes),
      view_(row_major(buffer_.data() + begin_, dtype, rows, cols)) {
  const std::size_t size = size_of(dtype);
  std::vector<std::byte> filler(buffer_.size());
  for (std::size_t at = 0; at < filler.size(); at += size) std::memcpy(&filler[at], &filler_bits, size);
  buffer_.write(filler);
}

GuardedMatrix::Contents GuardedMatrix::read() const {
  std::vector<std::byte> bytes(buffer_.size());
  buffer_.read(bytes);
  Contents contents;
  contents.elements.assign(&bytes[begin_], &bytes[end_]);
  const std::size_t size = size_of(view_.dtype);
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    const bool is_filler = std::memcmp(&bytes[at], &filler_bits_, size) == 0;
    if (at < begin_ || at >= end_) {
      contents.margins_are_intact &= is_filler;
    } else if (is_filler) {
      contents.still_filler.push_back(static_cast<std::int64_t>((at - begin_) / size));
    }
  }
  return contents;
}

}  // namespace repro::detail
