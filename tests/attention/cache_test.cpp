// Writing to a cache.
#include <chrono>

#include "tests/attention/shared_cache.hpp"

namespace repro::tests {
namespace {

using cases::CacheSample;
using cases::PlacedCache;

class WriteCache : public OnEachDevice<DeviceTest> {
 protected:
  void expect_models_bits(const CacheSample& sample) const {
    const PlacedCache placed(sample, device());
    placed.call(context());
    EXPECT_TRUE(same_outputs(placed.read(), model_results(sample))) << describe(sample.spec);
  }
};

REPRO_RUN_ON_EACH_DEVICE(WriteCache);

TEST_P(WriteCache, GivesTheModelsBitsForEachTypeAndLayout) {
  using enum DType;
  constexpr std::array kTypes{f16, bf16, f32, e4m3};
  std::mt19937_64 random(1);
  const auto pick = [&](std::initializer_list<int> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const auto layout = [&] {
    return cases::HeadsLayout{random() % 2 == 0 ? Storage::rows : static_cast<Storage>(random() % 8),
                              random() % 2 == 0};
  };
  for (std::uint64_t seed = 0; seed < 5 * 17; ++seed) {
    const std::uint64_t pair = seed % 17;
    expect_models_bits(CacheSample({.batch = pick({1, 3}),
                                    .tokens = pick({1, 8, 13, 0}),
                                    .heads = pick({1, 3}),
                                    .key_width = pick({8, 64, 5}),
                                    .value_width = pick({16, 72, 1}),
                                    .page_size = pick({1, 3, 16}),
                                    .input = pair == 16 ? f64 : kTypes[pair / 4],
                                    .stored = pair == 16 ? f64 : kTypes[pair % 4],
                                    .options = seed < 34 ? CacheOptions{} : CacheOptions{0.37, -40},
                                    .values = seed % 2 == 0 ? Values::any_bits : Values::spread,
                                    .source = layout(),
                                    .cache = layout(),
                                    .seed = seed}));
  }
}

TEST_P(WriteCache, RoundsEveryF16ToE4m3) {
  CacheSample sample(
      {.tokens = 1, .heads = 256, .key_width = 128, .input = DType::f16, .stored = DType::e4m3});
  for (int bits = 0; bits < 1 << 16; ++bits) {
    (bits < 1 << 15 ? sample.keys : sample.values).matrix.set_bits(bits / 128 % 256, bits % 128, bits);
  }
  expect_models_bits(sample);
}

TEST_P(WriteCache, RefusesWhatDoesNotFitAndWritesNothing) {
  using P = PlacedCache&;
  CacheSample sample({2, 3, 2, 16});
  const auto expect_refused = [&](const std::string& message, const std::function<void(P)>& make_fault) {
    PlacedCache placed(sample, device());
    make_fault(placed);
    EXPECT_THAT([&] { placed.call(context()); }, fails_with(Status::invalid_argument, message));
    EXPECT_TRUE(same_outputs(placed.read(), {sample.key_cache.matrix, sample.value_cache.matrix})) << message;
  };
  expect_refused("values is 2x2x2x16", [](P p) { p.values.tokens = 2; });
  expect_refused("value_cache is 2x16x2x8", [](P p) { p.value_cache.width = 8; });
  expect_refused("slots has 5 elements", [](P p) { p.slots.size = 5; });
  expect_refused("slots is f32", [](P p) { p.slots.dtype = DType::f32; });
  expect_refused("value_cache is f64", [](P p) { p.value_cache.dtype = DType::f64; });
  expect_refused("the scale of values is 0", [](P p) { p.options.value_scale = 0; });
  expect_refused("overlaps value_cache", [](P p) { p.value_cache.data = p.key_cache.data; });
  expect_refused("overlaps keys", [](P p) { p.keys.data = p.value_cache.data; });
  sample.slots.set_bits(0, 4, sample.slots.bits(0, 1));
  if (device() == Device::cpu) expect_refused("two tokens have the slot", [](P) {});
}

// The check for overlaps must not walk through the millions of pages.
TEST_P(WriteCache, TakesKeysAndValuesThatShareALargeBufferAtOnce) {
  using enum SharedCache::Turns;
  const AttentionSample sample(
      pinned({.sequences = {{3, 40}}, .key_heads = 2, .key_width = 8, .page_size = 2}, arithmetic()));
  for (const auto turns : {by_page, by_token, by_head}) {
    SharedCache cache(sample, device(), 1 << 22, turns);
    cache.write_and_attend(context());
    EXPECT_TRUE(same_results(cache.dense.read(), cpu_results(sample)));
    auto least = std::chrono::steady_clock::duration::max();
    for (int call = 0; call < 10; ++call) {
      const auto start = std::chrono::steady_clock::now();
      cache.write_and_attend(context());
      least = std::min(least, std::chrono::steady_clock::now() - start);
    }
    EXPECT_LT(least, std::chrono::milliseconds(5));
    cache.values.data = static_cast<char*>(cache.values.data) - 2;
    EXPECT_THAT([&] { cache.write_and_attend(context()); }, fails_with(Status::invalid_argument, "overlaps"));
  }
}

}  // namespace
}  // namespace repro::tests
