#pragma once

#include "src/core/backend.hpp"
#include "src/support/buffer.hpp"

namespace repro::bench {

// How many exact results `work` recomputes in integers.
template <class Work>
std::uint64_t count_recomputed(const Context& context, support::Device device, const Work& work) {
  std::uint64_t count = 0;
  const support::Buffer counter(device, std::as_bytes(std::span(&count, 1)));
  core::Tuning& tuning = core::Backend::of(context).tuning;
  tuning.recomputed = reinterpret_cast<std::uint64_t*>(counter.data());
  work();
  tuning.recomputed = nullptr;
  counter.read(std::as_writable_bytes(std::span(&count, 1)));
  return count;
}

}  // namespace repro::bench
