// The checks must pass on repro's kernels, and each must fail on the fault that it looks for.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "repro/gtest.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::tests {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;

auto fails_saying(const std::string& text) {
  return AllOf(Not(Passes()), Field(&CheckResult::report, HasSubstr(text)));
}

std::vector<CheckResult> all_checks(const FunctionUnderTest& subject) {
  return {check_repeats(subject, 5), check_batch_sizes(subject, {1, 2, 17}), check_row_positions(subject, 7),
          check_alignments(subject)};
}

template <class Void>
BasicMatrixView<Void> some_rows(BasicMatrixView<Void> view, std::int64_t first, std::int64_t count) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  view.data = static_cast<Byte*>(view.data) + first * view.row_stride * size_of(view.dtype);
  view.rows = count;
  return view;
}

std::uintptr_t address(const ConstMatrixView& view) { return reinterpret_cast<std::uintptr_t>(view.data); }

// The faulty kernels are made of repro's own, so that they run on either device.
class GemmChecks : public DeviceTest {
 protected:
  GemmChecks() { fill_order_sensitive(x_.view(), w_.view(), /*seed=*/3); }

  FunctionUnderTest subject(std::function<void(const Operands&)> function) {
    return {.function = std::move(function),
            .batch = {x_.view()},
            .shared = {w_.view()},
            .output_cols = 4,
            .memory = device() == Device::cuda ? Memory::cuda : Memory::host};
  }

  void multiply(const Operands& call, std::int64_t first, std::int64_t count,
                const GemmOptions& options = {}) {
    gemm(context(), some_rows(call.batch[0], first, count), call.shared[0],
         some_rows(call.output, first, count), options);
  }

  FunctionUnderTest splitting_when(const std::function<bool(const Operands&)>& condition) {
    return subject([this, condition](const Operands& call) {
      multiply(call, 0, call.output.rows, {.split_k = condition(call) ? 2 : 1});
    });
  }

 private:
  HostMatrix x_{DType::bf16, 5, 256, Storage::strided};
  HostMatrix w_{DType::bf16, 256, 4, Storage::columns};
};
using Checks = OnEachDevice<GemmChecks>;
REPRO_RUN_ON_EACH_DEVICE(Checks);

TEST_P(Checks, PassOnOurGemm) {
  EXPECT_THAT(all_checks(splitting_when([](const Operands&) { return false; })), ::testing::Each(Passes()));
}

TEST_P(Checks, TakeEightBitInputsButOnlyFloatOutputs) {
  for (const DType dtype : {DType::i8, DType::e4m3, DType::e5m2}) {
    if (dtype != DType::i8 && device() == Device::cuda) continue;  // Not every GPU has them.
    HostMatrix x(dtype, 5, 256, Storage::rows);
    HostMatrix w(dtype, 256, 4, Storage::columns);
    x.fill(Values::normal, 1);
    w.fill(1);  // A rotation alone would then change no sum of integers.
    FunctionUnderTest product = splitting_when([](const Operands&) { return false; });
    product.batch = {x.view()};
    product.shared = {w.view()};
    EXPECT_THAT(all_checks(product), ::testing::Each(Passes())) << name(dtype);
    product.output_type = DType::i32;
    EXPECT_THAT([&] { all_checks(product); },
                fails_with(Status::unsupported, "the output is i32, but must be"));
  }
}

TEST_P(Checks, PassOnOurSumsOfEveryType) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    for (const Mode mode : {Mode::ordered, Mode::exact}) {
      HostMatrix x(dtype, 3, 43, Storage::rows);
      fill_order_sensitive(x.view(), /*seed=*/1);
      FunctionUnderTest sums = subject([&](const Operands& call) {
        sum(context(), call.batch[0], 1, support::first_row(call.output.transposed()), {.mode = mode});
      });
      sums = {sums.function, {x.view()}, {}, dtype, 1, sums.memory};
      EXPECT_THAT(all_checks(sums), ::testing::Each(Passes())) << name(dtype) << ' ' << name(mode);
    }
  }
}

