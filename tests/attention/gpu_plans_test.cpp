// Each of a GPU's kernels against the CPU, feature by feature.
#include <fmt/format.h>

#include "src/core/attention/plan.hpp"
#include "src/core/backend.hpp"
#include "tests/attention/attention_specs.hpp"
#include "tests/attention/attention_testing.hpp"

namespace repro::tests {
namespace {

using cuda::AttentionPlan;

constexpr int kAllSms = 0;

enum class QueryCounts : std::uint8_t {
  as_given,
  few,    // all can be decoded
  mixed,  // with more sequences, of both kinds
};

struct AttentionKernel {
  std::string name;
  AttentionPass pass;
  bool is_ieee;
  QueryCounts counts;
  // An unset one is the planner's.
  std::vector<std::optional<AttentionPlan>> plans;
};

std::vector<AttentionKernel> attention_kernels() {
  using enum AttentionPass;
  using enum QueryCounts;
  const auto tiles = [](bool hopper, int sms = kAllSms) {
    return AttentionPlan{.hopper = hopper, .sms = sms};
  };
  const auto decoding = [](int queries, int splits, bool hopper = false) {
    return AttentionPlan{.hopper = hopper, .decoded_queries = queries, .splits = splits, .sms = kAllSms};
  };
  return {{"Portable", ordered, false, as_given, {tiles(false)}},
          {"Ieee", ordered, true, as_given, {tiles(false)}},
          {"Hopper", ordered, false, as_given, {tiles(true), tiles(true, 1), tiles(true, 5)}},
          {"Decoding", ordered, false, few, {decoding(16, 1), decoding(16, 2), decoding(16, 40)}},
          {"Mixed", ordered, false, mixed, {decoding(1, 1), decoding(4, 3, true), std::nullopt}},
          {"AnyOrderTiles", any_order, false, as_given, {tiles(false)}},
          {"AnyOrderDecoding", any_order, false, few, {decoding(16, 1), decoding(16, 7)}},
          {"AnyOrderMixed", any_order, false, mixed, {decoding(4, 2), std::nullopt}},
          {"BackwardPortable", backward, false, as_given, {tiles(false)}},
          {"BackwardIeee", backward, true, as_given, {tiles(false)}},
          {"BackwardHopper", backward, false, as_given, {tiles(true), tiles(true, 1)}}};
}

// Five, so that they keep no step with a feature's own cycles.
std::vector<AttentionSpec> bases_for(const AttentionKernel& kernel) {
  using enum DType;
  const bool is_backward = kernel.pass == AttentionPass::backward;
  const std::array widths{128, 64, 128, is_backward ? 96 : 256, 64};
  const std::array inputs = kernel.is_ieee ? std::array{f32, f64, bf16, f32, f16}
                            : kernel.pass == AttentionPass::any_order
                                ? std::array{bf16, f32, f16, bf16, f16}
                                : std::array{bf16, bf16, f16, bf16, f16};
  std::vector<AttentionSpec> bases;
  bases.reserve(widths.size());
  for (std::size_t i = 0; i < widths.size(); ++i) {
    bases.push_back(
        {.pass = kernel.pass,
         .sequences = {2, {i % 2 == 0 ? 150 : 129, kernel.counts == QueryCounts::few ? 1300 : 650}},
         .key_heads = i < 3 ? 2 : 1,
         .group = std::array{2, 1, 1, 2, 4}[i],
         .key_width = widths[i],
         .input = inputs[i],
         .arithmetic = kernel.is_ieee ? std::optional(Arithmetic::ieee) : std::nullopt,
         .causal = true});
  }
  return bases;
}

AttentionSpec with_counts(AttentionSpec spec, QueryCounts counts) {
  if (spec.oddity == Oddity::weight_grid) return spec;
  if (counts == QueryCounts::mixed) spec.sequences.insert(spec.sequences.end(), {{1, 560}, {3, 40}});
  if (counts == QueryCounts::few) {
    for (cases::SequenceSize& size : spec.sequences) {
      if (size.queries > 16) size.queries = spec.seed % 2 == 0 ? 1 : 1 + size.queries % 16;
    }
  }
  return spec;
}

// Lends each call just what it asks for, full of junk, and notices a write past its end.
class GuardedScratch {
 public:
  ScratchAllocator allocator() {
    const auto allocate = [this](std::size_t bytes) -> void* {
      junk_ = ~junk_;
      return buffer_.emplace(Device::cuda, std::vector(bytes + kGuardBytes, junk_)).data();
    };
    return {allocate, [](void*) {}};
  }

