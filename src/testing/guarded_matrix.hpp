#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "repro/view.hpp"
#include "src/support/buffer.hpp"

namespace repro::detail {

// A dense matrix at a chosen distance from a multiple of 256 bytes. It and a margin on each side start as
// copies of one element.
class GuardedMatrix {
 public:
  GuardedMatrix(support::Device device, DType dtype, std::int64_t rows, std::int64_t cols,
                std::size_t offset_bytes, std::uint64_t filler_bits);

  [[nodiscard]] const MatrixView& view() const { return view_; }

  void write(std::span<const std::byte> elements) { buffer_.write(elements, begin_); }

  struct Contents {
    std::vector<std::byte> elements;
    std::vector<std::int64_t> still_filler;  // indices of elements
    bool margins_are_intact = true;
  };
  [[nodiscard]] Contents read() const;

 private:
  std::uint64_t filler_bits_;
  std::size_t begin_;
  std::size_t end_;
  support::Buffer buffer_;
  MatrixView view_;
};

}  // namespace repro::detail