TEST_P(Checks, RepeatsFindAnOrderThatChangesNowAndThen) {
  for (const int odd_call : {1, 2, 3, 12, 13}) {
    int calls = 0;
    EXPECT_THAT(check_repeats(splitting_when([&](const Operands&) { return ++calls == odd_call; }), 5),
                fails_saying("elements differ"));
  }
}

TEST_P(Checks, BatchSizesAloneFindASplitChosenByTheBatch) {
  EXPECT_THAT(all_checks(splitting_when([](const Operands& call) { return call.output.rows > 16; })),
              ElementsAre(Passes(), fails_saying("in batches of 17 rows"), Passes(), Passes()));
}

TEST_P(Checks, RowPositionsFindALastRowOfItsOwnKind) {
  const auto faulty = subject([&](const Operands& call) {
    multiply(call, 0, call.output.rows);
    if (call.output.rows == 7) multiply(call, 6, 1, {.split_k = 2});
  });
  EXPECT_THAT(all_checks(faulty), ElementsAre(Passes(), Passes(), fails_saying("moved down by 1"), Passes()));
}

TEST_P(Checks, AlignmentsAloneFindAPathChosenByAnyPointer) {
  const std::vector<std::pair<std::string, std::function<bool(const Operands&)>>> faults{
      {"batch[0] moved 2 bytes", [](const Operands& call) { return address(call.batch[0]) % 256 != 0; }},
      {"shared[0] moved 6 bytes", [](const Operands& call) { return address(call.shared[0]) % 16 == 6; }},
      {"output moved 4 bytes", [](const Operands& call) { return address(call.output) % 16 != 0; }}};
  for (const auto& [text, condition] : faults) {
    EXPECT_THAT(all_checks(splitting_when(condition)),
                ElementsAre(Passes(), Passes(), Passes(), fails_saying(text)));
  }
  EXPECT_THAT(check_alignments(splitting_when(faults[2].second), 16), Passes());
  EXPECT_THAT(check_alignments(splitting_when(faults[0].second), 16), fails_saying("moved 16 bytes"));
}

TEST_P(Checks, AllFindOutputsThatAreUnwrittenReadOrOverrun) {
  const auto expect_all_fail = [&](const std::string& text, std::function<void(const Operands&)> function) {
    EXPECT_THAT(all_checks(subject(std::move(function))), ::testing::Each(fails_saying(text)));
  };
  expect_all_fail("The first is [0, 0]", [](const Operands&) {});
  expect_all_fail("left 4 of", [&](const Operands& call) { multiply(call, 0, call.output.rows - 1); });
  expect_all_fail("reads its output",
                  [&](const Operands& call) { multiply(call, 0, call.output.rows, {.beta = 1}); });
  expect_all_fail("wrote outside", [&](const Operands& call) { multiply(call, 0, call.output.rows + 1); });
  expect_all_fail("wrote outside", [&](const Operands& call) { multiply(call, -1, call.output.rows + 1); });
}

// Plain host code, as users write it.
class RowSums : public ::testing::Test {
 protected:
  using Kernel = std::function<void(const float* x, std::int64_t rows, float* y)>;
  static constexpr int kRows = 5;
  static constexpr int kCols = 430;

  RowSums() { fill_order_sensitive(row_major(x_.data(), kRows, kCols), /*seed=*/5); }

  FunctionUnderTest subject(const Kernel& kernel) {
    const auto function = [kernel](const Operands& call) {
      kernel(static_cast<const float*>(call.batch[0].data), call.output.rows,
             static_cast<float*>(call.output.data));
    };
    return {.function = function, .batch = {row_major(x_.data(), kRows, kCols)}};
  }

  static void add_rows(const float* x, std::int64_t rows, float* y) {
    for (std::int64_t row = 0; row < rows; ++row)
      y[row] = std::accumulate(x + row * kCols, x + (row + 1) * kCols, 0.0F);
  }

 private:
  std::vector<float> x_ = std::vector<float>(kRows * kCols);
};

TEST_F(RowSums, APlainLoopPasses) { EXPECT_THAT(all_checks(subject(add_rows)), ::testing::Each(Passes())); }

