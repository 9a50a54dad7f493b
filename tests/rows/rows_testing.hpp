// What the tests of operations on rows share.
#pragma once

#include "reference/formats.hpp"
#include "reference/rows_model.hpp"
#include "src/cases/rows.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::tests {

using cases::RowFunction;
using cases::RowsResults;
using cases::RowsSample;
using cases::RowsSpec;
using reference::Row;

inline constexpr int kRowFunctions = static_cast<int>(RowFunction::gelu_tanh) + 1;
inline constexpr std::array kFloatTypes{DType::f16, DType::bf16, DType::f32, DType::f64};

Row row_of(const HostMatrix& matrix, std::int64_t row = 0);
reference::NormTerms norm_terms(const RowsSample& sample);

// By the plain model.
RowsResults expected_results(const RowsSample& sample);

inline ::testing::AssertionResult same_results(const RowsResults& actual, const RowsResults& expected) {
  return same_outputs(actual.all(), expected.all());
}

// Any function, types, layout and values, with at most about this many elements.
RowsSpec random_rows_spec(std::uint64_t seed, std::int64_t elements);

class RowsTest : public DeviceTest {
 protected:
  [[nodiscard]] RowsResults run(const RowsSample& sample) const { return sample.run(context(), device()); }

  void expect_models_bits(const RowsSample& sample) const {
    EXPECT_TRUE(same_results(run(sample), expected_results(sample))) << describe(sample.spec);
  }

  // The outputs for one row of f32.
  [[nodiscard]] Row run(RowFunction function, const Row& x) const;
};

}  // namespace repro::tests
