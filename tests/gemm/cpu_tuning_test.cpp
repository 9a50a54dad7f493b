// Every SIMD target and thread count, for every kind of chain.
#include <thread>

#include "kernels/gemm/cpu/tiling.hpp"
#include "reference/formats.hpp"
#include "tests/support/cpu_targets.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

// One pairing for each way through the CPU's driver.
std::vector<Pairing> cpu_families() {
  using enum DType;
  return {{bf16, bf16}, {f32, f32, Arithmetic::hopper}, {e4m3, e5m2}, {i8, i8}, {f32, f32}, {f64, f64}};
}

class CpuTarget : public CpuTargetTest {
 protected:
  HostMatrix run(Sample sample, Arithmetic tensor_cores) {
    sample.spec = pinned(sample.spec, tensor_cores);
    return PlacedSample(sample, Device::cpu).run(context);
  }

  void expect_models_bits(const Sample& sample, Arithmetic tensor_cores) {
    EXPECT_TRUE(same_bits(run(sample, tensor_cores), model_result(sample, tensor_cores)))
        << name(tensor_cores) << ", " << describe(sample.spec);
  }

  void expect_models_bits(const Sample& sample) {
    for (const Arithmetic tensor_cores : kArithmetics) expect_models_bits(sample, tensor_cores);
  }

  // A row alone takes another kernel.
  void expect_same_bits_row_by_row(const Sample& sample) {
    const GemmOptions options{.arithmetic = Arithmetic::hopper};
    HostMatrix together = sample.c;
    HostMatrix alone = sample.c;
    gemm(context, sample.a.view(), sample.b.view(), together.view(), options);
    for (std::int64_t row = 0; row < sample.spec.m; ++row) {
      const auto row_of = [row](auto view) {
        view.data = moved_by(view.data, row * view.row_stride * size_of(view.dtype));
        view.rows = 1;
        return view;
      };
      gemm(context, row_of(sample.a.view()), sample.b.view(), row_of(alone.view()), options);
    }
    EXPECT_TRUE(same_bits(alone, together)) << describe(sample.spec);
  }
};
REPRO_RUN_ON_EACH_CPU_TARGET(CpuTarget);

TEST_P(CpuTarget, GivesTheModelsBitsForRandomCalls) {
  for (std::uint64_t seed = 1000; seed < 1400; ++seed) {
    const Arithmetic tensor_cores = kArithmetics[seed % 4 / 3];
    expect_models_bits(Sample(random_spec(seed, 100, tensor_cores)), tensor_cores);
  }
}

// From one row, which streams b, to more than the tallest tile; and columns and k that end within a vector.
TEST_P(CpuTarget, GivesTheModelsBitsAtEveryEdgeOfATile) {
  for (const Pairing& pairing : all_pairings(Arithmetic::hopper)) {
    for (const std::int64_t m : {1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15, 17}) {
      for (const Storage b : {Storage::rows, Storage::columns}) {
        const Storage a = kAllStorages[m % 2];
        expect_models_bits(
            Sample(pairing.in(
                {.m = m, .n = 47 + m, .k = 30 + m, .values = Values::fine_normal, .a = a, .b = b})),
            Arithmetic::hopper);
      }
    }
  }
}

// Past the depth of a slab, the width of a packed block and the width of a tile, for thin and packed rows.
TEST_P(CpuTarget, GivesTheModelsBitsAcrossBlocks) {
  using Shape = std::array<std::int64_t, 3>;
  for (const Pairing& pairing : cpu_families()) {
    for (const auto& [m, n, k] : {Shape{1, 27, 4130}, Shape{2, 4130, 17}, Shape{5, 290, 530}}) {
      const Storage b = kAllStorages[m % 2];
      expect_models_bits(Sample(pairing.in({.m = m, .n = n, .k = k, .values = Values::fine_normal, .b = b})),
                         Arithmetic::hopper);
    }
  }
}

// Past a piece of b in each direction. A zero, subnormal or special factor has an exponent of its own kind.
TEST_P(CpuTarget, ReplaysFewRowsOfAnyValues) {
  using enum Values;
  std::uint64_t seed = 0;
  for (const Arithmetic tensor_cores : kArithmetics) {
    for (const Pairing& pairing : all_pairings(tensor_cores)) {
      for (const Values values : {spread, near_two, sparse, tiny, special, any_bits}) {
        const bool by_rows = ++seed % 5 < 2;
        expect_models_bits(Sample(pairing.in({.m = 1 + static_cast<std::int64_t>(seed % 7 / 5),
                                              .n = by_rows ? 133 : 35,
                                              .k = by_rows ? 41 : 150,
                                              .values = values,
                                              .b = by_rows ? Storage::rows : Storage::columns,
                                              .seed = seed})),
                           tensor_cores);
      }
    }
  }
}

