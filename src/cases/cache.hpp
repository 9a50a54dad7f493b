// A seeded `write_cache`: its description and its inputs.
#pragma once

#include <string>

#include "src/cases/case.hpp"
#include "src/support/host_heads.hpp"

namespace repro::cases {

struct CacheSpec {
  std::int64_t batch = 1;
  std::int64_t tokens = 0;
  std::int64_t heads = 1;
  std::int64_t key_width = 64;
  std::int64_t value_width = key_width;
  std::int64_t page_size = 16;
  DType input = DType::bf16;
  DType stored = DType::bf16;
  CacheOptions options = {};
  Values values = Values::normal;
  support::HeadsLayout source = {};
  support::HeadsLayout cache = {};
  std::uint64_t seed = 1;
};

std::string describe(const CacheSpec& spec);
Cost cost(const CacheSpec& spec);
PlacedCase place(const CacheSpec& spec, Device device);

std::vector<Golden<CacheSpec>> golden_cache_writes();

// The tokens go to shuffled slots, but every seventh is skipped.
struct CacheSample {
  explicit CacheSample(const CacheSpec& description);

  CacheSpec spec;
  support::HostHeads keys;
  support::HostHeads values;
  support::HostHeads key_cache;
  support::HostHeads value_cache;
  HostMatrix slots;
};

// The sample must outlive it. Its views are the arguments of the call.
class PlacedCache {
  std::array<PlacedMatrix, 5> placed_;

 public:
  PlacedCache(const CacheSample& sample, Device device);

  void call(const Context& context) const;
  [[nodiscard]] Outputs read() const { return {placed_[2].read(), placed_[3].read()}; }

  HeadsView keys;
  HeadsView values;
  HeadsView key_cache;
  HeadsView value_cache;
  VectorView slots;
  CacheOptions options;
};

}  // namespace repro::cases
