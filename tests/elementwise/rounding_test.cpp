// Correct rounding into each type, against MPFR, on the arguments where it is hardest.
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "reference/elementwise/model.hpp"
#include "reference/formats.hpp"
#include "tests/elementwise/elementwise_testing.hpp"

namespace repro::tests {
namespace {

using Arguments = std::vector<float>;

class RoundingTest : public ElementwiseTest {
 protected:
  void expect_rounded(Unary function, const Arguments& x) const {
    std::vector<double> truths;
    for (const float value : x) truths.push_back(reference::true_value(function, value));
    expect_truths(name(function), x, x, truths,
                  [&](const TensorView& left, const TensorView&, const TensorView& out) {
                    unary(context(), function, left, out);
                  });
  }

  // With `as_number`, all of y is one value.
  void expect_rounded(Binary function, const Arguments& x, const Arguments& y, bool as_number = false) const {
    std::vector<double> truths(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) truths[i] = reference::true_value(function, x[i], y[i]);
    expect_truths(name(function), x, y, truths,
                  [&](const TensorView& left, const TensorView& right, const TensorView& out) {
                    binary(context(), function, left, as_number ? TensorOrNumber(y[0]) : right, out);
                  });
  }

  void expect_on_all_of(DType dtype) const {
    Arguments all;
    for (std::uint64_t bits = 0; bits < 1 << 16; ++bits)
      all.push_back(static_cast<float>(reference::value_of(bits, dtype)));
    // A GPU has other kernels for an input of the output's type.
    std::vector<std::uint16_t> patterns(all.size());
    std::iota(patterns.begin(), patterns.end(), std::uint16_t{0});
    const Buffer halves(device(), std::as_bytes(std::span(patterns)));
    const TensorView narrow = tensor_view(halves.data(), dtype, {std::ssize(all)});
    for (int number = 0; number <= static_cast<int>(Unary::erf); ++number) {
      const auto function = static_cast<Unary>(number);
      std::vector<double> truths;
      for (const float value : all) truths.push_back(reference::true_value(function, value));
      for (const bool widened : {true, false}) {
        SCOPED_TRACE(widened ? "given in f32" : "given in 16 bits");
        expect_truths(name(function), all, all, truths,
                      [&](const TensorView& left, const TensorView&, const TensorView& out) {
                        unary(context(), function, widened ? left : narrow, out);
                      });
      }
    }
    std::vector<double> cubes;
    for (const double value : all) cubes.push_back(value * value * value);
    expect_truths("cube", all, all, cubes, [&](const TensorView&, const TensorView&, const TensorView& out) {
      binary(context(), Binary::pow, narrow, 3.0, out);
    });
  }

 private:
  void expect_truths(
      std::string_view what, const Arguments& x, const Arguments& y, const std::vector<double>& truths,
      const std::function<void(const TensorView&, const TensorView&, const TensorView&)>& call) const {
    const std::int64_t count = std::ssize(x);
    const Buffer left(device(), std::as_bytes(std::span(x)));
    const Buffer right(device(), std::as_bytes(std::span(y)));
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
      std::vector<std::byte> expected(count * size_of(dtype));
      std::vector<std::byte> actual = expected;
      const MatrixView wanted = row_major(expected.data(), dtype, 1, count);
      for (std::int64_t i = 0; i < count; ++i)
        reference::set_element(wanted, 0, i, reference::round_to(truths[i], dtype));
      on_each_target([&] {
        const Buffer out(device(), std::vector<std::byte>(expected.size()));
        call(tensor_view(left.data(), DType::f32, {count}), tensor_view(right.data(), DType::f32, {count}),
             tensor_view(out.data(), dtype, {count}));
        out.read(actual);
        if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return;
        const std::int64_t i =
            (std::ranges::mismatch(actual, expected).in1 - actual.begin()) / size_of(dtype);
        ADD_FAILURE() << what << " into " << name(dtype) << " of " << std::hexfloat << x[i] << " and " << y[i]
                      << " is " << truths[i] << ", but gave "
                      << reference::element(row_major(actual.data(), dtype, 1, count), 0, i);
      });
    }
  }
};

using Rounding = OnEachDevice<RoundingTest>;
REPRO_RUN_ON_EACH_DEVICE(Rounding);

float random_float(std::mt19937& engine, int least_exponent, int greatest_exponent) {
  const auto field = 127 + least_exponent + engine() % (greatest_exponent - least_exponent + 1);
  return std::bit_cast<float>(static_cast<std::uint32_t>((engine() & 0x807FFFFF) | field << 23));
}

// Half way between two numbers of bf16, or with 13 of f16.
float with_midpoint(float value, int dropped_bits = 16) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) >> dropped_bits << 1 | 1)
                              << (dropped_bits - 1));
}

