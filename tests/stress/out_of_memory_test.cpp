// Host memory runs out.
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "tests/stress/allocations.hpp"
#include "tests/stress/calls.hpp"

namespace repro::tests {
namespace {

// Fails each of a call's allocations in turn, and counts the errors. `call` and `twin` are alike.
int fail_each_allocation(const PlacedCase& call, const PlacedCase& twin) {
  int errors = 0;
  for (std::int64_t failing = 0;; ++failing) {
    SCOPED_TRACE(call.description + ", allocation " + std::to_string(failing));
    const Context context = Context::cpu({.threads = 3});
    const Outputs before = call.read();
    bool met_the_failure = true;
    try {
      met_the_failure = watch_allocations([&] { call.run(context); }, failing).count > failing;
    } catch (const Error& error) {
      ++errors;
      EXPECT_EQ(error.status(), Status::out_of_memory) << error.what();
      EXPECT_TRUE(same_outputs(call.read(), before));
      call.run(context);
    }
    EXPECT_TRUE(same_outputs(call.read(), outputs_alone(twin)));
    if (!met_the_failure) return errors;
  }
}

TEST(OutOfMemory, AtAnyPointACallFinishesOrWritesNothing) {
  const std::vector<PlacedCase> calls = calls_for_many_threads();
  const std::vector<PlacedCase> twins = calls_for_many_threads();
  int errors = 0;
  for (std::size_t i = 0; i < calls.size(); ++i) errors += fail_each_allocation(calls[i], twins[i]);
  const Context cpu = Context::cpu({.threads = 1});
  for (int seed = 0; seed < 150; ++seed) {
    errors += fail_each_allocation(random_call(seed, 24, cpu, Device::cpu),
                                   random_call(seed, 24, cpu, Device::cpu));
  }
  EXPECT_GT(errors, 50);
}

TEST(OutOfMemory, AtAnyPointMakingAContextFailsCleanly) {
  const auto make = [] { Context::cpu({.threads = 4}); };
  const std::int64_t count = watch_allocations(make).count;
  EXPECT_GT(count, 4);
  for (std::int64_t failing = 0; failing < count; ++failing) {
    EXPECT_THAT([&] { watch_allocations(make, failing); }, fails_with(Status::out_of_memory, "4 threads"));
  }
}

// As `ulimit -v` does. It leaves a little room, for the stack and for messages.
class AddressSpaceLimit {
 public:
  AddressSpaceLimit() {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit limit{pages * sysconf(_SC_PAGESIZE) + (4 << 20), before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  }
  AddressSpaceLimit(const AddressSpaceLimit&) = delete;
  AddressSpaceLimit& operator=(const AddressSpaceLimit&) = delete;
  ~AddressSpaceLimit() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

TEST(OutOfMemory, UnderALimitTheContextStaysUsable) {
  // These threads need more than the 64 MiB that the C library may hold in reserve.
  const Context context = Context::cpu({.threads = 200});
  const SampleSpec large{.m = 256,
                         .n = 256,
                         .k = 16,
                         .input = DType::f32,
                         .output = DType::bf16,
                         .form = Form::strided,
                         .products = 200,
                         .repeat_a = 200,
                         .repeat_b = 200};
  const SampleSpec small{.m = 9, .n = 20, .k = 30};
  const PlacedCase large_call = place(large, Device::cpu);
  const PlacedCase small_call = place(small, Device::cpu);
  const Outputs before = large_call.read();
  {
    const AddressSpaceLimit limit;
    EXPECT_THAT([] { Context::cpu({.threads = 1000}); }, fails_with(Status::out_of_memory, "1000 threads"));
    EXPECT_THAT([&] { large_call.run(context); }, fails_with(Status::out_of_memory, "gemm"));
    small_call.run(context);
  }
  EXPECT_TRUE(same_outputs(large_call.read(), before));
  EXPECT_TRUE(same_outputs(small_call.read(), outputs_alone(place(small, Device::cpu))));
  large_call.run(context);
  EXPECT_TRUE(same_outputs(large_call.read(), outputs_alone(place(large, Device::cpu))));
}

}  // namespace
}  // namespace repro::tests
