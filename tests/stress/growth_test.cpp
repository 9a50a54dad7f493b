// Ten times the size, along each side of each operation.
#include <chrono>
#include <cstdio>

#include "src/support/device_memory.hpp"
#include "tests/stress/allocations.hpp"
#include "tests/stress/calls.hpp"

namespace repro::tests {
namespace {

// Places the call at its usual size, or some times that.
using Job = std::function<PlacedCase(std::int64_t times)>;

// Their usual matrices have this side.
std::vector<Job> all_jobs(Device device, std::int64_t side) {
  std::vector<Job> jobs;
  const auto grow = [&](auto spec, auto... sizes) {
    for (const auto size : {sizes...}) {
      jobs.emplace_back([=](std::int64_t times) {
        auto grown = spec;
        grown.*size *= times;
        return place(grown, device);
      });
    }
  };
  for (SampleSpec spec :
       {SampleSpec{}, {.split_k = 8}, {.input = DType::f32}, {.input = DType::f32, .mode = Mode::exact}}) {
    spec.m = spec.n = spec.k = side;
    grow(spec, &SampleSpec::m, &SampleSpec::n, &SampleSpec::k);
    spec.m = spec.n = spec.k = side / 4;
    spec.form = Form::strided;
    spec.products = 16;
    grow(spec, &SampleSpec::products);
  }
  // The jobs that take linear time are taller, so that they outlast a launch.
  const std::int64_t tall = 8 * side;
  for (const Mode mode : kModes) {
    for (const Reduction axis : kAxisSums)
      grow(ReductionCase{{axis, side, tall}, mode}, &ReductionSpec::length, &ReductionSpec::results);
    grow(ReductionCase{{Reduction::dot, tall * side}, mode}, &ReductionSpec::length);
    jobs.emplace_back([=](std::int64_t times) {
      return place_as_partials({.length = 8, .results = times * side * side}, mode, device);
    });
  }
  for (const RowFunction function : {RowFunction::layer_norm, RowFunction::softmax, RowFunction::gelu})
    grow(RowsSpec{function, tall, side}, &RowsSpec::rows, &RowsSpec::length);
  return jobs;
}

// A GPU's calls have only the context's scratch, which is the same at any size.
class Growth : public OnEachDevice<DeviceTest> {
 protected:
  [[nodiscard]] std::int64_t host_bytes(const PlacedCase& call) const {
    const Context fresh = support::make_context(device(), 2);
    return watch_allocations([&] { call.run(fresh); }).bytes;
  }

  [[nodiscard]] double best_seconds(const PlacedCase& call) const {
    std::chrono::duration<double> best(INFINITY);
    for (int trial = 0; trial < 3; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      call.run(context());
      if (device() == Device::cuda) support::wait_for_gpu();
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count();
  }
};
REPRO_RUN_ON_EACH_DEVICE(Growth);

TEST_P(Growth, MemoryIsAtMostInProportion) {
  for (const Job& job : all_jobs(device(), 96)) {
    const PlacedCase large = job(10);
    EXPECT_LE(host_bytes(large), 10 * host_bytes(job(1)) + 65536) << large.description;
  }
}

// A measurement, which needs a quiet machine, and for a GPU some minutes to draw its inputs.
TEST_P(Growth, DISABLED_TimeIsInProportion) {
  for (const Job& job : all_jobs(device(), device() == Device::cuda ? 2048 : 512)) {
    const PlacedCase large = job(10);
    const double usual = best_seconds(job(1));
    const double ratio = best_seconds(large) / usual;
    std::printf("%8.3f ms, then %4.1f times that for %s\n", 1e3 * usual, ratio, large.description.c_str());
    EXPECT_LT(ratio, 25) << large.description;
  }
}

}  // namespace
}  // namespace repro::tests
