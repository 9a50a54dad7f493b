// What holds over any transport. Every rank makes all ranks' inputs, and so knows the one-process result.
// A rank must never leave a test early, or the others would wait for it.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <set>

#include "tests/ranks/sharding.hpp"
#include "tests/ranks/world.hpp"

namespace repro::tests {
namespace {

using cases::PlacedSample;
using cases::Sample;
using cases::SampleSpec;
using support::HostMatrix;
using support::PlacedMatrix;
using support::Storage;
using support::Values;

constexpr std::array kFloatTypes{DType::f16, DType::bf16, DType::f32, DType::f64};
constexpr std::array kModes{Mode::ordered, Mode::exact};

bool same(const HostMatrix& left, const HostMatrix& right) {
  return std::memcmp(left.bytes().data(), right.bytes().data(), left.bytes().size()) == 0;
}

class Ranks : public ::testing::Test {
 protected:
  [[nodiscard]] VectorView own_row(const PlacedMatrix& terms) const {
    const MatrixView all = terms.view();
    return {static_cast<std::byte*>(all.data) + rank * all.row_stride * size_of(all.dtype), all.dtype,
            all.cols};
  }

  // `terms` has a row for each rank. Only the elements of this rank's row from `begin` to `end` may change.
  void expect_sums(const PlacedMatrix& placed, const HostMatrix& terms, Mode mode, std::int64_t begin,
                   std::int64_t end) const {
    HostMatrix expected = terms;
    const DType dtype = terms.view().dtype;
    for (std::int64_t col = begin; col < end; ++col)
      expected.set_bits(rank, col, expected_sum(terms, col, mode, dtype));
    EXPECT_TRUE(same(placed.read(), expected))
        << terms.view().cols << " " << name(dtype) << ", " << name(mode);
  }

  void expect_one_devices_bits(Communicator& over, const Sample& sample) const {
    PlacedSample placed(sample, world::device());
    const HostMatrix expected = placed.run(world::context());
    placed.reset_c();
    const Share share(placed, rank, ranks);
    over.gemm(share.a, share.b, placed.c(), sample.spec.k, share.options);
    EXPECT_TRUE(same(placed.read_c(), expected)) << describe(sample.spec);
  }

  // The different results that the terms 2^24, 1, 1 and -2^24 get, in messages of several lengths.
  template <class Reduce>
  [[nodiscard]] std::set<float> results_of_trap(const Reduce& reduce) const {
    std::set<float> results;
    for (const int length : {1, 7, 1500, 5000, 70000, 1 << 20}) {
      std::vector<float> values(length, rank < 4 ? std::array{0x1p24F, 1.0F, 1.0F, -0x1p24F}[rank] : 0);
      const support::Buffer placed(world::device(), std::as_bytes(std::span(values)));
      reduce(reinterpret_cast<float*>(placed.data()), length);
      placed.read(std::as_writable_bytes(std::span(values)));
      for (const float* value = values.data(); value != values.data() + length; ++value) {
        if (value == values.data() || value[0] != value[-1]) results.insert(*value);
      }
    }
    return results;
  }

