// Element streams that need no file.
#pragma once

#include <memory>
#include <utility>

#include "src/compare/tensor.hpp"

namespace repro::compare {

// Packed, row-major elements, which must outlive it.
class MemoryStream final : public ElementStream {
 public:
  explicit MemoryStream(std::span<const std::byte> bytes) : bytes_(bytes) {}
  explicit MemoryStream(const std::string& bytes) : bytes_(std::as_bytes(std::span(bytes))) {}
  std::span<const std::byte> next() override { return std::exchange(bytes_, {}); }

 private:
  std::span<const std::byte> bytes_;
};

// Gives what each call of `next_piece` returns.
template <class NextPiece>
std::unique_ptr<ElementStream> stream_of(NextPiece next_piece) {
  struct Stream final : ElementStream {
    explicit Stream(NextPiece given) : function(std::move(given)) {}
    std::span<const std::byte> next() override { return function(); }
    NextPiece function;
  };
  return std::make_unique<Stream>(std::move(next_piece));
}

// Reads to the end, so that any damage is thrown.
inline void drain(ElementStream& stream) {
  while (!stream.next().empty()) {
  }
}

}  // namespace repro::compare
