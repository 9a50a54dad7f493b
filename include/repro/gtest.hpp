/// @file
/// Matchers for GoogleTest 1.11 or later. Link repro::testing and GTest::gmock.
///
///     EXPECT_THAT(actual, repro::BitEq(expected));
///     EXPECT_THAT(actual, repro::WithinUlps(expected, 2));
///     EXPECT_THAT(repro::check_batch_sizes(subject), repro::Passes());
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <optional>
#include <ostream>
#include <utility>

#include "repro/testing.hpp"

// NOLINTBEGIN(readability-identifier-naming): these names are GoogleTest's, or follow its style.
namespace repro {

/// Views print as their type and shape. The report has the values that matter.
template <class Void>
void PrintTo(const BasicVectorView<Void>& view, std::ostream* out) {
  *out << name(view.dtype) << " [" << view.size << ']';
}

/// The same for a matrix.
template <class Void>
void PrintTo(const BasicMatrixView<Void>& view, std::ostream* out) {
  *out << name(view.dtype) << " [" << view.rows << ", " << view.cols << ']';
}

namespace detail {

class TensorMatcher {
 public:
  using is_gtest_matcher = void;

  TensorMatcher(HostTensor expected, std::optional<std::uint64_t> ulps)
      : expected_(std::move(expected)), ulps_(ulps) {}

  bool MatchAndExplain(const HostTensor& actual, std::ostream* out) const {
    const CheckResult result = ulps_ ? check_ulps(actual, expected_, *ulps_) : check_bits(actual, expected_);
    if (out != nullptr) *out << '\n' << result;
    return result.passed;
  }

  void DescribeTo(std::ostream* out) const { describe("is", out); }
  void DescribeNegationTo(std::ostream* out) const { describe("is not", out); }

 private:
  void describe(const char* verb, std::ostream* out) const {
    *out << verb;
    if (ulps_) {
      *out << " within " << *ulps_ << (*ulps_ == 1 ? " ULP of" : " ULPs of");
    } else {
      *out << " bit for bit";
    }
    *out << " the expected " << expected_;
  }

  HostTensor expected_;
  std::optional<std::uint64_t> ulps_;
};

struct PassesMatcher {
  using is_gtest_matcher = void;

  static bool MatchAndExplain(const CheckResult& result, std::ostream* /*out*/) { return result.passed; }
  static void DescribeTo(std::ostream* out) { *out << "passes"; }
  static void DescribeNegationTo(std::ostream* out) { *out << "fails"; }
};

}  // namespace detail

/// Matches as `check_bits` does. Both sides may be anything that makes a HostTensor. `expected` is copied.
inline auto BitEq(HostTensor expected) { return detail::TensorMatcher(std::move(expected), std::nullopt); }

/// Matches as `check_ulps` does.
inline auto WithinUlps(HostTensor expected, std::uint64_t ulps) {
  return detail::TensorMatcher(std::move(expected), ulps);
}

/// Matches a CheckResult that passed. A failure shows its report.
inline auto Passes() { return detail::PassesMatcher(); }

}  // namespace repro
// NOLINTEND(readability-identifier-naming)