TEST_P(Rounding, OfEveryBf16) { expect_on_all_of(DType::bf16); }
TEST_P(Rounding, OfEveryF16) { expect_on_all_of(DType::f16); }

// Where a function is close to x, its cubic term alone decides how a midpoint rounds.
TEST_P(Rounding, OfSamplesAndMidpointsOfF32) {
  std::mt19937 engine(1);
  Arguments x;
  for (int i = 0; i < 2000; ++i) {
    x.insert(x.end(),
             {random_float(engine, -127, 128), random_float(engine, -26, 7), random_float(engine, -2, 3),
              random_float(engine, 15, 28), with_midpoint(random_float(engine, -127, 0)),
              with_midpoint(random_float(engine, -14, 0), 13)});
  }
  for (int function = 0; function <= static_cast<int>(Unary::erf); ++function)
    expect_rounded(static_cast<Unary>(function), x);
}

// Their true values lie so near a midpoint of f32 that an estimate in f64 cannot tell the side.
TEST_P(Rounding, OfHardCases) {
  expect_rounded(Unary::rsqrt, {0x1.7431c6p+1F, 0x1.13e07p+1F, 0x1.fffffcp+1F});
  expect_rounded(Unary::exp, {-0x1.d2259ap+3F, -0x1.e1dbe2p-8F, -0x1.c1c4b8p-10F, 0x1.fdff02p-17F});
  expect_rounded(Unary::exp2, {-0x1.e7526ep-6F, 0x1.853a6ep-9F, -0x1.d8568p-10F, -0x1.a7a04cp-14F});
  expect_rounded(Unary::expm1, {-0x1.eb97f8p-19F, 0x1.94c582p-22F, 0x1.4a9cf4p-11F, 0x1.84a5bap-4F});
  expect_rounded(Unary::log, {0x1.bacb4ap+25F, 0x1.b97c7p-14F, 0x1.f0ddep-8F, 0x1.827a74p-7F});
  expect_rounded(Unary::log2, {0x1.40f572p-2F, 0x1.40f572p+1F, 0x1.aa932cp-32F});
  expect_rounded(Unary::log1p, {-0x1.dfff6ap-17F, -0x1.1fffcap-17F, -0x1.7ffffap-21F, 0x1.bdb59cp-18F});
  expect_rounded(Unary::tanh, {0x1.86fbc4p-10F, 0x1.dc0accp-2F, 0x1.a83722p-6F, 0x1.5969ap+2F});
  expect_rounded(Unary::sin, {0x1.33333p+13F, 0x1.e35bc6p+7F, 0x1.9eab2ep-4F, 0x1.e7061ep-2F});
  expect_rounded(Unary::cos, {0x1p-12F, 0x1.20ffccp-7F, 0x1.8f219cp+5F, 0x1.a8872ap-11F});
  expect_rounded(Unary::erf, {0x1.81d5acp-13F, 0x1.800afap-12F, 0x1.5d48ccp-18F, 0x1.1d3a5ap-20F});
  // Angles very near a multiple of pi / 2, and some exact ties.
  expect_rounded(Unary::cos, {0x1.f37c8ap+95F, 0x1.f9cbe2p+7F, 0x1.921fb6p+0F});
  expect_rounded(Unary::sin, {0x1.f37c8ap+96F, 0x1.f9cbe2p+8F, 0x1.921fb6p+1F});
  expect_rounded(Unary::exp2, {-150, -134, -25});
}

