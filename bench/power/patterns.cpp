#include "bench/power/patterns.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "src/compare/numbers.hpp"
#include "src/support/random_values.hpp"

namespace repro::bench::power {
namespace {

// Prime, so that rows do not repeat, and short enough for MPFR to add in a moment.
constexpr std::int64_t kRunLength = 1'000'003;

using Doubles = std::vector<double>;

// Integers would round to little but 0 and 1, so they get a deviation of a quarter of their largest value.
double scale_for(DType dtype) {
  const bool integer = compare::kind_of(compare::element_type_of(dtype)) == compare::NumberKind::integer;
  return integer ? std::ldexp(1, 8 * size_of(dtype) - 3) : 1;
}

Doubles normal_values(const RunRequest& request) {
  support::RandomValues random(support::Values::normal, DType::f64, request.seed);
  const double scale = scale_for(request.dtype);
  Doubles values(std::min(kRunLength, request.elements));
  for (double& value : values) value = scale * std::bit_cast<double>(random.next());
  return values;
}

Doubles uniform_values(const RunRequest& request) {
  std::mt19937_64 engine(request.seed);
  const double scale = scale_for(request.dtype);
  Doubles values(std::min(kRunLength, request.elements));
  for (double& value : values) value = scale * 0x1p-53 * static_cast<double>(engine() >> 11);
  return values;
}

Doubles sorted_values(const RunRequest& request) {
  Doubles values = normal_values(request);
  const std::int64_t row = std::min(request.row_length, std::ssize(values));
  values.resize(values.size() / row * row);
  for (auto start = values.begin(); start != values.end(); start += row) std::sort(start, start + row);
  return values;
}

Doubles sparse_values(const RunRequest& request) {
  std::mt19937_64 engine(~request.seed);
  Doubles values = normal_values(request);
  for (double& value : values) value = engine() % 10 == 0 ? value : 0;
  return values;
}

Doubles two_bit_values(const RunRequest& request) {
  constexpr std::uint64_t kDroppedBits = (std::uint64_t{1} << 51) - 1;
  Doubles values = normal_values(request);
  for (double& value : values)
    value = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & ~kDroppedBits);
  return values;
}

Pattern pattern_of(const char* name, Doubles (*values)(const RunRequest&)) {
  return {name, [values](const RunRequest& request) { return encode(values(request), request.dtype); }};
}

}  // namespace

const std::vector<Pattern>& built_in_patterns() {
  static const std::vector<Pattern> patterns{
      pattern_of("normal", normal_values),
      pattern_of("uniform", uniform_values),
      pattern_of("sorted", sorted_values),
      pattern_of("sparse", sparse_values),
      pattern_of("few-bits", two_bit_values),
      pattern_of("ones", [](const RunRequest&) { return Doubles{1}; }),
      pattern_of("zeros", [](const RunRequest&) { return Doubles{0}; }),
  };
  return patterns;
}

const Pattern& pattern_named(const std::string& name) {
  const auto found = std::ranges::find(built_in_patterns(), name, &Pattern::name);
  if (found == built_in_patterns().end()) throw std::runtime_error("there is no pattern " + name);
  return *found;
}

std::vector<std::byte> encode(std::span<const double> values, DType dtype) {
  const std::size_t element_bytes = size_of(dtype);
  std::vector<std::byte> elements(values.size() * element_bytes);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = support::bits_of(values[i], dtype);
    std::memcpy(&elements[i * element_bytes], &bits, element_bytes);
  }
  return elements;
}

std::vector<double> decode(std::span<const std::byte> elements, DType dtype) {
  const compare::ElementType type = compare::element_type_of(dtype);
  std::vector<double> values(elements.size() / size_of(dtype));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = compare::value_at(type, elements.data(), i);
  return values;
}

}  // namespace repro::bench::power