  [[nodiscard]] bool is_intact() const {
    if (!buffer_) return true;
    std::vector<std::byte> guard(kGuardBytes);
    buffer_->read(guard, buffer_->size() - kGuardBytes);
    return guard == std::vector(kGuardBytes, junk_);
  }

 private:
  static constexpr std::size_t kGuardBytes = 4096;

  std::optional<Buffer> buffer_;
  std::byte junk_{0};
};

class AttentionOnGpu : public OnGpu<DeviceTest>,
                       public ::testing::WithParamInterface<std::tuple<AttentionKernel, std::string>> {
 protected:
  // Nothing if the call does not suit the plan.
  [[nodiscard]] std::optional<AttentionPlan> resolve(const std::optional<AttentionPlan>& forced,
                                                     const core::AttentionCall& call) const {
    const core::Gpu& gpu = *core::Backend::of(context()).gpu();
    AttentionPlan plan = forced ? *forced : core::plan_attention(call, gpu, SIZE_MAX);
    if (plan.sms == kAllSms) plan.sms = gpu.sms;
    if (plan.decoded_queries > 0) plan.splits = std::max(plan.splits, cuda::fewest_splits(call.problem));
    if (plan.hopper && !core::suits_hopper(call, gpu)) return std::nullopt;
    if (plan.decoded_queries > 0 && !core::suits_decoding(call, gpu)) return std::nullopt;
    return plan;
  }

  // The backward pass starts from the CPU's forward results, so that it can fail only by itself.
  void expect_cpus_bits(const AttentionKernel& kernel, AttentionSample sample, const Context& gpu) {
    const bool is_backward = kernel.pass == AttentionPass::backward;
    PlacedAttention placed(sample, Device::cuda);
    std::optional<AttentionResults> expected;
    for (const std::optional<AttentionPlan>& forced : kernel.plans) {
      const std::optional<AttentionPlan> plan =
          resolve(forced, checked_call(placed, kernel.pass, arithmetic()));
      if (!plan) continue;
      if (!expected) expected = cpu_results(sample);
      if (is_backward) std::copy_n(expected->begin(), cases::kOfQueries, sample.blank.begin());
      placed.reset();
      core::Backend::of(gpu).tuning.plan = *plan;
      const std::string what =
          fmt::format("{}\nby {} tiles, {} decoded queries, {} splits, {} SMs", describe(sample.spec),
                      plan->hopper ? "Hopper's" : "portable", plan->decoded_queries, plan->splits, plan->sms);
      ++calls;
      AttentionResults actual;
      ASSERT_NO_THROW({
        is_backward ? placed.call_backward(gpu) : placed.call_forward(gpu);
        actual = placed.read();
      }) << what;
      EXPECT_TRUE(scratch.is_intact()) << what;
      const ::testing::AssertionResult same = same_results(actual, *expected);
      if (same) continue;
      ADD_FAILURE() << what << same.message();
      ++failures;
      return;
    }
  }

  GuardedScratch scratch;
  int calls = 0;
  int failures = 0;
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
void PrintTo(const AttentionKernel& kernel, std::ostream* out) { *out << kernel.name; }

INSTANTIATE_TEST_SUITE_P(Each, AttentionOnGpu,
                         ::testing::Combine(::testing::ValuesIn(attention_kernels()),
                                            ::testing::ValuesIn(attention_features())),
                         [](const auto& instance) {
                           return std::get<0>(instance.param).name + "_" + std::get<1>(instance.param);
                         });

TEST_P(AttentionOnGpu, GivesTheCpusBits) {
  constexpr int kMostFailures = 3;
  const auto& [kernel, feature] = GetParam();
  const Context gpu = Context::cuda(nullptr, {.allocator = scratch.allocator()});
  for (const AttentionSpec& spec : specs_of_feature(feature, bases_for(kernel))) {
    const AttentionSpec sized = within(with_counts(spec, kernel.counts), 1e9);
    expect_cpus_bits(kernel, AttentionSample(pinned(sized, arithmetic())), gpu);
    if (HasFatalFailure() || failures == kMostFailures) return;
  }
  if (calls == 0) GTEST_SKIP() << "this kernel takes none of these calls";
}

}  // namespace
}  // namespace repro::tests