TEST_P(Rounding, OfSpecialPairs) {
  Arguments values;
  for (const float value : {0.0F, 0x1p-149F, 0.5F, 0x1.fffffep-1F, 1.0F, 0x1.000002p0F, 1.5F, 2.0F, 3.0F,
                            150.0F, 8388609.0F, 16777218.0F, 0x1p30F, 0x1.fffffep127F, INFINITY, NAN}) {
    values.insert(values.end(), {value, -value});
  }
  for (int function = 0; function <= static_cast<int>(Binary::pow); ++function) {
    for (const float y : values) {
      for (const bool as_number : {false, true})
        expect_rounded(static_cast<Binary>(function), values, Arguments(values.size(), y), as_number);
    }
  }
}

// Each result rounds in f32 to a midpoint of the 16-bit type, so rounding twice gets half of them wrong.
TEST_P(Rounding, OfArithmeticHappensOnce) {
  std::mt19937 engine(2);
  Arguments midpoints, tiny, y, quotients, products, squares, inverses;
  for (int i = 0; i < 2000; ++i) {
    midpoints.push_back(with_midpoint(random_float(engine, -10, 10), i % 2 == 0 ? 16 : 13));
    tiny.push_back(random_float(engine, -127, -40));
    y.push_back(random_float(engine, -3, 3));
    quotients.push_back(midpoints[i] / y[i]);
    products.push_back(midpoints[i] * y[i]);
    squares.push_back(std::nextafter(midpoints[i] * midpoints[i], y[i] * 1e30F));
    inverses.push_back(1 / midpoints[i]);
  }
  expect_rounded(Binary::add, midpoints, tiny);
  expect_rounded(Binary::subtract, tiny, midpoints);
  expect_rounded(Binary::multiply, quotients, y);
  expect_rounded(Binary::divide, products, y);
  expect_rounded(Unary::sqrt, squares);
  expect_rounded(Unary::reciprocal, inverses);
}

// (a^(2^k) * 2^(e 2^k))^(n / 2^k) is a^n * 2^(e n), which is often a midpoint, at times a subnormal one.
TEST_P(Rounding, OfExactPowers) {
  Arguments x, y;
  const auto add = [&](double base, double exponent) {
    if (static_cast<float>(base) != base) return;
    x.push_back(static_cast<float>(base));
    y.push_back(static_cast<float>(exponent));
  };
  for (int root = 1; root <= 8; root *= 2) {
    for (int a = 1; a < 5800; a += a < 330 ? 2 : 38) {
      for (int n = 1; n <= 16 && std::pow(a, n) < 0x1p26; ++n) {
        for (const int e : {0, -1, -150 / n, -134 / n, -25 / n, 100 / n}) {
          add(std::ldexp(std::pow(a, root), e * root), 1.0 * n / root);
          if (root == 1) add(std::ldexp(-a, e), n);
        }
      }
    }
  }
  for (int e = -149; e < 128; ++e) {
    for (const double result : {-150, -134, -25}) add(std::ldexp(1, e), e == 0 ? 0 : result / e);
  }
  expect_rounded(Binary::pow, x, y);
  for (const float exponent : {2.0F, 3.0F})
    expect_rounded(Binary::pow, x, Arguments(x.size(), exponent), true);
}

TEST_P(Rounding, OfRandomPowers) {
  std::mt19937 engine(3);
  Arguments x, y;
  for (int i = 0; i < 20000; ++i) {
    const float near_one = 1 + random_float(engine, -23, -2);
    x.push_back(i % 2 == 0 ? near_one : std::abs(random_float(engine, -127, 127)));
    y.push_back(random_float(engine, i % 3 == 0 ? -25 : 4, 7) / std::log2(x.back()));
  }
  // Roots of numbers just above 1 come very near midpoints.
  for (int i = 1; i < 300; ++i) {
    x.insert(x.end(), 3, 1 + static_cast<float>(i) * 0x1p-23F);
    y.insert(y.end(), {0.5F, 1.5F, -0.25F});
  }
  expect_rounded(Binary::pow, x, y);
}

}  // namespace
}  // namespace repro::tests
