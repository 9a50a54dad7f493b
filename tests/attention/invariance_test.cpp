// A prompt has the same bits alone as in any batch, chunks, pages, padding or packing.
#include "tests/attention/attention_testing.hpp"

namespace repro::tests {
namespace {

// From the number of a prompt's token to its key's number in another call. It is negative if it has none.
using Positions = std::function<std::int64_t(std::int64_t)>;

// A causal prompt, and its results when it is alone.
class Prompt {
 public:
  Prompt(const AttentionSpec& spec, const Context& context, Device device)
      : context_(context), device_(device), alone_(spec), results_(alone_.run(context, device)) {}

  [[nodiscard]] std::int64_t length() const { return alone_.spec.sequences[0].keys; }
  [[nodiscard]] const AttentionSpec& spec() const { return alone_.spec; }

  [[nodiscard]] AttentionSpec with(std::vector<cases::SequenceSize> sequences) const {
    AttentionSpec other = spec();
    other.sequences = std::move(sequences);
    return other;
  }

  // Puts the prompt into a sequence of the sample, as far as that has keys and queries for it.
  void expect_same_in(AttentionSample sample, std::int64_t sequence, const Positions& position) const {
    const cases::SequenceSize size = sample.spec.sequences[sequence];
    std::vector<Token> keys;
    std::vector<Token> queries;
    for (std::int64_t token = 0; token < length(); ++token) {
      const std::int64_t key = position(token);
      if (key < 0 || key >= size.keys) continue;
      // A window's cache has given up some pages.
      if (const cases::TokenIndex at = sample.key_index(sequence, key); at.batch >= 0)
        keys.push_back({token, at});
      const std::int64_t query = key - (size.keys - size.queries);
      if (query >= 0) queries.push_back({token, sample.query_index(sequence, query)});
    }
    ASSERT_FALSE(queries.empty());
    copy(alone_.queries, sample.queries, queries);
    copy(alone_.gradient_of_out, sample.gradient_of_out, queries);
    copy(alone_.keys, sample.keys, keys);
    copy(alone_.values, sample.values, keys);

    const AttentionResults actual = sample.run(context_, device_);
    AttentionResults expected = actual;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      copy(results_[i], expected[i], i == cases::kOfKeys || i == cases::kOfValues ? keys : queries);
    }
    EXPECT_TRUE(same_results(actual, expected)) << describe(sample.spec);
  }

  void expect_same_in(const AttentionSpec& other, std::int64_t sequence = 0) const {
    expect_same_in(AttentionSample(other), sequence, std::identity{});
  }

 private:
  struct Token {
    std::int64_t number;
    cases::TokenIndex at;
  };

  // It repeats the heads if there is room for more.
  static void copy(const HostHeads& from, HostHeads& to, const std::vector<Token>& tokens) {
    for (const Token& token : tokens) {
      to.set_token(token.at, [&](std::int64_t head, std::int64_t column) {
        return from.matrix.bits(from.row({0, token.number}, head * from.shape().heads / to.shape().heads),
                                column);
      });
    }
  }

  const Context& context_;
  Device device_;
  AttentionSample alone_;
  AttentionResults results_;
};

// A call of one sequence, whose mask `sees(row, key)` fills.
AttentionSample masked_by(AttentionSpec spec, Hiding hiding, ScoreAxes axes, const auto& sees) {
  spec.causal_mask = true;
  spec.hiding = hiding;
  spec.axes = axes;
  AttentionSample sample(spec);
  HostMatrix& scores = (sample.mask ? sample.mask : sample.bias)->matrix;
  const double lowest = hiding == Hiding::lowest ? std::numeric_limits<float>::lowest() : -10000;
  const double hidden = hiding == Hiding::flag ? 0 : hiding == Hiding::minus_infinity ? -HUGE_VAL : lowest;
  const std::array bits{support::bits_of(hidden, scores.view().dtype), std::uint64_t{sample.mask ? 1U : 0U}};
  for (std::int64_t row = 0; row < scores.all_rows(); ++row) {
    for (std::int64_t key = 0; key < spec.sequences[0].keys; ++key)
      scores.set_bits(row, key, bits[sees(row, key)]);
  }
  return sample;
}

class AttentionInvariance : public OnEachDevice<DeviceTest> {
 protected:
  // A GPU has time for the long segments too.
  [[nodiscard]] AttentionSpec prompt_spec(AttentionPass pass, DType input) const {
    const bool on_gpu = device() == Device::cuda;
    const std::int64_t length = !on_gpu ? 600 : pass == AttentionPass::backward ? 1200 : 5300;
    return {.pass = pass,
            .sequences = {{length, length}},
            .group = 2,
            .key_width = on_gpu ? 64 : 8,
            .input = input,
            .causal = true};
  }

