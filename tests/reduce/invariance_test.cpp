// What must not change a reduction's bits, with inputs modelled on faults in other libraries.
#include <sys/mman.h>

#include <cmath>
#include <thread>

#include "reference/formats.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

using ReduceBits = OnEachDevice<ReductionTest>;
REPRO_RUN_ON_EACH_DEVICE(ReduceBits);

double first_value(const HostMatrix& result) { return reference::element(result.view(), 0, 0); }

TEST_P(ReduceBits, SurviveAShuffleInExactMode) {
  constexpr int kLength = 40'001;
  for (const Reduction operation : kVectorReductions) {
    for (const DType input : kAllTypes) {
      const ReductionSample sample(
          {operation, kLength, 1, input, DType::f64, Values::half_range, /*cancel=*/true});
      const HostMatrix expected = expected_result(sample, Mode::exact);
      ReductionSample shuffled = sample;
      for (std::uint64_t seed = 0; seed < 3; ++seed) {
        const std::vector<std::int64_t> order = support::random_order(kLength, seed);
        for (int i = 0; i < kLength; ++i) {
          shuffled.x.set_bits(0, i, sample.x.bits(0, order[i]));
          if (operation == Reduction::dot) shuffled.y.set_bits(0, i, sample.y.bits(0, order[i]));
        }
        EXPECT_TRUE(same_bits(run(shuffled, Mode::exact), expected)) << describe(sample.spec);
      }
    }
  }
}