// They set each block's exponent, and the other operand's wide range leaves bits to truncate.
TEST_P(CpuTarget, ReplaysOneRowWithSubnormalFactors) {
  for (const DType input : {DType::f16, DType::bf16, DType::e4m3, DType::e5m2}) {
    for (const bool in_a : {false, true}) {
      Sample sample({.m = 1, .n = 100, .k = 64, .input = input, .values = Values::half_range});
      HostMatrix& small = in_a ? sample.a : sample.b;
      for (std::int64_t row = 0; row < small.view().rows; ++row) {
        for (std::int64_t col = 0; col < small.view().cols; ++col)
          small.set_bits(row, col, (row + col * col) % 4);
      }
      expect_models_bits(sample, Arithmetic::hopper);
    }
  }
}

// The second product is within 2^-60 of half a unit of the first, so rounding by way of f64 would see a tie.
TEST_P(CpuTarget, RoundsAFusedProductOnce) {
  Sample sample({.m = 4, .n = 8, .k = 2, .input = DType::f32});
  for (int i = 0; i < 4; ++i) {
    sample.a.set(i, 0, 1 + (i + 1) * 0x1p-23);
    sample.a.set(i, 1, i < 2 ? 1 + 0x1p-23 : 1 + 0x1p-12);
  }
  for (int j = 0; j < 8; ++j) {
    sample.b.set(0, j, j % 2 == 0 ? 1 : -1);
    sample.b.set(1, j, (j % 4 < 2 ? 0x1p-24 : -0x1p-24) * (j < 4 ? 1 - 0x1p-23 : 1 - 0x1p-12 + 0x1p-24));
  }
  expect_models_bits(sample, Arithmetic::hopper);
}

// In f32, these sums would round after 1024 terms.
TEST_P(CpuTarget, AddsLargeI8ProductsExactly) {
  for (const std::int64_t m : {1, 5}) {
    expect_models_bits(Sample({.m = m,
                               .n = 9,
                               .k = 2100,
                               .input = DType::i8,
                               .output = DType::i32,
                               .values = Values::near_two}),
                       Arithmetic::hopper);
  }
}

TEST_P(CpuTarget, CombinesExpertsOfEveryType) {
  for (const DType outputs : {DType::f16, DType::bf16, DType::f32}) {
    for (const DType out : {DType::f16, DType::bf16, DType::f32}) {
      for (const ExpertsSpec& spec : {ExpertsSpec{9, 3, 70, outputs, DType::f32, out, Values::any_bits},
                                      ExpertsSpec{2, 2, 4103, outputs, DType::f32, out, Values::tiny}}) {
        const ExpertsSample sample(spec);
        EXPECT_TRUE(same_bits(sample.run(context, Device::cpu), model_result(sample))) << describe(spec);
      }
    }
  }
}

// Rows and columns of every scale put blocks on both sides of each limit of the SIMD path.
TEST_P(CpuTarget, GivesTheModelsBitsAtEveryExponent) {
  constexpr int kScales = 135;
  for (const auto& [input, depth] : {std::pair{DType::bf16, 48}, {DType::f32, 16}}) {
    for (const Values values : {Values::normal, Values::near_two, Values::sparse, Values::spread}) {
      Sample sample({.m = kScales,
                     .n = kScales,
                     .k = depth,
                     .input = input,
                     .values = values,
                     .arithmetic = Arithmetic::hopper});
      const auto rescaled = [&sample](std::uint64_t bits, int exponent) {
        return std::ldexp(reference::value_of(bits, sample.spec.input), exponent);
      };
      for (int i = 0; i < kScales; ++i) {
        for (int k = 0; k < depth; ++k) {
          sample.a.set(i, k, rescaled(sample.a.bits(i, k), 2 * i - kScales));
          sample.b.set(k, i, rescaled(sample.b.bits(k, i), i - kScales / 2));
        }
      }
      expect_models_bits(sample);
      expect_same_bits_row_by_row(sample);
    }
  }
}

TEST_P(CpuTarget, GivesTheModelsBitsWhereTheSumPassesInt32) {
  for (const DType input : kInputTypes) {
    for (const auto& [m, sign] : {std::pair{8, 1.0F}, {8, -1.0F}, {1, 1.0F}, {1, -1.0F}}) {
      Sample sample({.m = m, .n = 40, .k = 32, .input = input, .values = Values::near_two});
      // The first block leaves a c just below 2, which has the exponent of the second block's products.
      for (int j = 0; j < 40; ++j) {
        for (int k = 0; k < 32; ++k) {
          sample.b.set(k, j,
                       sign * (k == 0   ? 1.0F
                               : k < 16 ? 0.0F
                                        : 2 - static_cast<float>(1 + j % 5) * 0x1p-7F));
        }
      }
      expect_models_bits(sample);
    }
  }
}

