#include "reference/exact_integer.hpp"

#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>

#include "reference/formats.hpp"

namespace repro::reference {
namespace {

using Integer =
    boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;

Integer power_of_two(int exponent) { return Integer(1) << exponent; }

// In units of 2^-1074, the least double.
Integer integer_of(double value) {
  if (value == 0) return 0;
  const int last_place = exponent_in(DType::f64, value) - 52;
  return static_cast<std::int64_t>(std::ldexp(value, -last_place)) * power_of_two(last_place + 1074);
}

}  // namespace

Digits exact_digits(std::span<const double> x, std::span<const double> y, int doublings) {
  Integer sum = 0;
  for (std::size_t i = 0; i < x.size(); ++i) sum += integer_of(x[i]) * integer_of(y[i]);
  sum *= power_of_two(doublings);
  Digits digits{};
  if (sum < 0) sum += power_of_two(32 * static_cast<int>(digits.size()));
  for (std::uint32_t& digit : digits) {
    digit = static_cast<std::uint32_t>(sum & 0xFFFFFFFFU);
    sum >>= 32;
  }
  return digits;
}

}  // namespace repro::reference
