// The fast way to an exact result: an interval that holds it. If both ends round alike, so does the result.
#pragma once

#include <cfloat>

#include "kernels/arith/directed.hpp"
#include "kernels/arith/formats.hpp"

namespace repro::arith {

REPRO_HOST_DEVICE bool is_finite(double value) { return fabs(value) <= DBL_MAX; }

// Bounds on a sum, one f64 each. That leaves few results in doubt if they have 24 bits or less.
struct Interval {
  double low;
  double high;

  REPRO_HOST_DEVICE friend Interval operator+(const Interval& left, const Interval& right) {
    return {add_down(left.low, right.low), add_up(left.high, right.high)};
  }

  // Gives the bits of the value rounded to nearest even, if both ends agree. An end that is zero stands for
  // +0.
  REPRO_HOST_DEVICE bool round(DType dtype, std::uint64_t& bits) const {
    bits = round_to_bits(low + 0.0, dtype);
    const bool both_finite = is_finite(low) && is_finite(high);
    return bits == round_to_bits(high + 0.0, dtype) && both_finite;
  }
};

// The value is between head + low and head + high. Once any of the three is not finite, nothing is known.
struct Enclosure {
  double head;
  double low;
  double high;

  REPRO_HOST_DEVICE static Enclosure around(const Interval& bounds) {
    return {bounds.low, 0, add_up(bounds.high, -bounds.low)};
  }

  [[nodiscard]] REPRO_HOST_DEVICE Interval interval() const {
    return {add_down(head, low), add_up(head, high)};
  }

  REPRO_HOST_DEVICE void add(double value) {
    const auto [sum, error] = two_sum(head, value);
    head = sum;
    widen(error, error);
  }

  REPRO_HOST_DEVICE void add_product(double x, double y) {
    const double product = x * y;
    add(product);
    // The two are equal unless the product's error underflows.
    widen(fma_down(x, y, -product), fma_up(x, y, -product));
  }

  REPRO_HOST_DEVICE friend Enclosure operator+(Enclosure left, const Enclosure& right) {
    left.widen(right.low, right.high);
    left.add(right.head);
    return left;
  }

  [[nodiscard]] REPRO_HOST_DEVICE Enclosure times(double factor) const {
    Enclosure result{0, fma_down(factor, factor < 0 ? high : low, 0),
                     fma_up(factor, factor < 0 ? low : high, 0)};
    result.add_product(factor, head);
    return result;
  }

  // Of a value S that cannot be negative. For any r > 0 and d = S - r^2,
  //   d / 2r - d^2 / 2r^3 <= sqrt(S) - r <= d / 2r.
  [[nodiscard]] REPRO_HOST_DEVICE Enclosure square_root() const {
    if (head + high == 0) return {};
    const auto [square, rest] = two_sum(head, low);
    const double root = sqrt(square);
    const double remainder = fma(-root, root, square);  // exact, unless it underflows
    const double least = add_down(remainder, rest);
    const double greatest = add_up(add_up(remainder, rest), add_up(high, -low));
    const double reach = fabs(least) + fabs(greatest);
    const bool is_close = square >= 0x1p-900 && reach <= 0x1p-24 * square;
    if (!is_close) return {NAN, 0, 0};
    // It covers the term in d^2, and every rounding and underflow in the last line.
    const double slack = reach == 0 ? 0 : 0x1p-22 * reach + 0x1p-120 * square;
    const double slope = 0.5 / root;
    return {root, (least - slack) * slope, (greatest + slack) * slope};
  }

  REPRO_HOST_DEVICE bool round(DType dtype, std::uint64_t& bits) const {
    // For f64 the addition itself is the one rounding. It gives zero only if that is exact.
    const Interval ends = dtype == DType::f64 ? Interval{head + low, head + high} : interval();
    return ends.round(dtype, bits) && is_finite(head) && is_finite(low) && is_finite(high);
  }

 private:
  REPRO_HOST_DEVICE void widen(double least, double greatest) {
    low = add_down(low, least);
    high = add_up(high, greatest);
  }
};

}  // namespace repro::arith
