#include "tests/attention/attention_testing.hpp"

#include <fmt/format.h>

#include <set>

#include "reference/attention_model.hpp"
#include "reference/formats.hpp"

namespace repro::tests {
namespace {

// Such as "0-3 8 16-31".
std::string as_ranges(const std::set<std::int64_t>& numbers) {
  std::string text;
  for (const std::int64_t number : numbers) {
    if (!numbers.contains(number - 1)) {
      if (text.size() > 60) return text + fmt::format(" ... {}", *numbers.rbegin());
      text += fmt::format(" {}", number);
    } else if (!numbers.contains(number + 1)) {
      text += fmt::format("-{}", number);
    }
  }
  return text;
}

std::string describe_differences(const HostHeads& actual, const HostHeads& expected) {
  const HeadsView& shape = expected.shape();
  std::array<std::set<std::int64_t>, 4> where;
  std::int64_t count = 0;
  std::int64_t unwritten = 0;
  std::string first;
  for (std::int64_t line = 0; line < expected.matrix.all_rows(); ++line) {
    const cases::TokenIndex at{line / shape.heads / shape.tokens, line / shape.heads % shape.tokens};
    const std::int64_t head = line % shape.heads;
    for (std::int64_t column = 0; column < shape.width; ++column) {
      const std::uint64_t got = actual.matrix.bits(actual.row(at, head), column);
      const std::uint64_t want = expected.matrix.bits(expected.row(at, head), column);
      if (got == want) continue;
      const std::array index{at.batch, at.token, head, column};
      for (int axis = 0; axis < 4; ++axis) where[axis].insert(index[axis]);
      unwritten += got == ~std::uint64_t{0} >> (64 - 8 * size_of(shape.dtype)) ? 1 : 0;
      if (count++ > 0) continue;
      first =
          fmt::format("[{}] is {:#x} ({:.9g}), not {:#x} ({:.9g})", fmt::join(index, ", "), got,
                      reference::value_of(got, shape.dtype), want, reference::value_of(want, shape.dtype));
    }
  }
  if (count == 0) return "the padding was written";
  return fmt::format("{} of {} differ, {} of them unwritten; {}; in entries{}; tokens{}; heads{}; columns{}",
                     count, expected.matrix.all_rows() * shape.width, unwritten, first, as_ranges(where[0]),
                     as_ranges(where[1]), as_ranges(where[2]), as_ranges(where[3]));
}

}  // namespace

reference::AttentionInputs inputs_of(const PlacedAttention& on_cpu) {
  return {on_cpu.queries, on_cpu.keys, on_cpu.values, on_cpu.options};
}

AttentionResults model_results(const AttentionSample& sample) {
  const PlacedAttention placed(sample, Device::cpu);
  reference::attention(inputs_of(placed), placed.out);
  if (sample.spec.pass == AttentionPass::backward) {
    reference::attention_backward(inputs_of(placed), placed.out, placed.gradients);
  }
  return placed.read();
}

Outputs model_results(const cases::CacheSample& sample) {
  const cases::PlacedCache placed(sample, Device::cpu);
  reference::write_cache(placed.keys, placed.key_cache, placed.slots, placed.options.key_scale);
  reference::write_cache(placed.values, placed.value_cache, placed.slots, placed.options.value_scale);
  return placed.read();
}

AttentionResults cpu_results(const AttentionSample& sample) {
  return sample.run(Context::cpu({.threads = 4}), Device::cpu);
}

::testing::AssertionResult same_results(const AttentionResults& actual, const AttentionResults& expected) {
  constexpr std::array kNames{"out",
                              "logsumexp",
                              "the gradient of queries",
                              "the gradient of keys",
                              "the gradient of values",
                              "the gradient of bias",
                              "the gradient of sinks"};
  std::string text;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (same_bits(actual[i].matrix, expected[i].matrix)) continue;
    text += fmt::format("\n  {}: {}", kNames.at(i), describe_differences(actual[i], expected[i]));
  }
  return text.empty() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << text;
}

core::AttentionCall checked_call(const PlacedAttention& placed, AttentionPass pass, Arithmetic tensor_cores) {
  const AttentionGradients* gradients = pass == AttentionPass::backward ? &placed.gradients : nullptr;
  return {placed.queries, placed.keys, placed.values, placed.out, gradients, placed.options, tensor_cores};
}

}  // namespace repro::tests