// Each has enough work for several threads.
TEST_P(CpuTarget, GivesTheSameBitsOnAnyNumberOfThreads) {
  std::vector<Context> contexts;
  for (const int threads : {1, 2, 3, 16}) {
    contexts.push_back(Context::cpu({.threads = threads}));
    core::Backend::of(contexts.back()).tuning = core::Backend::of(context).tuning;
  }
  for (const Pairing& pairing : cpu_families()) {
    for (SampleSpec spec :
         {SampleSpec{.m = 140, .n = 150, .k = 140, .split_k = 2, .beta = 1},
          SampleSpec{.m = 1, .n = 200, .k = 400},
          SampleSpec{.m = 9, .n = 40, .k = 140, .form = Form::pointers, .products = 6, .repeat_b = 3},
          SampleSpec{.m = 90, .n = 70, .k = 140, .form = Form::grouped, .products = 5}}) {
      spec.values = Values::fine_normal;
      spec.scale_a = spec.scale_b = pairing.scalings().back();
      const Sample sample(pairing.in(spec));
      const HostMatrix expected = cpu_result(sample, Arithmetic::hopper);
      PlacedSample placed(sample, Device::cpu);
      for (const Context& threaded : contexts) {
        EXPECT_TRUE(same_bits(placed.run(threaded), expected))
            << threaded.description() << ", " << describe(sample.spec);
      }
    }
  }
}

TEST(CpuThreads, GiveTheModelsBits) {
  const Sample sample({.m = 300, .n = 530, .k = 140, .split_k = 4, .beta = 1});
  const HostMatrix expected = model_result(sample, Arithmetic::hopper);
  for (const int threads : {1, 2, 3, 16, 200}) {
    EXPECT_TRUE(
        same_bits(PlacedSample(sample, Device::cpu).run(Context::cpu({.threads = threads})), expected))
        << threads;
  }
}

// No chain is run, so K can be large enough for any number of threads.
TEST(CpuThreads, GetTilesThatCoverEachOutputOnce) {
  std::mt19937_64 engine(1);
  const auto size = [&](int log2) {
    return static_cast<std::int64_t>(1 + engine() % (1 << log2 >> engine() % log2));
  };
  for (int trial = 0; trial < 200; ++trial) {
    GemmProblem problem;
    problem.family = engine() % 2 == 0 ? Family::half : Family::f32;
    problem.k = size(20);
    problem.runs = arith::one_run(problem.k);
    problem.products = size(3);
    const std::int64_t rows = problem.out.rows = size(11);
    const std::int64_t cols = problem.out.cols = size(rows > 200 ? 7 : 12);
    std::vector<std::int32_t> ends(problem.products);
    for (std::int32_t& end : ends) end = static_cast<std::int32_t>(engine() % (rows + 1));
    std::ranges::sort(ends);
    const bool grouped = trial % 2 == 0;
    if (grouped) problem.groups = {ends.data(), 1, true};
    std::vector<std::int8_t> visits(rows * cols * (grouped ? 1 : problem.products));
    problem.out.c = {visits.data(), DType::i8, cols, 1};
    problem.out.batch.stride_bytes = grouped ? 0 : rows * cols;

    const cpu::Tiling tiling(problem, static_cast<int>(size(8)));
    for (std::int64_t index = 0; index < tiling.tiles(); ++index) {
      const Output tile = tiling.tile(index).out;
      ASSERT_TRUE(tile.rows > 0 && tile.rows <= tiling.rows() && tile.cols > 0 && tile.cols <= tiling.cols())
          << trial;
      for (std::int64_t row = 0; row < tile.rows; ++row) {
        std::int8_t* first = static_cast<std::int8_t*>(tile.c.data) + tile.c.index(row, 0);
        for (std::int64_t col = 0; col < tile.cols; ++col) ++first[col * tile.c.col_stride];
      }
    }
    std::vector<std::int8_t> once(grouped ? ends.back() * cols : visits.size(), 1);
    once.resize(visits.size());
    ASSERT_TRUE(visits == once) << trial;
  }
}

TEST(CpuThreads, MayShareAContext) {
  const Context context = Context::cpu({.threads = 3});
  std::vector<std::jthread> callers(4);
  for (std::uint64_t caller = 0; caller < callers.size(); ++caller) {
    callers[caller] = std::jthread([&context, caller] {
      for (std::uint64_t call = 0; call < 30; ++call) {
        const Sample sample(random_spec(100 * caller + call, 80));
        EXPECT_TRUE(same_bits(PlacedSample(sample, Device::cpu).run(context),
                              model_result(sample, Arithmetic::hopper)));
      }
    });
  }
}

}  // namespace
}  // namespace repro::tests
