#include "tests/support/hard_sums.hpp"

#include <cmath>

#include "reference/formats.hpp"
#include "src/support/random_values.hpp"

namespace repro::tests {
namespace {

std::vector<HardSum> plain_cases(DType dtype) {
  const int precision = dtype == DType::f64 ? 53 : dtype == DType::f32 ? 24 : dtype == DType::f16 ? 11 : 8;
  const int top = dtype == DType::f64 ? 1023 : dtype == DType::f16 ? 15 : 127;  // the greatest exponent
  const int bottom = 2 - top - precision;                                       // and the least number's
  const double u = std::ldexp(1, 1 - precision);                                // the step above 1
  const double least = std::ldexp(1, bottom);
  const double normal = least / u;
  const double most = std::ldexp(2 - u, top);
  const double half_step = std::ldexp(u / 2, top);  // above `most`
  const double inf = INFINITY;
  const double nan = NAN;
  std::vector<HardSum> cases{
      {"empty", 0, {}},
      {"negative zeros", 0, {-0.0, -0.0}},
      {"cancelled", 0, {1, -1}},
      {"tie to even below", 1, {1, u / 2}},
      {"tie to even above", 1 + 2 * u, {1 + u, u / 2}},
      {"just above a tie", 1 + u, {1, u / 2, least}},
      {"just below a tie", 1 + u, {1 + u, u / 2, -least}},
      {"tie into the next binade", 2, {2 - u, u / 2}},
      {"tie under a power of two", 1, {1, -u / 4}},
      {"just below that tie", 1 - u / 2, {1, -u / 4, -least}},
      {"tie that overflows", inf, {most, half_step}},
      {"just below overflow", most, {most, half_step, -least}},
      {"overflow on the way", least, {most, most, least, -most, -most}},
      {"products that overflow", 1, {most, 1, most}, {most, 1, -most}},
      {"greatest subnormal", normal - least, {normal, -least}},
      {"subnormals reach normal", normal, {normal - least, least}},
      {"low half of a product", -u * u, {1 + u, -1}, {1 - u, 1}},
      {"product on a tie", 1.5 + 2 * u, {1 + u}, {1.5}},
      {"product just below a tie", 1.5 + u, {1 + u, least}, {1.5, -least}},
      {"underflow on a tie", 2 * least, {3 * least}, {0.5}},
      {"underflow just above a tie", least, {least, least}, {0.5, least}},
      {"underflow to zero", 0, {least}, {0.5}},
      {"underflow keeps its sign", -0.0, {-least}, {least}},
      {"underflows add up", 25 * least, std::vector(400, least), std::vector(400, 0x1p-4)},
      {"a long carry", 4096 * (2 - u), std::vector(4096, 2 - u)},
      {"infinity against overflow", inf, {-most, -most, inf}},
      {"infinity minus infinity", nan, {inf, 1, -inf}},
      {"infinity times zero", nan, {inf, 1}, {0, 1}},
      {"infinity times the least", inf, {inf}, {least}},
      {"NaN", nan, {1, nan, inf}},
  };
  // A sum kept in one of these wider formats would round to the tie first.
  for (const int wider : {24, 53, 64, 106, 113}) {
    const int half = -wider / 2 - 1;
    if (wider <= precision || half < bottom) continue;
    const double root = std::ldexp(1, half);
    const std::string via = " a tie in " + std::to_string(wider) + " bits";
    cases.push_back({"down to" + via, 1 + u, {1, u / 2, root}, {1, 1, root}});
    cases.push_back({"up to" + via, 1 + u, {1 + u, u / 2, root}, {1, 1, -root}});
  }
  HardSum carry{"a carry through every exponent", std::ldexp(1, top), {least}};
  for (int exponent = bottom; exponent < top; ++exponent) carry.x.push_back(std::ldexp(1, exponent));
  HardSum borrow{"and a borrow back", -least, carry.x};
  borrow.x.insert(borrow.x.end(), {-least, -carry.want});
  cases.insert(cases.end(), {carry, borrow});
  for (HardSum& each : cases) each.y.resize(each.x.size(), 1);
  return cases;
}

HardSum negated(HardSum sum) {
  sum.name += ", negated";
  sum.want = -sum.want;
  for (double& term : sum.x) term = -term;
  return sum;
}

HardSum buried(HardSum sum, DType dtype, std::uint64_t seed) {
  support::RandomValues random(support::Values::whole_range, dtype, seed);
  for (int pair = 0; pair < 60; ++pair) {
    const double term = reference::value_of(random.next(), dtype);
    sum.x.insert(sum.x.end(), {term, -term});
  }
  sum.y.resize(sum.x.size(), 1);
  HardSum shuffled{sum.name + ", buried", sum.want, {}};
  for (const std::int64_t i : support::random_order(std::ssize(sum.x), seed)) {
    shuffled.x.push_back(sum.x[i]);
    shuffled.y.push_back(sum.y[i]);
  }
  return shuffled;
}

}  // namespace

std::vector<HardSum> hard_sums(DType dtype) {
  std::vector<HardSum> all;
  for (const HardSum& each : plain_cases(dtype)) {
    all.insert(all.end(), {each, buried(each, dtype, all.size())});
    if (each.want != 0) all.push_back(negated(each));  // An exact zero is +0 either way.
  }
  return all;
}

}  // namespace repro::tests
