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

// The same, with a copy of its own.
class HeldStream final : public ElementStream {
 public:
  explicit HeldStream(std::string bytes) : bytes_(std::move(bytes)) {}
  std::span<const std::byte> next() override {
    return std::as_bytes(std::span(bytes_)).first(std::exchange(given_, true) ? 0 : bytes_.size());
  }

 private:
  std::string bytes_;
  bool given_ = false;
};

// Reads to the end, so that any damage is thrown.
inline void drain(ElementStream& stream) {
  while (!stream.next().empty()) {
  }
}

}  // namespace repro::compare
