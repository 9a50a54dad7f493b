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
  std::span<const std::byte> next() override { return std::exchange(bytes_, {}); }

 private:
  std::span<const std::byte> bytes_;
};

// Reads to the end, so that any damage is thrown.
inline void drain(ElementStream& stream) {
  while (!stream.next().empty()) {
  }
}

}  // namespace repro::compare
