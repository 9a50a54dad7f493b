// Exact results that are known beforehand, against each device and against the reference.
#include <cstring>
#include <fstream>
#include <sstream>

#include "reference/formats.hpp"
#include "src/dumps/named_tensors.hpp"
#include "tests/support/hard_sums.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

// A tensor's exact values. A vector is one row.
struct Table {
  Table(dumps::NamedTensors& file, const std::string& name) : bytes(file.read(name)) {
    const compare::TensorInfo& info = file.info(name);
    view = row_major(bytes.data(), *library_dtype(info.type), info.shape.size() > 1 ? info.shape[0] : 1,
                     info.shape.back());
  }

  void copy_to(HostMatrix& target, std::int64_t first_row = 0) const {
    for (std::int64_t row = 0; row < target.view().rows; ++row) {
      for (std::int64_t col = 0; col < view.cols; ++col) {
        std::uint64_t bits = 0;
        const int size = size_of(view.dtype);
        std::memcpy(&bits, &bytes[((first_row + row) * view.cols + col) * size], size);
        target.set_bits(row, col, bits);
      }
    }
  }

  std::vector<std::byte> bytes;
  ConstMatrixView view;
};

class KnownResults : public OnEachDevice<ReductionTest> {
 protected:
  // Calls `check` with each file whose name starts with `prefix`.
  static void for_each_case(const std::string& prefix, int least_count,
                            const std::function<void(dumps::NamedTensors&)>& check) {
    if (!test_data("")) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(*test_data("cases/exact"))) {
      if (!entry.path().filename().string().starts_with(prefix)) continue;
      SCOPED_TRACE(entry.path().filename().string());
      dumps::NamedTensors file(entry.path());
      check(file);
      ++count;
    }
    EXPECT_GE(count, least_count);
  }

  // Any NaN in `values` stands for the contract's.
  void expect_exact(const ReductionSample& sample, const std::vector<double>& values) const {
    HostMatrix want = sample.out;
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      want.set_bits(0, i, reference::round_to(values[i], sample.spec.output));
    }
    EXPECT_TRUE(same_bits(run(sample, Mode::exact), want)) << describe(sample.spec);
    EXPECT_TRUE(same_bits(expected_result(sample, Mode::exact), want)) << "the reference";
  }

  // The values as they are, and then far apart among zeros, where different threads meet them.
  void expect_exact_at_any_spacing(const ReductionSample& sample, double value) const {
    expect_exact(sample, {value});
    if (sample.spec.length == 0) return;
    ReductionSpec spec = sample.spec;
    const std::int64_t spacing = 1 + 10'000 / spec.length;
    spec.length *= spacing;
    spec.values = Values::least;
    ReductionSample spaced(spec);
    spaced.x.fill(0);
    for (std::int64_t i = 0; i < sample.spec.length; ++i) {
      spaced.x.set_bits(0, i * spacing, sample.x.bits(0, i));
      if (spec.operation == Reduction::dot) spaced.y.set_bits(0, i * spacing, sample.y.bits(0, i));
    }
    EXPECT_EQ(run(spaced, Mode::exact).bits(0, 0), reference::round_to(value, spec.output)) << "spaced";
  }

  void check_vector_case(dumps::NamedTensors& file, Reduction operation) const {
    const Table x(file, "x");
    const Table want(file, "want");
    ReductionSample sample({operation, x.view.cols, 1, x.view.dtype, want.view.dtype});
    x.copy_to(sample.x);
    if (operation == Reduction::dot) Table(file, "y").copy_to(sample.y);
    expect_exact_at_any_spacing(sample, reference::element(want.view, 0, 0));
    EXPECT_TRUE(same_bits(run(sample, Mode::ordered), expected_result(sample, Mode::ordered))) << "ordered";
  }
};
REPRO_RUN_ON_EACH_DEVICE(KnownResults);

TEST_P(KnownResults, OfSumsAndDotsMadeToBeHard) {
  for (const DType dtype : kAllTypes) {
    for (const HardSum& hard : hard_sums(dtype)) {
      SCOPED_TRACE(hard.name);
      const bool is_sum = std::ranges::all_of(hard.y, [](double factor) { return factor == 1; });
      for (const Reduction operation : {Reduction::sum, Reduction::dot, Reduction::gemv}) {
        if (operation == Reduction::sum && !is_sum) continue;
        ReductionSample sample({operation, std::ssize(hard.x), 1, dtype, dtype});
        for (std::int64_t i = 0; i < sample.spec.length; ++i) {
          sample.x.set(0, i, hard.x[i]);
          if (reads_y(operation)) sample.y.set(0, i, hard.y[i]);
        }
        operation == Reduction::gemv ? expect_exact(sample, {hard.want})
                                     : expect_exact_at_any_spacing(sample, hard.want);
      }
    }
  }
}

TEST_P(KnownResults, OfHardSums) {
  for_each_case("sum-", 247, [&](dumps::NamedTensors& file) { check_vector_case(file, Reduction::sum); });
}

TEST_P(KnownResults, OfHardDots) {
  for_each_case("dot-", 313, [&](dumps::NamedTensors& file) { check_vector_case(file, Reduction::dot); });
}

TEST_P(KnownResults, OfHardProductsRowByRow) {
  for_each_case("gemm-", 128, [&](dumps::NamedTensors& file) {
    const Table a(file, "a");
    const Table b(file, "b");
    const Table want(file, "want");
    for (const Storage storage : {Storage::packed_rows, Storage::columns}) {
      ReductionSample sample({Reduction::gemv, b.view.cols, b.view.rows, b.view.dtype, want.view.dtype,
                              Values::least, false, storage});
      b.copy_to(sample.x);
      for (std::int64_t row = 0; row < a.view.rows; ++row) {
        a.copy_to(sample.y, row);
        expect_exact(sample, reference::row_values(want.view, row));
      }
    }
  });
}

TEST_P(KnownResults, OfPublishedSums) {
  if (!test_data("")) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  std::ifstream file(*test_data("data/public/sums.tsv"));
  std::string line;
  std::getline(file, line);
  int count = 0;
  for (; std::getline(file, line); ++count) {
    std::istringstream fields(line);
    std::array<std::string, 3> leading;
    for (std::string& field : leading) std::getline(fields, field, '\t');
    const auto& [name, want, published] = leading;
    SCOPED_TRACE(name);
    std::vector<double> terms;
    for (std::string term; fields >> term;) terms.push_back(std::strtod(term.c_str(), nullptr));
    ReductionSample sample({Reduction::sum, std::ssize(terms), 1, DType::f64, DType::f64});
    for (std::int64_t i = 0; i < std::ssize(terms); ++i) sample.x.set(0, i, terms[i]);
    expect_exact_at_any_spacing(sample, std::strtod(want.c_str(), nullptr));
  }
  EXPECT_EQ(count, 68);
}

}  // namespace
}  // namespace repro::tests
