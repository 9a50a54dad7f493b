// gemm_partial and combine_partials, with one process standing for all the ranks.
#include <algorithm>

#include "reference/ordered_model.hpp"
#include "tests/ranks/sharding.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using support::PlacedMatrix;
using support::Stacking;

class Partials : public OnEachDevice<GemmTest> {
 protected:
  [[nodiscard]] HostMatrix on_ranks(const Sample& sample, int ranks, Storage storage = Storage::packed_rows,
                                    Stacking stacking = Stacking::consecutive) const {
    const PlacedSample whole(sample, device());
    const HostMatrix blank(partial_dtype(sample.spec.input), sample.spec.m, sample.spec.n, storage, 0,
                           {ranks, stacking});
    const PlacedMatrix partials(blank, device());
    for (int rank = 0; rank < ranks; ++rank) {
      const Share share(whole, rank, ranks);
      gemm_partial(context(), share.a, share.b, partials.view(rank), share.shard, share.options);
    }
    combine_partials(context(), partials.batch(), whole.c(), Share(whole, ranks - 1, ranks).options);
    return whole.read_c();
  }

  // Each row of `terms` is a partial.
  void expect_sums(const HostMatrix& terms, Mode mode, DType output) const {
    const std::int64_t cols = terms.view().cols;
    HostMatrix expected(output, 1, cols, Storage::rows);
    const PlacedMatrix sums(expected, device());
    const PlacedMatrix placed(terms, device());
    MatrixView first = placed.view();
    first.rows = 1;
    combine_partials(context(), strided_batch(first, terms.view().rows, first.row_stride), sums.view(),
                     {mode});
    for (std::int64_t col = 0; col < cols; ++col)
      expected.set_bits(0, col, expected_sum(terms, col, mode, output));
    EXPECT_TRUE(same_bits(sums.read(), expected))
        << terms.view().rows << " x " << name(first.dtype) << " to " << name(output) << ", " << name(mode);
  }
};
REPRO_RUN_ON_EACH_DEVICE(Partials);

TEST_P(Partials, GiveTheModelsBitsForAnyProduct) {
  for (std::uint64_t seed = 1; seed <= (device() == Device::cpu ? 300 : 1500); ++seed) {
    SampleSpec spec = random_spec(seed, device() == Device::cpu ? 24 : 48, arithmetic());
    spec.form = Form::dense;
    spec.products = spec.repeat_a = spec.repeat_b = 1;
    spec.k *= size_of(spec.input) == 1 ? 11 : 3;
    const int ranks = 1 << seed % 5;
    spec.split_k = ranks << seed % 3;
    if (seed % 2 == 0) spec.n = (spec.n + 7) / 8 * 8;
    if (seed % 23 == 0 && spec.output != DType::i32) spec.alpha = -0.0;
    if (!offers(spec)) continue;
    const Sample sample(spec);
    const Storage storage = seed % 7 < 4 ? Storage::rows : kAllStorages[seed / 7 % kAllStorages.size()];
    const Stacking stacking = seed % 11 < 8 ? Stacking::consecutive : Stacking::scattered;
    ASSERT_TRUE(same_bits(on_ranks(sample, ranks, storage, stacking), model_result(sample, arithmetic())))
        << describe(spec) << " on " << ranks;
  }
}

TEST_P(Partials, GiveOneDevicesBitsForALayerOfEachType) {
  const std::int64_t size = device() == Device::cpu ? 16 : 264;
  for (const Pairing& pairing : pairings()) {
    for (const std::int64_t k : {4096, 3000}) {
      SampleSpec spec =
          pairing.in({.m = size / 2, .n = size, .k = k, .values = Values::fine_normal, .split_k = 8});
      if (spec.is_fp8()) spec.scale_a = Scaling::block_1x128;
      if (spec.is_fp8()) spec.scale_b = Scaling::block_128x128;
      const Sample sample(spec);
      const HostMatrix expected = run(sample);
      for (const int ranks : {2, 8})
        EXPECT_TRUE(same_bits(on_ranks(sample, ranks), expected)) << describe(spec);
    }
  }
}

TEST_P(Partials, GiveTheModelsBitsWhereLeavesAreCutIntoRuns) {
  for (const DType input : {DType::bf16, DType::f32}) {
    const Sample sample({.m = 1,
                         .n = 2,
                         .k = 9 * reference::kRunLength + 50,
                         .input = input,
                         .values = Values::fine_normal,
                         .split_k = 4});
    const HostMatrix expected = model_result(sample, arithmetic());
    for (const int ranks : {1, 2, 4}) EXPECT_TRUE(same_bits(on_ranks(sample, ranks), expected)) << ranks;
  }
}