TEST_F(RowSums, PeelingUntilAlignedFails) {
  const auto peeling = [](const float* x, std::int64_t rows, float* y) {
    for (std::int64_t row = 0; row < rows; ++row, x += kCols) {
      const float* aligned = x;
      while (reinterpret_cast<std::uintptr_t>(aligned) % 32 != 0) ++aligned;
      y[row] = std::accumulate(x, aligned, 0.0F) + std::accumulate(aligned, x + kCols, 0.0F);
    }
  };
  EXPECT_THAT(check_repeats(subject(peeling)), Passes());
  EXPECT_THAT(check_alignments(subject(peeling)), fails_saying("batch[0] moved"));
}

TEST_F(RowSums, AScaleTakenFromTheWholeBatchFails) {
  const auto scaled = [](const float* x, std::int64_t rows, float* y) {
    add_rows(x, rows, y);
    const float greatest =
        std::accumulate(y, y + rows, 0.0F, [](float a, float b) { return std::fmax(a, std::abs(b)); });
    std::for_each(y, y + rows, [&](float& value) { value /= greatest + 1; });
  };
  EXPECT_THAT(check_row_positions(subject(scaled), kRows), fails_saying("with NaNs in the"));
}

TEST_F(RowSums, StaleResultsFail) {
  std::vector<float> workspace(64);
  const auto computing_when = [&](const std::function<bool(const float*, std::int64_t)>& condition) {
    return subject([&workspace, condition](const float* x, std::int64_t rows, float* y) {
      if (condition(x, rows)) add_rows(x, rows, workspace.data());
      std::copy_n(workspace.begin(), rows, y);
    });
  };
  int calls = 0;
  EXPECT_THAT(check_repeats(computing_when([&](auto...) { return ++calls == 1; })), fails_saying("stale"));
  calls = 0;
  EXPECT_THAT(check_repeats(computing_when([&](auto...) { return ++calls <= 3; })),
              fails_saying("in repeat 1"));
  const auto is_aligned = [](const float* x, auto) { return reinterpret_cast<std::uintptr_t>(x) % 16 == 0; };
  EXPECT_THAT(check_alignments(computing_when(is_aligned)), fails_saying("moved 4 bytes"));

  const auto one_call_late = [&](const float* x, std::int64_t rows, float* y) {
    std::copy_n(workspace.begin(), rows, y);
    add_rows(x, rows, workspace.data());
  };
  EXPECT_THAT(all_checks(subject(one_call_late)), ::testing::Each(fails_saying("an earlier call's result")));
}

TEST_F(RowSums, OnlyNansFail) {
  const auto past_the_end = [](const float* x, std::int64_t rows, float* y) {
    std::fill_n(y, rows, x[rows * kCols]);
  };
  EXPECT_THAT(all_checks(subject(past_the_end)), ::testing::Each(fails_saying("Every output is a NaN")));
}

TEST_F(RowSums, ChecksThatCouldNotFailAreRefused) {
  FunctionUnderTest sums = subject(add_rows);
  const auto expect_refusal = [](const std::string& text, const std::function<CheckResult()>& check) {
    EXPECT_THAT([&] { static_cast<void>(check()); }, fails_with(Status::invalid_argument, text));
  };
  expect_refusal("repeats is 0", [&] { return check_repeats(sums, 0); });
  expect_refusal("no size to compare", [&] { return check_batch_sizes(sums, {}); });
  expect_refusal("no size to compare", [&] { return check_batch_sizes(sums, {kRows}); });
  expect_refusal("a batch size is 0", [&] { return check_batch_sizes(sums, {0}); });
  expect_refusal("a batch size is 1", [&] { return check_row_positions(sums, 1); });
  expect_refusal("alignment_bytes is 256", [&] { return check_alignments(sums, 256); });
  expect_refusal("no function", [&] { return check_repeats({}); });
  expect_refusal("no input", [&] { return check_repeats({.function = sums.function}); });
  sums.output_cols = 0;
  expect_refusal("output_cols is 0", [&] { return check_repeats(sums); });
  sums.batch.push_back(some_rows(sums.batch[0], 0, 2));
  expect_refusal("inputs of 5 and 2 rows", [&] { return check_repeats(sums); });
  sums.batch[0].rows = 0;
  expect_refusal("nothing to try", [&] { return check_repeats(sums); });
}

}  // namespace
}  // namespace repro::tests
