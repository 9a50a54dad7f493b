#include "reference/ordered_tree.hpp"

#include <bit>
#include <cmath>

#include "reference/formats.hpp"

namespace repro::reference {
namespace {

template <class Float, class Term>
Float subtree(const Term& term, std::size_t count, std::size_t first, std::size_t width) {
  if (first >= count) return 0;
  if (width == 1) return static_cast<Float>(term(first));
  return subtree<Float>(term, count, first, width / 2) +
         subtree<Float>(term, count, first + width / 2, width / 2);
}

template <class Term>
std::uint64_t tree(const Term& term, std::size_t count, DType input, DType output) {
  const std::size_t width = std::bit_ceil(count);
  const double root =
      input == DType::f64 ? subtree<double>(term, count, 0, width) : subtree<float>(term, count, 0, width);
  return round_to(root == 0 ? 0 : root, output);
}

}  // namespace

std::uint64_t ordered_sum(std::span<const double> x, DType input, DType output) {
  return tree([&](std::size_t i) { return x[i]; }, x.size(), input, output);
}

std::uint64_t ordered_asum(std::span<const double> x, DType input, DType output) {
  return tree([&](std::size_t i) { return std::abs(x[i]); }, x.size(), input, output);
}

// A product of two floats is exact as a double, so it is rounded only once.
std::uint64_t ordered_dot(std::span<const double> x, std::span<const double> y, DType input, DType output) {
  return tree([&](std::size_t i) { return x[i] * y[i]; }, x.size(), input, output);
}

}  // namespace repro::reference
