// Aids to writing plain loops that the compiler vectorises.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace repro::compare {

#ifdef __x86_64__
template <class Loops>
[[gnu::target("avx2"), gnu::flatten]] auto with_avx2(const Loops& loops) {
  return loops();
}
#endif

// Runs the loops as compiled for this CPU.
template <class Loops>
auto vectorised(const Loops& loops) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return with_avx2(loops);
#endif
  return loops();
}

template <class Real>
using BitsOf = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

template <class Real>
constexpr auto kInfinity = std::bit_cast<BitsOf<Real>>(std::numeric_limits<Real>::infinity());

// Magnitudes keep their order as integers, with the NaNs above infinity.
template <class Real>
BitsOf<Real> magnitude_bits(Real value) {
  return std::bit_cast<BitsOf<Real>>(value) & std::numeric_limits<BitsOf<Real>>::max();
}

// std::max takes references, which would keep an `omp simd` loop's variables in memory.
template <class Integer>
Integer greater(Integer a, Integer b) {
  return a > b ? a : b;
}

// With no early exit. Some index below `count` must match.
template <class Predicate>
std::uint32_t first_where(std::size_t count, const Predicate& matches) {
  std::uint32_t first = UINT32_MAX;
  std::uint32_t index = 0;
  for (std::size_t i = 0; i < count; ++i, ++index)
    first = std::min(first, index | -std::uint32_t{!matches(i)});
  return first;
}

}  // namespace repro::compare