  Communicator roomy = world::communicator();
  const int rank = roomy.rank();
  const int ranks = roomy.ranks();
  const std::size_t least_bytes = std::size_t{2048} * ranks;
  Communicator tight = world::communicator({.buffer_bytes = least_bytes});
  Communicator checked = world::communicator({.check_agreement = true, .buffer_bytes = 4 * least_bytes});
};

TEST_F(Ranks, AllReduceGivesTheTreeOrTheExactSum) {
  std::uint64_t seed = 0;
  for (const DType dtype : kFloatTypes) {
    for (const Mode mode : kModes) {
      for (const std::int64_t size : {0, 1, 37, 64 * ranks, 1100 * ranks + 3}) {
        HostMatrix terms(dtype, ranks, size, ++seed % 3 == 0 ? Storage::misaligned_rows : Storage::rows);
        terms.fill(std::array{Values::spread, Values::special, Values::sparse, Values::any_bits}[seed % 4],
                   seed);
        const PlacedMatrix placed(terms, world::device());
        (size > 1000 ? tight : seed % 4 == 0 ? checked : roomy).all_reduce(own_row(placed), {mode});
        expect_sums(placed, terms, mode, 0, size);
      }
    }
  }
}

TEST_F(Ranks, ReduceScatterGivesTheSameAndLeavesTheRest) {
  std::uint64_t seed = 0;
  for (const DType dtype : kFloatTypes) {
    for (const std::int64_t size : {0, 1, 37, 64 * ranks, 1100 * ranks + 3}) {
      HostMatrix terms(dtype, ranks, size, Storage::rows);
      terms.fill(Values::spread, ++seed);
      const PlacedMatrix placed(terms, world::device());
      const Mode mode = kModes[seed % 2];
      const VectorView slice = (size > 1000 ? tight : checked).reduce_scatter(own_row(placed), {mode});
      const std::int64_t length = (size + ranks - 1) / ranks;
      const std::int64_t begin = std::min(rank * length, size);
      EXPECT_EQ(slice.data, static_cast<std::byte*>(own_row(placed).data) + begin * size_of(dtype));
      EXPECT_EQ(slice.size, std::min(length, size - begin));
      expect_sums(placed, terms, mode, begin, begin + slice.size);
    }
  }
}

TEST_F(Ranks, TheMessagesLengthChangesNothingButTheStockSum) {
  if (ranks < 3) GTEST_SKIP() << "two terms have one sum";
  for (const Mode mode : kModes) {
    const auto ours = [&](float* data, int count) { roomy.all_reduce(vector_view(data, count), {mode}); };
    const float expected = ranks == 3            ? 0x1p24F + (mode == Mode::exact ? 2.0F : 0)
                           : mode == Mode::exact ? 2
                                                 : 1;
    EXPECT_EQ(results_of_trap(ours), std::set{expected});
  }
  if (!world::stock_sum_has_a_ring()) GTEST_SKIP() << "this transport's own sum is not known to vary";
  EXPECT_GT(results_of_trap(world::stock_all_reduce).size(), 1);
}

TEST_F(Ranks, GemmGivesOneDevicesBitsForEveryType) {
  if (8 % ranks != 0) GTEST_SKIP() << "the ranks do not divide split_k";
  constexpr DType kFp8 = DType::e4m3;
  const std::vector<SampleSpec> specs{
      {.output = DType::bf16, .alpha = -0.3, .beta = 1.5, .bias = DType::bf16},
      {.input = DType::f16, .values = Values::special},
      {.input = DType::f32, .values = Values::fine_normal, .a = Storage::columns},
      {.input = DType::f32,
       .values = Values::fine_normal,
       .arithmetic = world::context().default_arithmetic(DType::f16)},
      {.input = DType::f64,
       .output = DType::f64,
       .values = Values::fine_normal,
       .beta = 2,
       .bias = DType::f64},
      {.input = DType::i8, .output = DType::i32},
      {.input = DType::i8, .output = DType::f16, .scale_a = Scaling::row, .scale_b = Scaling::row},
      {.input = kFp8, .bias = DType::f32, .scale_a = Scaling::tensor, .scale_b = Scaling::row},
      {.input = kFp8,
       .output = DType::bf16,
       .scale_a = Scaling::block_1x128,
       .scale_b = Scaling::block_128x128},
      {.alpha = 0, .beta = -1}};
  for (SampleSpec spec : specs) {
    if (!offers(world::context(), spec)) continue;
    spec.split_k = 8;
    spec.c = Storage::packed_rows;
    const auto check = [&](Communicator& over, std::int64_t m, std::int64_t n, std::int64_t k) {
      std::tie(spec.m, spec.n, spec.k) = std::tuple(m, n, k);
      expect_one_devices_bits(over, Sample(spec));
    };
    check(checked, 5, 24, 1024);
    check(tight, 7, 40 * ranks + 1, 300);   // in bands of rows, and the last ranks hold little or nothing
    check(tight, 2, 256 * ranks + 8, 130);  // in parts of rows
  }
}

TEST_F(Ranks, ShardingKDoesNotRegroupACancellingSumAsTheStockSumDoes) {
  if (8 % ranks != 0) GTEST_SKIP() << "the ranks do not divide split_k";
  int stock_differences = 0;
  for (const std::int64_t k : {4096, 14336}) {
    for (const std::int64_t second : {k - 1, k / 2 + 3, k / 8 + 1}) {
      Sample sample({.m = 1, .n = 1, .k = k, .split_k = 8, .c = Storage::packed_rows});
      plant_cancelling_pair(sample, 0, second);
      expect_one_devices_bits(roomy, sample);

      PlacedSample placed(sample, world::device());
      const HostMatrix expected = placed.run(world::context());
      const Share share(placed, rank, ranks);
      gemm(world::context(), share.a, share.b, placed.c(), share.options);
      world::stock_all_reduce(static_cast<float*>(placed.c().data), 1);
      stock_differences += same(placed.read_c(), expected) ? 0 : 1;
    }
  }
  EXPECT_EQ(stock_differences > 0, ranks > 1);
}

TEST_F(Ranks, ExactSumsAndDotsIgnoreTheSplit) {
  constexpr std::int64_t kSize = 1000;
  std::uint64_t seed = 0;
  for (const DType dtype : kFloatTypes) {
    for (const Values values : {Values::whole_range, Values::fine_normal, Values::special}) {
      HostMatrix both(dtype, 2, kSize, Storage::rows);
      both.fill(values, ++seed);
      std::vector<std::int64_t> cuts = support::random_order(kSize, seed);
      cuts.resize(ranks + 1);
      cuts[0] = 0;
      cuts[ranks] = kSize;
      if (seed % 2 == 0 && ranks > 1) cuts[1] = 0;
      std::ranges::sort(cuts);
      const std::int64_t share = support::random_order(ranks, seed)[rank];
      const PlacedMatrix placed(both, world::device());
      const ConstMatrixView held = columns_of(placed.view(), cuts[share], cuts[share + 1]);
      const ConstVectorView x = support::first_row(held);
      const ConstVectorView y = support::first_row(columns_of(held.transposed(), 1, 2).transposed());
      const std::vector<double> xs = reference::row_values(both.view(), 0);
      const std::vector<double> ys = reference::row_values(both.view(), 1);
      EXPECT_EQ(std::bit_cast<std::uint64_t>(checked.sum(x).round<double>()),
                reference::exact_sum(xs, DType::f64));
      EXPECT_EQ(std::bit_cast<std::uint32_t>(roomy.dot(x, y).round<float>()),
                reference::exact_dot(xs, ys, DType::f32));
    }
  }
}

TEST_F(Ranks, AccumulatorsMergeToTheLastBit) {
  const auto add_terms_of = [](int owner, std::vector<Accumulator>& sums) {
    const double sign = owner % 2 == 0 ? -1 : 1;
    sums[0].add_product(sign * 0x1p1023, 0x1p1023);
    sums[0].add_product(0x1p-1074, -0x1p-1074);
    sums[1].add(owner == 0 ? INFINITY : 1);
    sums[2].add(sign * INFINITY);
    for (std::size_t i = 4; i < sums.size(); ++i) sums[i].add(-0.1 * static_cast<double>(i + owner));
  };
  std::vector<Accumulator> expected(2 * ranks + 5);
  std::vector<Accumulator> sums = expected;
  for (int owner = 0; owner < ranks; ++owner) add_terms_of(owner, expected);
  add_terms_of(rank, sums);
  tight.all_reduce(sums);
  EXPECT_TRUE(sums == expected);
}

TEST_F(Ranks, DisagreementFailsOnEveryRankAndChangesNothing) {
  if (ranks == 1) GTEST_SKIP() << "it takes two ranks";
  const bool odd_one = rank == ranks - 1;
  const std::string last = "rank " + std::to_string(ranks - 1);
  HostMatrix terms(DType::f32, ranks, 100, Storage::rows);
  terms.fill(Values::normal, 1);
  const PlacedMatrix placed(terms, world::device());
  const VectorView x = own_row(placed);
  const auto unless_odd = [&](const VectorView& other) { return odd_one ? other : x; };
  EXPECT_ERROR(checked.all_reduce(unless_odd({x.data, x.dtype, 99})),
               last + " has \"all_reduce of 99 f32, ordered");
  EXPECT_ERROR(checked.all_reduce(unless_odd({x.data, x.dtype, 0})), "rank 0 has \"all_reduce of 100 f32");
  EXPECT_ERROR(checked.all_reduce(unless_odd({x.data, DType::bf16, 100})), "100 bf16");
  EXPECT_ERROR(checked.all_reduce(x, {odd_one ? Mode::exact : Mode::ordered}), "exact");
  EXPECT_ERROR(odd_one ? (void)checked.sum(x) : (void)checked.reduce_scatter(x), "sum of shards");
  EXPECT_ERROR(checked.all_reduce(unless_odd({nullptr, x.dtype, 100})),
               odd_one ? "x is null" : last + " failed");
  EXPECT_ERROR(checked.dot(x, unless_odd({x.data, x.dtype, 99})), "y has 99 elements");
  EXPECT_ERROR(world::communicator({true, least_bytes + (odd_one ? 64 : 0)}).all_reduce(x), "disagree");
  EXPECT_ERROR(roomy.check_agreement(std::string(600, 'a') + (odd_one ? "b" : "c")),
               "they differ after that");
  EXPECT_TRUE(same(placed.read(), terms));

  const Sample sample({.m = 2, .n = 8, .k = 256, .split_k = 8, .c = Storage::packed_rows});
  const PlacedSample product(sample, world::device());
  if (8 % ranks == 0) {
    Share share(product, rank, ranks);
    share.options.alpha = odd_one ? 1 + 0x1p-30 : 1;
    EXPECT_ERROR(checked.gemm(share.a, share.b, product.c(), 256, share.options), "alpha 1.0000000009");
    EXPECT_ERROR(checked.gemm(share.a, share.b, product.c(), odd_one ? 255 : 256, share.options),
                 "must hold");
  } else {
    EXPECT_ERROR(checked.gemm(product.a(), product.b(), product.c(), 256, product.options()),
                 "fits 1, 2, 4 or 8");
  }
  EXPECT_TRUE(same(product.read_c(), sample.c));

  roomy.check_agreement("the same");
  checked.all_reduce(x);
  checked.wait();
  expect_sums(placed, terms, Mode::ordered, 0, 100);
}

TEST_F(Ranks, BadArgumentsAreNamed) {
  const support::Buffer memory(world::device(), 4096);
  EXPECT_ERROR(roomy.all_reduce({memory.data(), DType::f32, 4, 2}), "stride 2 but must be contiguous");
  EXPECT_ERROR(roomy.reduce_scatter({memory.data(), DType::i32, 4}), "is i32, but must be f16");
  EXPECT_ERROR(world::communicator({.buffer_bytes = 100}), "need at least " + std::to_string(least_bytes));
  if (8 % ranks != 0) return;
  const MatrixView none = row_major(memory.data(), DType::f32, 2, 0);
  const MatrixView c = row_major(memory.data(), DType::f32, 2, 2).transposed();
  EXPECT_ERROR(roomy.gemm(none, none.transposed(), c, 0, {.split_k = 8}), "must be dense and row-major");
}

}  // namespace
}  // namespace repro::tests
