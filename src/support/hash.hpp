#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace repro::support {

// XXH3-128 of bytes that come in pieces. It finds accidents, not forgeries.
class Hash {
 public:
  Hash();
  ~Hash();

  void add(std::span<const std::byte> bytes);
  // 32 digits, as xxh128sum prints them.
  [[nodiscard]] std::string hex() const;
  [[nodiscard]] std::uint64_t low_bits() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace repro::support