TEST_P(Partials, NeedOnlyTheScratchThatTheQueryNames) {
  // Such an operand is packed on a GPU.
  const Sample sample({.m = 40,
                       .n = 64,
                       .k = 1000,
                       .input = DType::i8,
                       .output = DType::i32,
                       .split_k = 2,
                       .a = Storage::columns});
  const PlacedSample whole(sample, device());
  const Share share(whole, 1, 2);
  const ScratchSize size =
      gemm_partial_scratch_size(context(), share.a, share.b, whole.c(), share.shard, share.options);
  EXPECT_EQ(size.minimum_bytes > 0, device() == Device::cuda);
  if (device() == Device::cpu) return;
  const Buffer scratch(device(), size.minimum_bytes);
  const auto within = [&](std::size_t bytes) {
    const Context small = Context::cuda(nullptr, {.scratch = Scratch{scratch.data(), bytes}});
    gemm_partial(small, share.a, share.b, whole.c(), share.shard, share.options);
    return whole.read_c();
  };
  EXPECT_THAT([&] { within(size.minimum_bytes - 1); },
              fails_with(Status::scratch_too_small, "bytes of scratch"));
  const HostMatrix result = within(size.minimum_bytes);
  gemm(context(), share.a, share.b, whole.c());
  EXPECT_TRUE(same_bits(result, whole.read_c()));
}

TEST_P(Partials, GiveZerosForAnEmptyK) {
  const Sample sample({.m = 3, .n = 8, .k = 0, .split_k = 4, .alpha = -1, .bias = DType::f32});
  EXPECT_TRUE(same_bits(on_ranks(sample, 4), model_result(sample, arithmetic())));
}

TEST_P(Partials, AreAddedByTheTreeOrExactlyHoweverManyThereAre) {
  std::uint64_t seed = 0;
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    for (const int count : {1, 2, 3, 4, 5, 8, 9, 13, 32, 100, 1024, 1100}) {
      for (const Values values : kAllValues) {
        HostMatrix terms(dtype, count, count > 32 ? 9 : 43,
                         ++seed % 5 == 0 ? Storage::strided : Storage::rows);
        terms.fill(values, seed);
        const DType output = dtype == DType::f64 || seed % 3 != 0 ? dtype : kExactOutputs[seed / 3 % 3];
        for (const Mode mode : {Mode::ordered, Mode::exact}) expect_sums(terms, mode, output);
      }
    }
  }
}

TEST_P(Partials, AreRoundedOnceInExactMode) {
  // Each column lies just beside a tie of bf16, f16, f32 or f64, by less than the next wider type can hold.
  const std::array halves{0x1p-8, 0x1p-11, 0x1p-24, 0x1p-53};
  for (const DType dtype : {DType::bf16, DType::f32, DType::f64}) {
    HostMatrix terms(dtype, 3, 24, Storage::rows);
    for (int col = 0; col < 24; ++col) {
      terms.set(0, col, 1);
      terms.set(1, col, halves[col % 4]);
      terms.set(2, col, std::array{0.0, 0x1p-40, -0x1p-40, 0x1p-120, -0x1p-120, 0x1p-60}[col / 4]);
    }
    for (const DType output : kExactOutputs) {
      if ((output == DType::f64) == (dtype == DType::f64)) expect_sums(terms, Mode::exact, output);
    }
  }
}

TEST_P(Partials, AreAddedAlikeInLongRowsAndAnyFloatEnvironment) {
  HostMatrix terms(DType::f32, 3, 70001, Storage::rows);
  terms.fill(Values::tiny, 1);
  HostMatrix expected(DType::f32, 1, 70001, Storage::rows);
  const PlacedMatrix placed(terms, device());
  const PlacedMatrix sums(expected, device());
  for (std::int64_t col = 0; col < 70001; ++col)
    expected.set_bits(0, col, expected_sum(terms, col, Mode::ordered, DType::f32));
  MatrixView first = placed.view();
  first.rows = 1;
  in_each_float_environment([&] {
    combine_partials(context(), strided_batch(first, 3, first.row_stride), sums.view());
    EXPECT_TRUE(same_bits(sums.read(), expected));
  });
}

TEST_P(Partials, MayIncludeTheResult) {
  for (const Mode mode : {Mode::ordered, Mode::exact}) {
    HostMatrix terms(DType::bf16, 5, 1100, Storage::rows);
    terms.fill(Values::any_bits, 2);
    const PlacedMatrix placed(terms, device());
    MatrixView first = placed.view();
    first.rows = 1;
    combine_partials(context(), strided_batch(first, 5, first.row_stride), first, {mode});
    HostMatrix expected = terms;
    for (std::int64_t col = 0; col < 1100; ++col)
      expected.set_bits(0, col, expected_sum(terms, col, mode, DType::bf16));
    EXPECT_TRUE(same_bits(placed.read(), expected));
  }
}

TEST(KRange, TilesKByTheLeavesOfTheWhole) {
  for (const DType dtype : {DType::e4m3, DType::bf16, DType::f32, DType::f64}) {
    for (const std::int64_t k : {0, 1, 100, 1000, 4096, 14336}) {
      for (const int ranks : {1, 2, 8}) {
        const std::int64_t length = k == 0 ? 0 : reference::leaf_length(k, 8, dtype) * (8 / ranks);
        for (int rank = 0; rank < ranks; ++rank) {
          const KRange range = k_range({k, rank, ranks}, dtype, dtype, 8);
          EXPECT_EQ(range.begin, std::min(rank * length, k));
          EXPECT_EQ(range.end, std::min((rank + 1) * length, k));
        }
      }
    }
  }
  EXPECT_EQ(k_range({100, 1, 2}, DType::f32, DType::f32, std::int64_t{1} << 62).size(), 0);
}

