// Calls from many threads at once, on the CPU. The thread sanitizer watches these.
#include "tests/stress/calls.hpp"

namespace repro::tests {
namespace {

constexpr int kCallers = 6;

// Each is shared by two of the callers.
std::array<Context, 3> shared_contexts() {
  return {Context::cpu({.threads = 1}), Context::cpu({.threads = 3}), Context::cpu({.threads = 8})};
}

TEST(CpuStress, RandomCallsFromManyThreadsGiveTheBitsOfOne) {
  const std::array contexts = shared_contexts();
  on_threads(kCallers, 600, [&](int seed, int thread) {
    const Context& context = contexts[thread % contexts.size()];
    const PlacedCase call = random_call(seed, 64, context, Device::cpu);
    call.run(context);
    EXPECT_TRUE(same_outputs(call.read(), outputs_alone(random_call(seed, 64, context, Device::cpu))))
        << call.description;
  });
}

TEST(CpuStress, LargeCallsFromManyThreadsGiveTheBitsOfOne) {
  const std::array contexts = shared_contexts();
  const std::vector<PlacedCase> calls = calls_for_many_threads();
  const std::vector<PlacedCase> copies = calls_for_many_threads();
  on_threads(kCallers, static_cast<int>(calls.size()), [&](int i, int thread) {
    calls[i].run(contexts[1 + thread % 2]);
    EXPECT_TRUE(same_outputs(calls[i].read(), outputs_alone(copies[i]))) << calls[i].description;
  });
}

}  // namespace
}  // namespace repro::tests