  void for_each_prompt(bool with_gradients, const std::function<void(const Prompt&)>& check) const {
    using enum AttentionPass;
    AttentionSpec windowed = prompt_spec(ordered, DType::f16);
    windowed.window = 300;
    windowed.soft_cap = 20;
    windowed.alibi = windowed.sinks = true;
    std::vector specs{prompt_spec(ordered, DType::bf16), windowed, prompt_spec(ordered, DType::f32),
                      prompt_spec(any_order, DType::bf16)};
    if (with_gradients)
      specs.insert(specs.end(), {prompt_spec(backward, DType::bf16), prompt_spec(backward, DType::f32)});
    for (const AttentionSpec& spec : specs) check(Prompt(spec, context(), device()));
  }
};

REPRO_RUN_ON_EACH_DEVICE(AttentionInvariance);

TEST_P(AttentionInvariance, InADenseOrPackedBatch) {
  for_each_prompt(true, [](const Prompt& prompt) {
    const std::int64_t n = prompt.length();
    AttentionSpec dense = prompt.with({{n, 100}, {n, n}});
    dense.spare_keys = 21;
    dense.cache.by_head = dense.queries.by_head = true;
    prompt.expect_same_in(dense, 1);
    AttentionSpec packed = prompt.with({{7, 7}, {1, 90}, {n, n}, {30, 31}});
    packed.key_layout = KeyLayout::packed;
    prompt.expect_same_in(packed, 2);
  });
}

TEST_P(AttentionInvariance, InChunksAndPages) {
  for_each_prompt(false, [](const Prompt& prompt) {
    for (const auto& [chunk, page_size] : {std::pair{5, 1}, {77, 16}, {130, 256}, {200, 3}}) {
      AttentionSpec spec = prompt.with({{chunk, prompt.length() - chunk / 3}});
      spec.key_layout = KeyLayout::paged;
      spec.page_size = page_size;
      prompt.expect_same_in(spec);
    }
  });
}

TEST_P(AttentionInvariance, WhenDecoded) {
  for_each_prompt(false, [](const Prompt& prompt) {
    for (const std::int64_t keys : {1, 128, 513, 599, 4097, 5300}) {
      if (keys > prompt.length()) continue;
      prompt.expect_same_in(prompt.with({{1, keys}}));
      AttentionSpec mixed = prompt.with({{1, 40}, {50, 50}, {1, keys}});
      mixed.key_layout = KeyLayout::paged;
      prompt.expect_same_in(mixed, 2);
    }
  });
}

TEST_P(AttentionInvariance, WithKeysRepeatedForEachHead) {
  for_each_prompt(false, [](const Prompt& prompt) {
    AttentionSpec spec = prompt.with({{40, prompt.length()}});
    std::swap(spec.key_heads, spec.group);
    prompt.expect_same_in(spec);
  });
}

TEST_P(AttentionInvariance, AfterLeftPadding) {
  int turn = 0;
  for_each_prompt(true, [&](const Prompt& prompt) {
    for (const std::int64_t padding : {1, 139}) {
      const std::int64_t n = prompt.length() + padding;
      prompt.expect_same_in(
          masked_by(prompt.with({{n, n}}), static_cast<Hiding>(turn++ % 4), ScoreAxes::entries,
                    [&](std::int64_t, std::int64_t key) { return key >= padding; }),
          0, [&](std::int64_t token) { return token + padding; });
    }
    ++turn;
  });
}

TEST_P(AttentionInvariance, AmongMaskedKeys) {
  for_each_prompt(false, [](const Prompt& prompt) {
    const std::int64_t n = prompt.length() * 8 / 7;
    prompt.expect_same_in(masked_by(prompt.with({{100, n}}), Hiding::flag, ScoreAxes::entries,
                                    [](std::int64_t, std::int64_t key) { return key % 8 != 7; }),
                          0, [](std::int64_t token) { return token + token / 7; });
  });
}

TEST_P(AttentionInvariance, PackedByAMask) {
  for_each_prompt(true, [](const Prompt& prompt) {
    constexpr std::int64_t kBefore = 45;
    const std::int64_t end = kBefore + prompt.length();
    const std::int64_t keys = end + 20;
    const std::int64_t queries = prompt.spec().pass == AttentionPass::backward ? keys : 200;
    const auto document = [&](std::int64_t key) { return key < kBefore ? 0 : key < end ? 1 : 2; };
    const auto sees = [&](std::int64_t row, std::int64_t key) {
      const std::int64_t own = row + keys - queries;
      return key <= own && document(key) == document(own);
    };
    AttentionSpec spec = prompt.with({{queries, keys}});
    spec.causal = false;
    prompt.expect_same_in(masked_by(spec, Hiding::flag, ScoreAxes::rows, sees), 0,
                          [](std::int64_t token) { return token + kBefore; });
  });
}

TEST_P(AttentionInvariance, InACacheThatDropsOldKeys) {
  AttentionSpec windowed = prompt_spec(AttentionPass::ordered, DType::bf16);
  windowed.window = 200;
  const Prompt prompt(windowed, context(), device());
  for (const std::int64_t queries : {1, 90}) {
    AttentionSpec spec = prompt.with({{queries, queries + windowed.window - 1}});
    spec.dropped_keys = prompt.length() - spec.sequences[0].keys;
    prompt.expect_same_in(AttentionSample(spec), 0,
                          [&](std::int64_t token) { return token - spec.dropped_keys; });
  }
}

TEST_P(AttentionInvariance, OnlyAnyOrderIgnoresTheOrderOfKeys) {
  constexpr std::int64_t kKeys = 1500;
  for (const AttentionPass pass : {AttentionPass::any_order, AttentionPass::ordered}) {
    for (const std::int64_t queries : {1, 40}) {
      const AttentionSample sample({.pass = pass,
                                    .sequences = {{queries, kKeys}},
                                    .group = 4,
                                    .key_width = 32,
                                    .scale = 0.8,
                                    .sinks = true,
                                    .mask = MaskPattern::holes,
                                    .random_bias = true,
                                    .summed = Values::spread,
                                    .seed = 3});
      AttentionSample shuffled = sample;
      const std::vector<std::int64_t> order = support::random_order(kKeys, queries);
      for (std::int64_t key = 0; key < kKeys; ++key) {
        for (std::int64_t column = 0; column < 32; ++column) {
          shuffled.keys.matrix.set_bits(key, column, sample.keys.matrix.bits(order[key], column));
          shuffled.values.matrix.set_bits(key, column, sample.values.matrix.bits(order[key], column));
        }
        for (std::int64_t query = 0; query < queries; ++query) {
          shuffled.mask->matrix.set_bits(query, key, sample.mask->matrix.bits(query, order[key]));
          shuffled.bias->matrix.set_bits(query, key, sample.bias->matrix.bits(query, order[key]));
        }
      }
      const auto same = same_results(shuffled.run(context(), device()), sample.run(context(), device()));
      EXPECT_EQ(static_cast<bool>(same), pass == AttentionPass::any_order)
          << describe(sample.spec) << same.message();
    }
  }
}

TEST_P(AttentionInvariance, UnderTheCallersRoundingMode) {
  for (const AttentionPass pass : {AttentionPass::backward, AttentionPass::any_order}) {
    const AttentionSample sample(
        {.pass = pass, .sequences = {{20, 150}}, .key_width = 24, .soft_cap = 7, .summed = Values::tiny});
    const AttentionResults expected = sample.run(context(), device());
    in_each_float_environment([&] {
      const AttentionResults actual = sample.run(support::make_context(device()), device());
      EXPECT_TRUE(same_results(actual, expected));
    });
  }
}

}  // namespace
}  // namespace repro::tests
