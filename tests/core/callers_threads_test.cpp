// A CPU context that borrows its threads.
#include <filesystem>
#include <thread>

#include "repro/repro.h"
#include "tests/rows/rows_testing.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

std::ptrdiff_t living_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(CallersThreads, GiveTheSameBitsInAnyOrderAndAtOnce) {
  int jobs = 0;
  const ParallelFor backwards = [&](int workers, const std::function<void(int)>& work) {
    ++jobs;
    EXPECT_LE(workers, 5);
    for (int worker = workers - 1; worker >= 0; --worker) work(worker);
  };
  const ParallelFor at_once = [&](int workers, const std::function<void(int)>& work) {
    ++jobs;
    std::vector<std::jthread> threads(workers);
    for (int worker = 0; worker < workers; ++worker) threads[worker] = std::jthread(work, worker);
  };
  const Context alone = Context::cpu({.threads = 1});
  for (const ParallelFor& parallel_for : {backwards, at_once}) {
    const std::ptrdiff_t before = living_threads();
    const Context borrowing = Context::cpu({5, parallel_for});
    EXPECT_EQ(living_threads(), before);
    for (const Mode mode : {Mode::ordered, Mode::exact}) {
      const Sample sample(
          {.m = 200, .n = 300, .k = 300, .input = DType::f32, .values = Values::fine_normal, .mode = mode});
      PlacedSample placed(sample, Device::cpu);
      const HostMatrix expected = placed.run(alone);
      jobs = 0;
      in_each_float_environment([&] { EXPECT_TRUE(same_bits(placed.run(borrowing), expected)); });
      EXPECT_GT(jobs, 0);
    }
    const RowsSample rows({.function = RowFunction::softmax, .rows = 1, .length = 500'000});
    jobs = 0;
    EXPECT_TRUE(same_results(rows.run(borrowing, Device::cpu), rows.run(alone, Device::cpu)));
    EXPECT_GT(jobs, 0);
  }
}

TEST(CallersThreads, ServeTheCAbiAndItsDryRunNeedsNone) {
  int jobs = 0;
  const auto in_turn = [](std::int64_t workers, void (*work)(void*, std::int64_t), void* job, void* pool) {
    ++*static_cast<int*>(pool);
    for (std::int64_t worker = 0; worker < workers; ++worker) work(job, worker);
  };
  const repro_cpu_options options{sizeof options, 4, in_turn, &jobs};
  repro_context* context = nullptr;
  repro_context* dry = nullptr;
  ASSERT_EQ(repro_context_create_cpu(&options, &context), REPRO_OK);
  ASSERT_EQ(repro_context_create_dry_run(context, &dry), REPRO_OK);
  const std::vector<float> ones(1 << 22, 1);
  float total = 0;
  repro_reduce_args args{};
  args.struct_size = sizeof args;
  args.x = {ones.data(), REPRO_F32, std::ssize(ones), 1};
  args.out = &total;
  args.out_dtype = REPRO_F32;
  EXPECT_EQ(repro_sum(dry, &args), REPRO_OK);
  EXPECT_EQ(total, 0);
  EXPECT_EQ(repro_sum(context, &args), REPRO_OK);
  EXPECT_EQ(total, 1 << 22);
  EXPECT_GT(jobs, 0);
  args.x.dtype = REPRO_I8;
  EXPECT_EQ(repro_sum(dry, &args), REPRO_UNSUPPORTED);
  repro_context_destroy(dry);
  repro_context_destroy(context);
}

}  // namespace
}  // namespace repro::tests
