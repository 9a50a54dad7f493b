#pragma once

#include <cstddef>

namespace repro::core {

inline constexpr std::size_t kDefaultScratchBytes = std::size_t{64} << 20;
inline constexpr std::size_t kScratchAlignment = 256;

// What plans may use of a scratch. Its start counts as misaligned, so that sizes mean the same at any
// address.
constexpr std::size_t usable_scratch_bytes(std::size_t bytes) {
  return bytes > kScratchAlignment ? bytes - kScratchAlignment : 0;
}

// Its inverse: the scratch that a user must give for plans to have this much.
constexpr std::size_t scratch_bytes_to_give(std::size_t usable_bytes) {
  return usable_bytes == 0 ? 0 : usable_bytes + kScratchAlignment;
}

}  // namespace repro::core