TEST(KRange, SaysWhatWouldFit) {
  const auto range_of = [](Shard shard, std::int64_t split_k) {
    return [=] { k_range(shard, DType::bf16, DType::bf16, split_k); };
  };
  constexpr Status kInvalid = Status::invalid_argument;
  EXPECT_THAT(range_of({64, 0, 3}, 8),
              fails_with(kInvalid, "3 ranks do not divide split_k = 8, which fits 1, 2, 4 or 8"));
  EXPECT_THAT(range_of({64, 0, 8}, 2), fails_with(kInvalid, "a split_k of 8 or more would fit"));
  EXPECT_THAT(range_of({64, 2, 2}, 2), fails_with(kInvalid, "no rank 2 among 2"));
  EXPECT_THAT(range_of({64, 0, 0}, 2), fails_with(kInvalid, "no rank 0 among 0"));
  EXPECT_THAT(range_of({-1, 0, 1}, 2), fails_with(kInvalid, "negative"));
  EXPECT_THAT(range_of({64, 0, 1}, 3), fails_with(kInvalid, "power of two"));
}

TEST(PartialErrors, NameTheCauseAndLeaveTheOutput) {
  const Context cpu = Context::cpu({.threads = 1});
  std::vector<float> in(1000, 1);
  std::vector<float> out(16, 7);
  const MatrixView c = row_major(out.data(), 2, 2);
  const auto partial = [&](DType dtype, std::int64_t held, std::int64_t k, DType sums, GemmOptions options) {
    options.split_k = 4;
    return [=, &cpu, &in, &out] {
      gemm_partial(cpu, row_major(in.data(), dtype, 2, held), row_major(in.data(), dtype, held, 2),
                   row_major(out.data(), sums, 2, 2), {k, 3, 4}, options);
    };
  };
  constexpr Status kInvalid = Status::invalid_argument;
  const Scale one{Scaling::tensor, row_major(in.data(), 1, 1)};
  EXPECT_THAT(partial(DType::bf16, 25, 100, DType::f32, {}),
              fails_with(kInvalid,
                         "must hold the 4 from 96 to 100; even shards fit when K is a multiple of 16 times"));
  EXPECT_THAT(partial(DType::bf16, 4, 100, DType::bf16, {}), fails_with(kInvalid, "is bf16 but must be f32"));
  EXPECT_THAT(partial(DType::bf16, 4, 100, DType::f32, {Mode::exact}),
              fails_with(Status::unsupported, "exact"));
  EXPECT_THAT(partial(DType::bf16, 4, 100, DType::f32, {.scale_a = one}),
              fails_with(Status::unsupported, "scale_a"));
  EXPECT_THAT(
      [&] {
        gemm_partial(cpu, ConstMatrixView{in.data(), DType::i8, 2, 1 << 16, 0, 0},
                     ConstMatrixView{in.data(), DType::i8, 1 << 16, 2, 0, 0},
                     row_major(out.data(), DType::i32, 2, 2), {1 << 17, 0, 2}, {.split_k = 2});
      },
      fails_with(Status::unsupported, "K is 131072"));

  const auto combine = [&](const MatrixView& first, std::int64_t count, const GemmOptions& options) {
    return [=, &cpu] { combine_partials(cpu, strided_batch(first, count, 4), c, options); };
  };
  const MatrixView first = row_major(in.data(), 2, 2);
  EXPECT_THAT(combine(first, 0, {}), fails_with(kInvalid, "there are 0 partials"));
  EXPECT_THAT(combine(row_major(in.data(), 1, 4), 2, {}),
              fails_with(kInvalid, "each partial is 1x4 but c is 2x2"));
  EXPECT_THAT(combine(row_major(in.data(), DType::f64, 2, 2), 2, {}), fails_with(kInvalid, "must be f64"));
  EXPECT_THAT(combine(row_major(in.data(), DType::e4m3, 2, 2), 2, {}), fails_with(kInvalid, "are e4m3"));
  EXPECT_THAT(combine(row_major(out.data() + 1, 2, 2), 2, {}), fails_with(kInvalid, "overlaps a partial"));
  EXPECT_THAT(combine(c.transposed(), 2, {}), fails_with(kInvalid, "overlaps a partial"));
  EXPECT_THAT(combine(row_major(static_cast<float*>(nullptr), 2, 2), 2, {}), fails_with(kInvalid, "null"));
  EXPECT_THAT(combine(first, 2, {.mode = Mode::exact, .alpha = 2}),
              fails_with(Status::unsupported, "exact mode"));
  EXPECT_THAT(combine(first, 2, {.bias = vector_view(in.data(), 3)}), fails_with(kInvalid, "3 values"));
  EXPECT_THAT(combine(first, 2, {.scale_b = Scale{Scaling::row, one.factors}}),
              fails_with(kInvalid, "needs 2x1"));
  EXPECT_THAT(out, ::testing::Each(7));
}

}  // namespace
}  // namespace repro::tests
