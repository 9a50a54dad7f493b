// Maxima are taken on the bits of magnitudes and sums in fixed lanes, so the compiler can vectorise them
// without licence to reorder, and every CPU gives the same figures.
#include "src/compare/block_scan.hpp"

#include <algorithm>

#include "src/compare/number_formats.hpp"

namespace repro::compare {
namespace {

#ifdef __x86_64__
template <class Loops>
[[gnu::target("avx2"), gnu::flatten]] auto with_avx2(const Loops& loops) {
  return loops();
}
#endif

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

template <class Format, class Real>
struct Pair {
  using Word = typename Format::Word;

  Pair(const Block& block, std::size_t index)
      : a(load<Word>(block.a, index)), b(load<Word>(block.b, index)) {}

  Word a;
  Word b;
  Real a_value = Format::value(a);
  Real b_value = Format::value(b);
  BitsOf<Real> a_size = magnitude_bits(a_value);
  BitsOf<Real> b_size = magnitude_bits(b_value);
  BitsOf<Real> larger = a_size > b_size ? a_size : b_size;
  Word steps = steps_between<Format>(a, b);
  Real gap = Format::kIsInteger ? static_cast<Real>(steps) : std::abs(a_value - b_value);
};

// Scaled by a power of two, so that the squares that matter neither overflow nor vanish.
template <class Real>
long double sum_of_squares(const Real* values, std::size_t count, Real greatest) {
  if (greatest == 0) return 0;
  constexpr int kMaxExponent = std::numeric_limits<Real>::max_exponent - 2;
  const Real scale = std::ldexp(Real{1}, -std::clamp(std::ilogb(greatest), -kMaxExponent, kMaxExponent));
  constexpr std::size_t kLanes = 128 / sizeof(Real);
  std::array<Real, kLanes> lanes{};
  for (; count >= kLanes; count -= kLanes, values += kLanes) {
    for (std::size_t i = 0; i < kLanes; ++i) lanes[i] += (values[i] * scale) * (values[i] * scale);
  }
  Real sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += (values[i] * scale) * (values[i] * scale);
  for (const Real lane : lanes) sum += lane;
  return static_cast<long double>(sum) / scale / scale;
}

template <class Format, class Real>
SpecialCounts count_specials(Block block) {
  using Bits = BitsOf<Real>;
  Bits nan_in_a = 0, nan_in_b = 0, nan_bits = 0, infinities = 0, signed_zeros = 0;
  for (std::size_t i = 0; i < block.elements; ++i) {
    const Pair<Format, Real> pair(block, i);
    const Bits differs = pair.a != pair.b;
    const Bits a_is_nan = pair.a_size > kInfinity<Real>;
    const Bits b_is_nan = pair.b_size > kInfinity<Real>;
    nan_in_a += a_is_nan & ~b_is_nan;
    nan_in_b += b_is_nan & ~a_is_nan;
    nan_bits += differs & a_is_nan & b_is_nan;
    infinities += differs & Bits{pair.larger == kInfinity<Real>};
    signed_zeros += differs & Bits{pair.larger == 0};
  }
  return {nan_in_a, nan_in_b, nan_bits, infinities, signed_zeros};
}

template <class Format, class Real>
BlockMeasures measure_as(Block block, double gap_to_beat) {
  using Bits = BitsOf<Real>;
  using Unsigned = std::make_unsigned_t<Bits>;
  std::array<Real, 2 * kBlockElements> gaps;
  std::array<Real, 2 * kBlockElements> sizes;
  Bits numbers = 0, max_gap = 0, max_size = 0, zero_signs = 0;
  Unsigned max_steps = 0, used_in_a = 0, used_in_b = 0;
  for (std::size_t i = 0; i < block.elements; ++i) {
    const Pair<Format, Real> pair(block, i);
    const Bits finite = -Bits{pair.larger < kInfinity<Real>};
    const Bits gap = std::min(std::bit_cast<Bits>(pair.gap) & finite, kInfinity<Real> - 1);
    const Bits size = pair.larger & finite;
    gaps[i] = std::bit_cast<Real>(gap);
    sizes[i] = std::bit_cast<Real>(size);
    numbers -= finite;
    max_gap = std::max(max_gap, gap);
    max_size = std::max(max_size, size);
    max_steps = std::max<Unsigned>(max_steps, pair.steps & finite);
    used_in_a |= pair.a & finite;
    used_in_b |= pair.b & finite;
    zero_signs |= (pair.a ^ pair.b) & -Bits{pair.larger == 0};
  }
  if constexpr (std::is_same_v<Real, float> && !Format::kIsInteger) {
    const bool overflowed = max_gap == kInfinity<Real> - 1;
    if (overflowed) return measure_as<Format, double>(block, gap_to_beat);
  }

  const auto widest = std::bit_cast<Real>(max_gap);
  const bool has_specials = zero_signs != 0 || static_cast<std::size_t>(numbers) != block.elements;
  const Real* worst =
      widest > gap_to_beat ? std::find(gaps.data(), gaps.data() + block.elements, widest) : gaps.data();
  return {.numbers = numbers,
          .max_gap = widest,
          .worst = static_cast<std::size_t>(worst - gaps.data()),
          .max_ulps = max_steps,
          .gap_squares = sum_of_squares(gaps.data(), block.elements, widest),
          .value_squares = sum_of_squares(sizes.data(), block.elements, std::bit_cast<Real>(max_size)),
          .bits_used_in_a = used_in_a,
          .bits_used_in_b = used_in_b,
          .specials = has_specials ? count_specials<Format, Real>(block) : SpecialCounts{}};
}

template <class Format>
void mark_beyond_as(Block block, const Tolerance& tolerance, std::uint8_t* __restrict marks) {
  using Word = typename Format::Word;
  const auto most_steps =
      static_cast<Word>(std::min<std::uint64_t>(tolerance.ulp.value_or(0), std::numeric_limits<Word>::max()));
  const double atol = tolerance.atol.value_or(0);
  const double rtol = tolerance.rtol.value_or(0);
  for (std::size_t i = 0; i < block.elements; ++i) {
    const Pair<Format, double> pair(block, i);
    const int close = int{pair.steps <= most_steps} | int{pair.gap <= atol + rtol * std::abs(pair.b_value)};
    const int both_nan = int{pair.a_size > kInfinity<double>} & int{pair.b_size > kInfinity<double>};
    marks[i] = (int{pair.a == pair.b} | both_nan | (close & int{pair.larger < kInfinity<double>})) ^ 1;
  }
}

template <class Word>
void mark_unequal_words(Block block, std::uint8_t* __restrict marks) {
  for (std::size_t i = 0; i < block.elements; ++i)
    marks[i] = load<Word>(block.a, i) != load<Word>(block.b, i);
}

// Counts the marks, after merging those of each element's two parts if it has two.
std::int64_t count_marks(Marks& marks, std::size_t elements, std::size_t parts) {
  if (parts == 2) {
    for (std::size_t i = 0; i < elements; ++i) marks[i] = marks[2 * i] | marks[2 * i + 1];
  }
  static_assert(kBlockElements <= UINT16_MAX);
  std::uint16_t count = 0;
  for (std::size_t i = 0; i < elements; ++i) count += marks[i];
  return count;
}

std::size_t parts_of(ElementType type) { return is_complex(type) ? 2 : 1; }

Block in_parts(const Block& block, std::size_t parts) { return {block.a, block.b, block.elements * parts}; }

}  // namespace

std::int64_t mark_differing(ElementType type, const Block& block, Marks& marks) {
  const std::size_t bytes = size_of(type);
  const std::size_t parts = bytes > sizeof(std::uint64_t) ? 2 : 1;
  return vectorised([&] {
    switch (bytes) {
      case 1: mark_unequal_words<std::uint8_t>(block, marks.data()); break;
      case 2: mark_unequal_words<std::uint16_t>(block, marks.data()); break;
      case 4: mark_unequal_words<std::uint32_t>(block, marks.data()); break;
      default: mark_unequal_words<std::uint64_t>(in_parts(block, parts), marks.data());
    }
    return count_marks(marks, block.elements, parts);
  });
}

std::int64_t mark_beyond(ElementType type, const Block& block, const Tolerance& tolerance, Marks& marks) {
  return visit_format(type, [&]<class Format>(Format) {
    if constexpr (NumberFormat<Format>) {
      return vectorised([&] {
        mark_beyond_as<Format>(in_parts(block, parts_of(type)), tolerance, marks.data());
        return count_marks(marks, block.elements, parts_of(type));
      });
    }
    return mark_differing(type, block, marks);
  });
}

BlockMeasures measure(ElementType type, const Block& block, double gap_to_beat) {
  BlockMeasures measures = visit_format(type, [&]<class Format>(Format) {
    if constexpr (NumberFormat<Format>) {
      return vectorised([&] {
        return measure_as<Format, typename Format::Real>(in_parts(block, parts_of(type)), gap_to_beat);
      });
    }
    return BlockMeasures{};
  });
  measures.worst /= parts_of(type);
  return measures;
}

Peak find_peak(ElementType type, const std::byte* elements, std::size_t count) {
  return visit_format(type, [&]<class Format>(Format) {
    if constexpr (NumberFormat<Format>) {
      using Real = typename Format::Real;
      const auto rank_at = [elements](std::size_t index) -> BitsOf<Real> {
        const auto word = load<typename Format::Word>(elements, index);
        const bool is_nan = magnitude_bits(Format::value(word)) > kInfinity<Real>;
        return is_nan ? std::numeric_limits<BitsOf<Real>>::max() : Format::rank(word);
      };
      return vectorised([&] {
        auto greatest = rank_at(0);
        for (std::size_t i = 0; i < count; ++i) greatest = std::max(greatest, rank_at(i));
        auto first = static_cast<std::uint32_t>(count);
        for (std::uint32_t i = 0; i < static_cast<std::uint32_t>(count); ++i) {
          first = std::min(first, i | -std::uint32_t{rank_at(i) != greatest});
        }
        return Peak{greatest, first};
      });
    }
    return Peak{};
  });
}

}  // namespace repro::compare
