// Reductions with graphs, streams, any scratch, and lengths past 32 bits.
#include "reference/formats.hpp"
#include "src/support/cuda_handles.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

using support::check_cuda;
using ReduceRuntime = OnGpu<ReductionTest>;

// These take, in turn: one kernel, two, blocks that recompute a row together, and blocks that recompute
// several.
constexpr std::array kSpecs{
    ReductionSpec{.operation = Reduction::dot, .length = 1000},
    ReductionSpec{.operation = Reduction::sum, .length = 1'000'003},
    ReductionSpec{
        .operation = Reduction::dot, .length = 200'000, .values = Values::whole_range, .cancel = true},
    ReductionSpec{.operation = Reduction::column_sums,
                  .length = 1500,
                  .results = 700,
                  .values = Values::whole_range,
                  .cancel = true},
};

TEST_F(ReduceRuntime, GraphsReplaySideBySideWithTheSameBits) {
  for (const ReductionSpec& spec : kSpecs) {
    const ReductionSample sample(spec);
    struct Replayed {
      Replayed(const ReductionSample& inputs, Mode chosen)
          : mode(chosen), placed(inputs, Device::cuda), expected(expected_result(inputs, mode)) {}

      Mode mode;
      PlacedReduction placed;
      HostMatrix expected;
      support::Stream stream = support::make_stream();
      Context gpu = Context::cuda(stream.get());
      support::Graph graph = support::capture(stream.get(), [this] { placed.call(gpu, mode); });
    };
    std::array<Replayed, 3> all{{{sample, Mode::ordered}, {sample, Mode::exact}, {sample, Mode::exact}}};
    for (const Replayed& each : all)
      EXPECT_TRUE(same_bits(each.placed.read_out(), sample.out)) << "capturing ran the call";
    for (int replay = 0; replay < 100; ++replay) {
      for (Replayed& each : all) each.placed.reset_out();
      for (const Replayed& each : all) check_cuda(cudaGraphLaunch(each.graph.get(), each.stream.get()));
      for (const Replayed& each : all) {
        ASSERT_TRUE(same_bits(each.placed.read_out(), each.expected))
            << "replay " << replay << " of " << describe(spec);
      }
    }
  }
}

// Each call starts while the one before still runs, and reads what that one wrote.
TEST_F(ReduceRuntime, EachCallSeesTheResultOfTheLast) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  for (const ReductionSpec& spec : kSpecs) {
    const ReductionSample sample(spec);
    const auto queue_chain = [](const Context& on, const PlacedReduction& placed) {
      for (int round = 0; round < 20; ++round) {
        placed.call(on, kModes.at(round % 2));
        nrm2(on, placed.out(), {placed.x().data, placed.x().dtype});
      }
    };
    const PlacedReduction on_cpu(sample, Device::cpu);
    queue_chain(Context::cpu(), on_cpu);
    const PlacedReduction on_gpu(sample, Device::cuda);
    const support::Graph graph = support::capture(stream.get(), [&] { queue_chain(gpu, on_gpu); });
    check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
    EXPECT_TRUE(same_bits(on_gpu.read_out(), on_cpu.read_out())) << describe(spec);
  }
}

TEST_F(ReduceRuntime, AnyScratchWillDoAndNoMoreIsTouched) {
  constexpr std::size_t kRoom = 1 << 20;
  for (const std::size_t bytes : {0, 100, 400, 1500, 5000, 300'000}) {
    std::vector contents(kRoom, std::byte{0xFF});
    const Buffer scratch(Device::cuda, contents);
    const Context gpu = Context::cuda(nullptr, {.scratch = Scratch{scratch.data() + 3, bytes}});
    for (const ReductionSpec& spec : kSpecs)
      tests::expect_references_bits(ReductionSample(spec), gpu, Device::cuda);
    scratch.read(contents);
    EXPECT_THAT(std::span(contents).subspan(3 + bytes), ::testing::Each(std::byte{0xFF})) << bytes;
  }
}

TEST_F(ReduceRuntime, RefusesWhatCannotWork) {
  const ReductionSample sample(kSpecs[1]);
  const PlacedReduction placed(sample, Device::cuda);
  const Context sharing = Context::cuda(nullptr, {.scratch = Scratch{placed.x().data, 100'000}});
  EXPECT_THAT([&] { placed.call(sharing, Mode::exact); },
              fails_with(Status::invalid_argument, "scratch overlaps x"));

  Accumulator total;
  EXPECT_THAT([&] { total.add(Context::cuda(nullptr, {.scratch = Scratch{}}), placed.x()); },
              fails_with(Status::scratch_too_small, "Accumulator::add"));
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  support::capture(stream.get(), [&] {
    EXPECT_THAT([&] { total.add(gpu, placed.x()); }, fails_with(Status::unsupported, "cannot be captured"));
  });
  EXPECT_EQ(total, Accumulator());
}

// The sum of many equal terms and three others, one of them at the very end.
TEST_F(ReduceRuntime, TakesMoreThan2To32Elements) {
  constexpr std::int64_t kLength = (std::int64_t{1} << 32) + 70'001;
  std::size_t free_bytes = 0;
  std::size_t all_bytes = 0;
  check_cuda(cudaMemGetInfo(&free_bytes, &all_bytes));
  if (free_bytes < 2 * kLength + (1 << 30)) GTEST_SKIP() << "it needs 10 GB on the GPU";
  Buffer data(Device::cuda, 2 * kLength);
  check_cuda(cudaMemset(data.data(), 0x3F, data.size()));
  const double usual = reference::value_of(0x3F3F, DType::bf16);
  const auto set = [&](std::int64_t index, double value) {
    const auto bits = static_cast<std::uint16_t>(reference::round_to(value, DType::bf16));
    data.write(std::as_bytes(std::span(&bits, 1)), 2 * index);
  };
  const ConstVectorView x{data.data(), DType::bf16, kLength};
  const Buffer out(Device::cuda, 8);
  const auto result = [&](const auto& call) {
    call(ScalarView{out.data(), DType::f64});
    double value = 0;
    out.read(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  };
  const auto sum_in = [&](Mode mode) {
    return result([&](ScalarView to) { sum(context(), x, to, {mode}); });
  };

  // Each subtree of equal terms is exact, so only the root rounds.
  set(kLength - 1, 1024);
  EXPECT_EQ(sum_in(Mode::ordered), static_cast<float>((kLength - 1) * usual + 1024));
  EXPECT_EQ(sum_in(Mode::exact), (kLength - 1) * usual + 1024);
  EXPECT_EQ(result([&](ScalarView to) { dot(context(), x, x, to, {Mode::exact}); }),
            (kLength - 1) * usual * usual + 0x1p20);

  set(5, 0x1p120);
  set(kLength - 9, -0x1p120);
  EXPECT_EQ(sum_in(Mode::exact), (kLength - 3) * usual + 1024);
  Accumulator total;
  total.add(context(), x);
  EXPECT_EQ(total.round<double>(), (kLength - 3) * usual + 1024);
}

// A stride of zero repeats the largest digits in the same cells, until limbs wrap.
TEST_F(ReduceRuntime, CarriesOutlastAnyLength) {
  const double value = -0x1.fffffffffffffp+13;
  const Buffer data(Device::cuda, std::as_bytes(std::span(&value, 1)));
  Accumulator total;
  total.add(context(), {data.data(), DType::f64, std::int64_t{1} << 34, 0});
  Accumulator expected;
  expected.add(value * 0x1p34);
  EXPECT_EQ(total, expected);
}

}  // namespace
}  // namespace repro::tests