TEST_P(ReduceBits, SurviveAppendedZeros) {
  constexpr int kLength = 1500;
  for (const Reduction operation : kVectorReductions) {
    for (const DType input : kAllTypes) {
      const ReductionSample sample(
          {operation, kLength, 1, input, accumulator_type(input), Values::half_range});
      for (const int length : {kLength + 1, 2048, 2049, 140'000}) {
        ReductionSpec spec = sample.spec;
        spec.length = length;
        ReductionSample longer(spec);
        for (int i = kLength; i < length; ++i) longer.x.set(0, i, i % 3 == 0 ? 0.0 : -0.0);
        for (const Mode mode : kModes) {
          EXPECT_TRUE(same_bits(run(longer, mode), expected_result(sample, mode)))
              << name(mode) << " " << describe(spec);
        }
      }
    }
  }
}

TEST_P(ReduceBits, SurviveTheCallersFloatingPointEnvironment) {
  for (const Reduction operation :
       {Reduction::sum, Reduction::dot, Reduction::nrm2, Reduction::column_sums, Reduction::gemv}) {
    for (const DType input : kAllTypes) {
      for (const Values values : {Values::least, Values::tiny, Values::full_precision}) {
        const bool is_matrix = operation == Reduction::column_sums || operation == Reduction::gemv;
        // The longest is shared among threads.
        const int terms = input == DType::f32 && values != Values::tiny ? 200'000 : 3000;
        ReductionSpec spec{operation, is_matrix ? terms / 20 : terms, is_matrix ? 20 : 1,
                           input,     accumulator_type(input),        values};
        if (operation == Reduction::gemv && values == Values::full_precision) spec.alpha = 0x1.234p-1030;
        const ReductionSample sample(spec);
        PlacedReduction placed(sample, device());
        for (const Mode mode : kModes) {
          if (!is_offered(spec, mode)) continue;
          const HostMatrix expected = expected_result(sample, mode, arithmetic());
          in_each_float_environment([&] {
            EXPECT_TRUE(same_bits(placed.run(support::make_context(device(), 3), mode), expected))
                << name(mode) << " " << describe(spec);
          });
        }
      }
    }
  }
}

TEST_P(ReduceBits, OfALargePairThatCancelsAreRightWhereverItLies) {
  for (const DType input : kAllTypes) {
    for (const auto& [plus, minus] : {std::pair{0, 4095}, {1, 2}, {2047, 2048}, {4094, 31}, {513, 3000}}) {
      ReductionSample sample({Reduction::dot, 4096, 1, input, DType::f32});
      sample.x.fill(1);
      sample.y.fill(1);
      sample.x.set(0, plus, 32768);
      sample.x.set(0, minus, -32768);
      sample.y.set(0, plus, 32768);
      sample.y.set(0, minus, 32768);
      EXPECT_EQ(first_value(run(sample, Mode::exact)), 4094);
      expect_references_bits(sample);
    }
  }
}

TEST_P(ReduceBits, OfSinglePrecisionInputsAreAllUsed) {
  ReductionSample sample({Reduction::dot, 1});
  sample.x.fill(1);
  sample.y.fill(2049);
  for (const Mode mode : kModes) EXPECT_EQ(first_value(run(sample, mode)), 2049);
}

TEST_P(ReduceBits, DoNotDependOnAlignment) {
  for (int offset = 0; offset < 16; ++offset) {
    ReductionSample sample({.length = 430, .x_offset = offset});
    for (int i = 0; i < 430; ++i) sample.x.set(0, i, 1.0 / (i + 1));
    expect_references_bits(sample);
  }
}

TEST_P(ReduceBits, OfAColumnAreThoseOfItsCopy) {
  ReductionSample matrix(
      {.operation = Reduction::column_sums, .length = 4096, .results = 2, .x = Storage::packed_rows});
  ReductionSample copy({.length = 4096});
  matrix.x.fill(1);
  copy.x.fill(1);
  for (const int column : {0, 1}) matrix.x.set(column, 0, 0x1p24);
  copy.x.set(0, 0, 0x1p24);
  for (const auto& [mode, expected] :
       {std::pair{Mode::ordered, 0x1p24 + 4094}, {Mode::exact, 0x1p24 + 4096}}) {
    EXPECT_EQ(first_value(run(copy, mode)), expected);
    EXPECT_THAT(reference::row_values(run(matrix, mode).view(), 0),
                ::testing::ElementsAre(expected, expected));
    const PlacedReduction strided(matrix, device());
    sum(context(), strided.x(), strided.scalar_out(), {mode});
    EXPECT_EQ(first_value(strided.read_out()), expected);
  }
}

TEST_P(ReduceBits, OfARowDoNotDependOnTheOtherRows) {
  const ReductionSample alone({.length = 4096, .values = Values::spread});
  for (const Reduction operation : kAxisSums) {
    for (const int rows : {1, 2, 17, 255, 256}) {
      ReductionSample batch({operation, 4096, rows});
      batch.x.fill(NAN);
      const int position = rows * 2 / 3;
      for (int i = 0; i < 4096; ++i) batch.x.set_bits(position, i, alone.x.bits(0, i));
      for (const Mode mode : kModes) {
        EXPECT_EQ(run(batch, mode).bits(0, position), expected_result(alone, mode).bits(0, 0))
            << name(mode) << " " << describe(batch.spec);
      }
    }
  }
}

// The pages between the rows are never touched.
TEST_P(ReduceBits, DoNotWrapAt32BitOffsets) {
  constexpr std::int64_t kStride = std::int64_t{1} << 30;
  constexpr std::size_t kBytes = 2 * (4 * kStride + 64);
  const ReductionSample sample({Reduction::row_sums, 64, 5, DType::bf16, DType::f32, Values::spread});
  ReductionSample first_column({Reduction::sum, 5, 1, DType::bf16});
  const bool on_gpu = device() == Device::cuda;
  Buffer buffer(device(), on_gpu ? kBytes : 0);
  void* mapped =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(mapped, MAP_FAILED);
  for (std::int64_t row = 0; row < 5; ++row) {
    const std::span line(static_cast<std::uint16_t*>(mapped) + row * kStride, 64);
    for (int i = 0; i < 64; ++i) line[i] = sample.x.bits(row, i);
    if (on_gpu) buffer.write(std::as_bytes(line), 2 * row * kStride);
    first_column.x.set_bits(0, row, line[0]);
  }
  const void* memory = on_gpu ? buffer.data() : mapped;
  for (const Mode mode : kModes) {
    const PlacedReduction rows(sample, device());
    sum(context(), {memory, DType::bf16, 5, 64, kStride, 1}, 1, rows.out(), {mode});
    EXPECT_TRUE(same_bits(rows.read_out(), expected_result(sample, mode)));
    const PlacedReduction column(first_column, device());
    sum(context(), {memory, DType::bf16, 5, kStride}, column.scalar_out(), {mode});
    EXPECT_TRUE(same_bits(column.read_out(), expected_result(first_column, mode)));
  }
  munmap(mapped, kBytes);
}

TEST(ReduceThreads, ChangeNoBit) {
  using enum Reduction;
  std::vector<Context> contexts;
  for (const int threads : {1, 2, 3, 16, 67}) contexts.push_back(Context::cpu({.threads = threads}));
  for (const ReductionSpec& spec : {ReductionSpec{sum, 1'000'003},
                                    {dot, 400'009, 1, DType::f64, DType::f64, Values::half_range, true},
                                    {nrm2, 400'009, 1, DType::bf16},
                                    {row_sums, 150'001, 3},
                                    {column_sums, 150'001, 3},
                                    {column_sums, 301, 1500},
                                    {gemv, 1501, 301, DType::f16}}) {
    const ReductionSample sample(spec);
    PlacedReduction placed(sample, Device::cpu);
    for (const Mode mode : kModes) {
      const HostMatrix expected = expected_result(sample, mode);
      for (const Context& context : contexts) {
        EXPECT_TRUE(same_bits(placed.run(context, mode), expected))
            << context.description() << ", " << name(mode) << " " << describe(spec);
      }
    }
  }
}

TEST_P(ReduceBits, SurviveCallersThatShareAContext) {
  std::vector<ReductionSample> samples;
  std::vector<HostMatrix> expected;
  for (std::uint64_t caller = 0; caller < 4; ++caller) {
    samples.emplace_back(ReductionSpec{.length = 200'000, .seed = caller});
    expected.push_back(expected_result(samples.back(), kModes[caller % 2]));
  }
  std::vector<std::jthread> callers(samples.size());
  for (std::size_t caller = 0; caller < callers.size(); ++caller) {
    callers[caller] = std::jthread([&, caller] {
      PlacedReduction placed(samples[caller], device());
      for (int call = 0; call < 50; ++call)
        EXPECT_TRUE(same_bits(placed.run(context(), kModes[caller % 2]), expected[caller]));
    });
  }
}

}  // namespace
}  // namespace repro::tests
