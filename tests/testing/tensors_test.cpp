// Matchers, dumps, generated inputs and the public reference.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <thread>

#include "reference/formats.hpp"
#include "repro/gtest.hpp"
#include "repro/reference.hpp"
#include "src/dumps/dump.hpp"
#include "tests/support/device_testing.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

namespace fs = std::filesystem;
using support::first_row;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::array kTypes{DType::f16, DType::bf16, DType::f32, DType::f64};

auto is_refused(const std::string& text) { return fails_with(Status::invalid_argument, text); }

TEST(Comparisons, GiveBooleansNoToleranceAndSkipTheLongDoublesPadding) {
  EXPECT_FALSE(check_ulps(true, false, 5));
  // 1.5, as x86 stores it.
  const std::array<std::uint64_t, 2> clean{3ULL << 62, 0x3FFF}, padded{3ULL << 62, 0xABCD'1234'5678'3FFF},
      twice{3ULL << 62, 0x4000};
  EXPECT_TRUE(check_bits({padded.data(), "longdouble", {1}}, {clean.data(), "longdouble", {1}}));
  EXPECT_FALSE(check_bits({twice.data(), "longdouble", {1}}, {clean.data(), "longdouble", {1}}));
}

TEST(Matchers, CompareBitsTypesAndShapes) {
  const auto nan = std::bit_cast<float>(0x7FC00000U);
  EXPECT_THAT(nan, BitEq(nan));
  EXPECT_THAT(nan, Not(BitEq(std::bit_cast<float>(0xFFC00000U))));
  EXPECT_THAT(0.0F, Not(BitEq(-0.0F)));
  EXPECT_THAT(1.0F, Not(BitEq(1.0)));
  EXPECT_THAT(Float16{0x3C00}, Not(BitEq(BFloat16{0x3C00})));
  EXPECT_THAT(std::vector<int>({1, -2}), BitEq({1, -2}));
  EXPECT_THAT(std::vector<int>({1, 2}), Not(BitEq({1U, 2U})));

  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  EXPECT_THAT(values, BitEq(vector_view(values.data(), 6)));
  EXPECT_THAT(std::span(values).first(5), Not(BitEq(values)));
  EXPECT_THAT(vector_view(&values[5], 3, -2), BitEq({6.0F, 4.0F, 2.0F}));
  EXPECT_THAT(row_major(values.data(), 2, 3), BitEq({values.data(), {2, 3}}));
  EXPECT_THAT(row_major(values.data(), 2, 3), Not(BitEq(row_major(values.data(), 3, 2))));
}

TEST(Matchers, SeeEveryElementInEveryLayout) {
  for (const DType dtype : kTypes) {
    for (const Storage storage :
         {Storage::misaligned_rows, Storage::columns, Storage::strided, Storage::reversed}) {
      HostMatrix actual(dtype, 3, 4, storage);
      HostMatrix expected(dtype, 3, 4, Storage::packed_rows);
      actual.fill(Values::full_precision, 1);
      expected.fill(Values::full_precision, 1);
      EXPECT_THAT(actual.view(), BitEq(expected.view()));
      for (int index = 0; index < 12; ++index) {
        HostMatrix changed = actual;
        changed.set_bits(index / 4, index % 4, actual.bits(index / 4, index % 4) + index + 1);
        EXPECT_THAT(changed.view(), Not(BitEq(expected.view())));
        EXPECT_THAT(changed.view(), Not(WithinUlps(expected.view(), index)));
        EXPECT_THAT(changed.view(), WithinUlps(expected.view(), index + 1));
      }
    }
  }
}

TEST(Matchers, CountUlpsAtTheEdgesInAnyFloatEnvironment) {
  in_each_float_environment([] {
    EXPECT_THAT(0.0, WithinUlps(-0.0, 0));
    EXPECT_THAT(0x1p-1074, WithinUlps(-0x1p-1074, 2));
    EXPECT_THAT(0x1p-1074, Not(WithinUlps(-0x1p-1074, 1)));
    EXPECT_THAT(0x1p-149F, Not(WithinUlps(0x9p-149F, 1)));
    EXPECT_THAT(Float16{0x7C00}, Not(WithinUlps(Float16{0x7BFF}, 100)));
    EXPECT_THAT(NAN, Not(WithinUlps(1.0F, UINT64_MAX)));
    EXPECT_THAT(NAN, WithinUlps(-NAN, 0));
  });
}

TEST(Matchers, KeepTheirOwnCopyAndExplainAsDiffDoes) {
  std::vector<float> values{1, 2, 3};
  const TemporaryFolder folder;
  dump(folder / "expected", "y", values);
  const ::testing::Matcher<std::vector<float>> matcher = BitEq(values);
  values[1] = std::nextafter(2.0F, 3.0F);
  dump(folder / "actual", "y", values);

  ::testing::StringMatchResultListener explanation;
  EXPECT_FALSE(matcher.MatchAndExplain(values, &explanation));
  EXPECT_EQ(::testing::DescribeMatcher<std::vector<float>>(matcher), "is bit for bit the expected f32 [3]");
  const std::string report =
      run_program("repro-check", {"diff", folder / "actual", folder / "expected"}).output;
  for (const std::string& text : {explanation.str(), report}) {
    EXPECT_THAT(text,
                ::testing::AllOf(HasSubstr("1 of 3 elements"), HasSubstr("0x40000001"), HasSubstr("1 ULP")));
  }
}

TEST(HostTensor, TakesTheTypesThatOnlyProductsHave) {
  const std::array<Float8E4M3, 2> floats{{{0x38}, {0x7E}}};
  EXPECT_THAT(floats, BitEq({floats.data(), "e4m3", {2}}));
  EXPECT_THAT(vector_view(&floats[1], 2, -1), BitEq({floats[1], floats[0]}));
  EXPECT_THAT(Float8E5M2{0x38}, Not(BitEq(floats[0])));
  const std::array<std::int32_t, 2> sums{-1, 70000};
  EXPECT_THAT(vector_view(sums.data(), 2), BitEq(sums));
  const std::int8_t small = -3;
  EXPECT_THAT(row_major(&small, 1, 1), BitEq({&small, {1, 1}}));
}

TEST(HostTensor, RefusesWhatItCannotCopy) {
  const float value = 0;
  EXPECT_THAT([&] { return HostTensor(&value, {2, -1}); }, is_refused("impossible shape"));
  EXPECT_THAT([&] { return HostTensor(&value, {INT64_MAX, 2}); }, is_refused("impossible shape"));
  EXPECT_THAT([&] { return HostTensor(&value, "f33", {1}); }, is_refused("no type \"f33\""));
  EXPECT_THAT([] { return HostTensor(nullptr, "e4m3", {1}); }, is_refused("null"));
  EXPECT_THAT([] { return HostTensor(row_major<float>(nullptr, 2, 2)); }, is_refused("null"));
}

std::vector<std::string> dumped_names(const fs::path& folder) {
  std::vector<fs::path> files(fs::directory_iterator(folder), {});
  std::ranges::sort(files);
  std::vector<std::string> names;
  for (const fs::path& file : files) {
    if (file.extension() == ".safetensors") names.push_back(dumps::open_dump(file, {})->tensors.at(0).name);
  }
  return names;
}

TEST(DumpWriter, DiffFindsTheFirstCallThatDiffers) {
  const TemporaryFolder folder;
  for (const float run : {1.0F, 2.0F}) {
    const fs::path path = folder / (run == 1 ? "a" : "b");
    dump(path, "tokens", {5, 7});
    dump(path, "zeta", run);
    dump(path, "alpha", run);
  }
  const Outcome outcome = run_program("repro-check", {"diff", folder / "a", folder / "b"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_LT(outcome.output.find("zeta"), outcome.output.find("alpha")) << outcome.output;
  EXPECT_EQ(run_program("repro-check", {"diff", folder / "a", folder / "b", "--only", "tokens"}).status, 0);
}

TEST(DumpWriter, NamesStayWholeAndInsideTheFolder) {
  const TemporaryFolder folder;
  const std::vector<std::string> names{"../up", folder / "absolute",   "", "..", "a\nb\"", {"a\0b", 3}, "né",
                                       "né",    std::string(5000, 'n')};
  for (const std::string& name : names) dump(folder / "out", name, 1.0);
  EXPECT_EQ(dumped_names(folder / "out"), names);
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(folder / ""), {}), ElementsAre(folder / "out"));
  EXPECT_THROW(dump(folder / "out", "\xFF", 1.0), std::runtime_error);
  write_text(folder / "file", "");
  EXPECT_THROW(dump(folder / "file", "x", 1.0), std::runtime_error);
}

TEST(DumpWriter, ReplacesAnEarlierRunAndNothingElse) {
  const TemporaryFolder folder;
  for (const char* name : {"old0", "old1", "old2"}) dump(folder / "earlier", name, 1.0);
  fs::copy(folder / "earlier", folder / "out");
  fs::copy(folder / "out/000000-old0.repro.safetensors", folder / "out/000007-mine.safetensors");
  dump(folder / "out", "new0", 1.0);
  dump(folder / "earlier/../out/", "new1", 1.0);
  EXPECT_THAT(dumped_names(folder / "out"), ElementsAre("new0", "new1", "old0"));

  fs::remove_all(folder / "out");
  dump(folder / "out", "again", 1.0);
  EXPECT_TRUE(fs::exists(folder / "out/000000-again.repro.safetensors"));
}

TEST(DumpWriter, ThreadsLoseNothing) {
  const TemporaryFolder folder;
  const auto write = [&] {
    for (int i = 0; i < 20; ++i) dump(folder / "out", "x", i);
  };
  std::jthread other(write);
  write();
  other.join();
  EXPECT_EQ(dumped_names(folder / "out").size(), 40);
}

// By a plain loop in f32, or for f64 in f64, and then rounded to the inputs' type.
std::uint64_t sum_in_order(const std::vector<double>& terms, const std::vector<std::int64_t>& order,
                           DType dtype) {
  double sum = 0;
  for (const std::int64_t index : order) {
    sum =
        dtype == DType::f64 ? sum + terms[index] : static_cast<float>(sum) + static_cast<float>(terms[index]);
  }
  EXPECT_TRUE(std::isfinite(reference::value_of(reference::round_to(sum, dtype), dtype)));
  return reference::round_to(sum, dtype);
}

TEST(Inputs, SumsAndProductsChangeWithTheOrderEvenInTheirOwnType) {
  constexpr int kRows = 100;
  for (const DType dtype : kTypes) {
    for (const int length : {16, 100, 1024}) {
      HostMatrix x(dtype, kRows, length, Storage::rows);
      HostMatrix a = x;
      HostMatrix b(dtype, 1, length, Storage::rows);
      fill_order_sensitive(x.view(), length);
      fill_order_sensitive(a.view(), b.view().transposed(), length);
      std::array<int, 2> changed{};
      for (int row = 0; row < kRows; ++row) {
        std::array terms{reference::row_values(x.view(), row), reference::row_values(a.view(), row)};
        std::ranges::transform(terms[1], reference::row_values(b.view(), 0), terms[1].begin(),
                               std::multiplies());
        for (const int kind : {0, 1}) {
          changed[kind] += sum_in_order(terms[kind], support::random_order(length, row), dtype) !=
                           sum_in_order(terms[kind], support::random_order(length, kRows + row), dtype);
        }
      }
      EXPECT_THAT(changed, ::testing::Each(::testing::Ge(length < 100 ? 50 : 95)))
          << name(dtype) << ' ' << length;
    }
  }
}

TEST(Inputs, NeverChangeAndStayInsideTheirViews) {
  // Released values: users' golden results depend on them.
  constexpr std::array<std::uint64_t, 4> kFingerprints{0x7B584F944607B9BF, 0x27BCC6EDE1371D38,
                                                       0xCFF1971A4947290D, 0xAA205413F8037343};
  in_each_float_environment([&] {
    for (const DType dtype : kTypes) {
      for (const Storage storage : {Storage::rows, Storage::strided, Storage::reversed}) {
        std::vector<HostMatrix> filled(4, HostMatrix(dtype, 19, 19, storage));
        fill_order_sensitive(filled[0].view(), 7);
        fill_order_sensitive(filled[1].view(), filled[2].view(), 7);
        fill_normal(filled[3].view(), 7);
        std::uint64_t combined = 0;
        for (HostMatrix& matrix : filled) {
          combined = 3 * combined + matrix.fingerprint();
          matrix.fill(0.0);
          HostMatrix untouched(dtype, 19, 19, storage);
          untouched.fill(0.0);
          EXPECT_TRUE(same_bits(matrix, untouched));
        }
        EXPECT_EQ(combined, kFingerprints[static_cast<int>(dtype)]) << name(dtype);
      }
    }
  });
}

TEST(Inputs, RefuseViewsThatDoNotFit) {
  std::array<float, 8> x{};
  std::array<double, 8> y{};
  const VectorView first = vector_view(x.data(), 4);
  EXPECT_THAT([&] { fill_normal(vector_view(x.data(), 4, 0), 0); }, is_refused("overlap"));
  EXPECT_THAT([&] { fill_order_sensitive(first, first, 0); }, is_refused("overlaps"));
  EXPECT_THAT([&] { fill_order_sensitive(first, vector_view(&x[4], 3), 0); }, is_refused("1x4 but b is 3x1"));
  EXPECT_THAT([&] { fill_order_sensitive(first, vector_view(y.data(), 4), 0); },
              is_refused("f32 but b is f64"));
}

TEST(PublicReference, AndInputsRefuseTheTypesThatOnlyProductsHave) {
  for (const DType dtype : {DType::e4m3, DType::e5m2, DType::i8, DType::i32}) {
    HostMatrix narrow(dtype, 2, 2, Storage::rows);
    HostMatrix wide(DType::f32, 2, 2, Storage::rows);
    HostMatrix out = wide;
    float total = 0;
    const auto refused =
        fails_with(Status::unsupported, std::string(name(dtype)) + ", but must be f16, bf16");
    EXPECT_THAT([&] { reference::sum(first_row(narrow.view()), &total); }, refused);
    EXPECT_THAT([&] { reference::gemm(wide.view(), narrow.view(), out.view()); }, refused);
    EXPECT_THAT([&] { reference::gemm(wide.view(), wide.view(), narrow.view()); }, refused);
    EXPECT_THAT([&] { fill_normal(narrow.view(), 1); }, refused);
    EXPECT_THAT([&] { fill_order_sensitive(narrow.view(), 1); }, refused);
  }
}

TEST(PublicReference, GivesKnownResultsInAnyFloatEnvironment) {
  std::vector<float> x(4096, 1);
  x.front() = x.back() = 32768;
  const std::vector<double> w(x.begin(), x.end());
  x.back() = -32768;
  const std::array tiny{0x3p-1074, -0x4p-1074};
  in_each_float_environment([&] {
    std::array<double, 4> out{};
    reference::dot(vector_view(x.data(), 4096), vector_view(w.data(), 4096), out.data());
    reference::sum(vector_view(tiny.data(), 2), &out[1]);
    reference::asum(vector_view(tiny.data(), 2), &out[2]);
    reference::nrm2(vector_view(tiny.data(), 2), &out[3]);
    EXPECT_THAT(out, BitEq({4094.0, -0x1p-1074, 0x7p-1074, 0x5p-1074}));
  });
}

TEST(PublicReference, AgreesWithExactMode) {
  const Context cpu = Context::cpu({.threads = 1});
  for (const DType dtype : kTypes) {
    HostMatrix a(dtype, 3, 70, Storage::reversed);
    HostMatrix b(dtype, 70, 2, Storage::strided);
    fill_order_sensitive(a.view(), b.view(), 1);
    HostMatrix actual(dtype, 3, 2, Storage::columns);
    HostMatrix expected = actual;
    reference::gemm(a.view(), b.view(), actual.view());
    for (int col = 0; col < 2; ++col) {
      const auto column = [col](MatrixView view) {
        view.data = static_cast<char*>(view.data) + col * view.col_stride * size_of(view.dtype);
        return first_row(view.transposed());
      };
      gemv(cpu, a.view(), column(b.view()), column(expected.view()), {.mode = Mode::exact});
    }
    EXPECT_TRUE(same_bits(actual, expected)) << name(dtype);
    EXPECT_THAT([&] { reference::gemm(a.view(), a.view(), actual.view()); }, is_refused("b is 3x70"));
    EXPECT_THAT([&] { reference::gemm(a.view(), b.view(), b.view()); }, is_refused("overlaps"));
    double out = 0;
    EXPECT_THAT([&] { reference::dot(first_row(a.view()), first_row(b.view()), &out); },
                is_refused("y has 2"));
  }
}

}  // namespace
}  // namespace repro::tests
