#include "src/cases/cache.hpp"

#include <fmt/format.h>

namespace repro::cases {
namespace {

std::int64_t pages_for(const CacheSpec& spec) { return spec.batch * spec.tokens / spec.page_size + 2; }

}  // namespace

std::string describe(const CacheSpec& spec) {
  return fmt::format(
      "{} x {} tokens of {} heads of {}/{} into pages of {}, {} to {}, scales {} and {}, {} values from {}{} "
      "to {}{}, seed {}",
      spec.batch, spec.tokens, spec.heads, spec.key_width, spec.value_width, spec.page_size, name(spec.input),
      name(spec.stored), spec.options.key_scale, spec.options.value_scale, name(spec.values),
      name(spec.source.storage), spec.source.by_head ? " by head" : "", name(spec.cache.storage),
      spec.cache.by_head ? " by head" : "", spec.seed);
}

Cost cost(const CacheSpec& spec) {
  const auto elements =
      static_cast<double>(spec.batch * spec.tokens * spec.heads * (spec.key_width + spec.value_width));
  return {elements, elements * size_of(spec.input), elements * size_of(spec.stored)};
}

PlacedCase place(const CacheSpec& spec, Device device) {
  const auto owned = std::make_shared<Owned<CacheSample, PlacedCache>>(spec, device);
  return {describe(spec), [=](const Context& context) { owned->placed.call(context); },
          [=] { return owned->placed.read(); }};
}

CacheSample::CacheSample(const CacheSpec& description)
    : spec(description),
      keys(spec.input, {spec.batch, spec.tokens, spec.heads, spec.key_width}, spec.source),
      values(spec.input, {spec.batch, spec.tokens, spec.heads, spec.value_width}, spec.source),
      key_cache(spec.stored, {pages_for(spec), spec.page_size, spec.heads, spec.key_width}, spec.cache),
      value_cache(spec.stored, {pages_for(spec), spec.page_size, spec.heads, spec.value_width}, spec.cache),
      slots(DType::i32, 1, spec.batch * spec.tokens, spec.source.storage) {
  keys.matrix.fill(spec.values, 2 * spec.seed);
  values.matrix.fill(spec.values, 2 * spec.seed + 1);
  const std::int64_t room = pages_for(spec) * spec.page_size;
  const std::vector<std::int64_t> order = support::random_order(room, spec.seed);
  const std::array<std::int64_t, 4> outside{-1, room, INT32_MIN, INT32_MAX};
  for (std::int64_t i = 0; i < spec.batch * spec.tokens; ++i) {
    slots.set_bits(0, i, i % 7 == 6 ? outside[i / 7 % outside.size()] : order[i]);
  }
}

PlacedCache::PlacedCache(const CacheSample& sample, Device device)
    : placed_{{{sample.keys.matrix, device},
               {sample.values.matrix, device},
               {sample.key_cache.matrix, device},
               {sample.value_cache.matrix, device},
               {sample.slots, device}}},
      keys(sample.keys.view_in(placed_[0].view())),
      values(sample.values.view_in(placed_[1].view())),
      key_cache(sample.key_cache.view_in(placed_[2].view())),
      value_cache(sample.value_cache.view_in(placed_[3].view())),
      slots(support::first_row(placed_[4].view())),
      options(sample.spec.options) {}

void PlacedCache::call(const Context& context) const {
  write_cache(context, keys, values, key_cache, value_cache, slots, options);
}

std::vector<Golden<CacheSpec>> golden_cache_writes() {
  using enum DType;
  return {
      {{2, 20, 2, 128, 64}, 0x96286f40c70c2ce3},
      {{1, 40, 2, 64, 64, 3, f16, e4m3, {0.3, 70}, Values::any_bits}, 0x06915157e2e5e5b9},
      {{3, 9, 3, 5, 11, 1, f32, f16, {1, 3}, Values::spread, {Storage::misaligned_rows, true}},
       0x246d9a6ad8fc3f77},
  };
}

}  // namespace repro::cases
