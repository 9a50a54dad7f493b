// Maxima are taken on the bits of magnitudes, because the compiler vectorises those of integers.
#include "src/compare/block_scan.hpp"

#include <algorithm>

#include "src/compare/number_formats.hpp"
#include "src/compare/numbers.hpp"
#include "src/compare/vector_loops.hpp"

namespace repro::compare {
namespace {

template <class Real>
std::uint64_t aligned_as_double(std::uint64_t significand) {
  return significand << (std::numeric_limits<double>::digits - std::numeric_limits<Real>::digits);
}

std::size_t parts_of(ElementType type) { return is_complex(type) ? 2 : 1; }

// A block's numbers in one form, so that the other loops are compiled twice and not once for each format.
template <class Real>
struct Decoded {
  Decoded(ElementType type, const std::byte* words, std::size_t elements) : count(elements * parts_of(type)) {
    visit_format(type, [&]<class Format>(Format) {
      if constexpr (NumberFormat<Format>) {
        if constexpr (sizeof(typename Format::Real) <= sizeof(Real))
          vectorised([&] { decode<Format>(words, count); });
      }
    });
  }

  template <class Format>
  void decode(const std::byte* __restrict words, std::size_t numbers) {
    for (std::size_t i = 0; i < numbers; ++i) {
      const auto word = load<typename Format::Word>(words, i);
      values[i] = Format::value(word);
      ranks[i] = Format::rank(word);  // NOLINT(bugprone-signed-char-misuse): ranks are signed
    }
  }

  alignas(64) std::array<Real, 2 * kBlockElements> values;
  std::array<BitsOf<Real>, 2 * kBlockElements> ranks;
  std::size_t count;
};

// Doubles cannot hold all 64-bit integers, so those take their gaps from their ranks.
template <class Number, bool kWideInteger = false>
struct Pair {
  using Real = Number;
  using Bits = BitsOf<Real>;

  Pair(const Decoded<Real>& a_side, const Decoded<Real>& b_side, std::size_t i)
      : a(a_side.values[i]), b(b_side.values[i]), steps(steps_between(a_side.ranks[i], b_side.ranks[i])) {}

  [[nodiscard]] Real gap() const {
    if constexpr (kWideInteger) return wide_integer_to_double(steps);
    return std::abs(a - b);
  }

  Real a;
  Real b;
  std::make_unsigned_t<Bits> steps;
  Bits changed = std::bit_cast<Bits>(a) ^ std::bit_cast<Bits>(b);
  Bits a_is_nan = magnitude_bits(a) > kInfinity<Real>;
  Bits b_is_nan = magnitude_bits(b) > kInfinity<Real>;
  Bits larger = std::max(magnitude_bits(a), magnitude_bits(b));
};

// Calls `visitor` with the identity of the Pair that suits a type of numbers.
template <class Visitor>
auto visit_pair(ElementType type, const Visitor& visitor) {
  using enum ElementType;
  if (type == i64 || type == u64) return visitor(std::type_identity<Pair<double, true>>{});
  if (type == i32 || type == u32 || type == f64 || type == c128)
    return visitor(std::type_identity<Pair<double>>{});
  return visitor(std::type_identity<Pair<float>>{});
}

// Scaled by a power of two, so that the squares that matter neither overflow nor vanish.
template <class Real>
long double sum_of_squares(const Real* values, std::size_t count, Real greatest) {
  if (greatest == 0) return 0;
  constexpr int kMaxExponent = std::numeric_limits<Real>::max_exponent - 2;
  const Real scale = std::ldexp(Real{1}, -std::clamp(std::ilogb(greatest), -kMaxExponent, kMaxExponent));
  Real sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < count; ++i) sum += (values[i] * scale) * (values[i] * scale);
  return static_cast<long double>(sum) / scale / scale;
}

template <class Real>
SpecialCounts count_specials(const Decoded<Real>& a, const Decoded<Real>& b) {
  using Bits = BitsOf<Real>;
  Bits nan_in_a = 0, nan_in_b = 0, nan_bits = 0, infinities = 0, signed_zeros = 0;
  for (std::size_t i = 0; i < a.count; ++i) {
    const Pair<Real> pair(a, b, i);
    const Bits differs = Bits{pair.changed != 0} | Bits{pair.steps != 0};  // widening may quieten a NaN
    nan_in_a += pair.a_is_nan & ~pair.b_is_nan;
    nan_in_b += pair.b_is_nan & ~pair.a_is_nan;
    nan_bits += differs & pair.a_is_nan & pair.b_is_nan;
    infinities += differs & Bits{pair.larger == kInfinity<Real>};
    signed_zeros += differs & Bits{pair.larger == 0};
  }
  return {nan_in_a, nan_in_b, nan_bits, infinities, signed_zeros};
}

template <class Pair, class Real = Pair::Real>
BlockMeasures measure_decoded(const Decoded<Real>& a, const Decoded<Real>& b, double gap_to_beat) {
  using Bits = BitsOf<Real>;
  using Unsigned = std::make_unsigned_t<Bits>;
  const std::size_t count = a.count;
  alignas(64) std::array<Real, 2 * kBlockElements> gaps;
  alignas(64) std::array<Real, 2 * kBlockElements> sizes;
  Bits numbers = 0, max_gap = 0, max_size = 0, zero_signs = 0;
  Unsigned max_steps = 0, used_in_a = 0, used_in_b = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Pair pair(a, b, i);
    const Bits finite = (pair.larger - kInfinity<Real>) >> (8 * sizeof(Bits) - 1);
    const Bits gap = std::min(std::bit_cast<Bits>(pair.gap()) & finite, kInfinity<Real> - 1);
    const Bits size = pair.larger & finite;
    gaps[i] = std::bit_cast<Real>(gap);
    sizes[i] = std::bit_cast<Real>(size);
    numbers -= finite;
    max_gap = std::max(max_gap, gap);
    max_size = std::max(max_size, size);
    max_steps = std::max<Unsigned>(max_steps, pair.steps & finite);
    used_in_a |= std::bit_cast<Bits>(pair.a) & finite;
    used_in_b |= std::bit_cast<Bits>(pair.b) & finite;
    zero_signs |= pair.changed & -Bits{pair.larger == 0};
  }

  const auto widest = std::bit_cast<Real>(max_gap);
  const bool has_specials = zero_signs != 0 || static_cast<std::size_t>(numbers) != count;
  const auto is_worst = [&](std::size_t i) { return gaps[i] == widest; };
  return {.numbers = numbers,
          .max_gap = widest,
          .worst = widest > gap_to_beat ? first_where(count, is_worst) : 0,
          .max_ulps = max_steps,
          .gap_squares = sum_of_squares(gaps.data(), count, widest),
          .value_squares = sum_of_squares(sizes.data(), count, std::bit_cast<Real>(max_size)),
          .bits_used_in_a = aligned_as_double<Real>(used_in_a),
          .bits_used_in_b = aligned_as_double<Real>(used_in_b),
          .specials = has_specials ? count_specials(a, b) : SpecialCounts{}};
}

// Twice as fast, for the blocks that nearly all are. It gives up on NaNs, infinities, zeros of two signs, and
// numbers whose squares would need scaling.
template <class Format, class Real = Format::Real>
std::optional<BlockMeasures> measure_ordinary(Block block, double gap_to_beat) {
  using Bits = BitsOf<Real>;
  using Unsigned = std::make_unsigned_t<Bits>;
  using Word = Format::Word;
  Bits max_gap = 0, max_size = 0, used_in_a = 0, used_in_b = 0, zero_signs = 0;
  Unsigned max_steps = 0;
  Real gap_squares = 0, value_squares = 0;
  const auto gap_at = [block](std::size_t i) {
    return Format::value(load<Word>(block.a, i)) - Format::value(load<Word>(block.b, i));
  };
  // bf16 is the top half of an f32, so it takes its steps there too.
  constexpr int kPadding = 8 * (sizeof(Real) - sizeof(Word));
#pragma omp simd reduction(+ : gap_squares, value_squares) reduction(max : max_gap, max_size, max_steps) \
    reduction(| : used_in_a, used_in_b, zero_signs)
  for (std::size_t i = 0; i < block.elements; ++i) {
    const Real a = Format::value(load<Word>(block.a, i));
    const Real b = Format::value(load<Word>(block.b, i));
    const Bits changed = std::bit_cast<Bits>(a) ^ std::bit_cast<Bits>(b);
    const Bits opposite = changed >> (8 * sizeof(Bits) - 1);
    const Bits larger = greater(magnitude_bits(a), magnitude_bits(b));
    const Bits smaller = larger ^ magnitude_bits(a) ^ magnitude_bits(b);
    max_steps = greater(max_steps, static_cast<Unsigned>(larger) - ((smaller ^ opposite) - opposite));
    max_gap = greater(max_gap, magnitude_bits(a - b));
    max_size = greater(max_size, larger);
    gap_squares += (a - b) * (a - b);
    value_squares += std::bit_cast<Real>(larger) * std::bit_cast<Real>(larger);
    used_in_a |= std::bit_cast<Bits>(a);
    used_in_b |= std::bit_cast<Bits>(b);
    zero_signs |= changed & -Bits{larger == 0};
  }
  const auto is_moderate = [](Bits magnitude) {
    constexpr Real kLimit = sizeof(Real) == 4 ? 0x1p48 : 0x1p480;
    return magnitude == 0 || (magnitude > magnitude_bits(1 / kLimit) && magnitude < magnitude_bits(kLimit));
  };
  if (zero_signs != 0 || !is_moderate(max_size) || !is_moderate(max_gap)) return std::nullopt;

  BlockMeasures measures{.numbers = static_cast<std::int64_t>(block.elements),
                         .max_gap = std::bit_cast<Real>(max_gap),
                         .max_ulps = max_steps >> kPadding,
                         .gap_squares = gap_squares,
                         .value_squares = value_squares,
                         .bits_used_in_a = aligned_as_double<Real>(used_in_a),
                         .bits_used_in_b = aligned_as_double<Real>(used_in_b)};
  if (measures.max_gap > gap_to_beat) {
    measures.worst =
        first_where(block.elements, [&](std::size_t i) { return magnitude_bits(gap_at(i)) == max_gap; });
  }
  return measures;
}

template <class Pair, class Real = Pair::Real>
void mark_decoded(const Decoded<Real>& a, const Decoded<Real>& b, const Tolerance& tolerance,
                  std::uint8_t* __restrict marks) {
  using Bits = BitsOf<Real>;
  using Steps = std::make_unsigned_t<Bits>;
  const auto most_steps = static_cast<Steps>(
      std::min<std::uint64_t>(tolerance.ulp.value_or(0), std::numeric_limits<Steps>::max()));
  const double atol = tolerance.atol.value_or(0);
  const double rtol = tolerance.rtol.value_or(0);
  for (std::size_t i = 0, count = a.count; i < count; ++i) {
    const Pair pair(a, b, i);
    const double gap = std::is_same_v<Real, double> ? pair.gap() : std::abs(double{pair.a} - pair.b);
    const Bits close =
        Bits{pair.steps <= most_steps} | (Bits{gap <= atol + rtol * std::abs(pair.b)} & Bits{gap < INFINITY});
    const Bits equal = Bits{pair.changed == 0} & Bits{pair.steps == 0};
    marks[i] = (equal | (pair.a_is_nan & pair.b_is_nan) | (close & Bits{pair.larger < kInfinity<Real>})) ^ 1;
  }
}

template <class Real>
Peak find_decoded_peak(Decoded<Real>& side) {
  using Bits = BitsOf<Real>;
  Bits greatest = std::numeric_limits<Bits>::min();
  for (std::size_t i = 0, count = side.count; i < count; ++i) {
    const Bits nan = -Bits{magnitude_bits(side.values[i]) > kInfinity<Real>};
    side.ranks[i] = (side.ranks[i] & ~nan) | (std::numeric_limits<Bits>::max() & nan);
    greatest = std::max(greatest, side.ranks[i]);
  }
  return {greatest, first_where(side.count, [&](std::size_t i) { return side.ranks[i] == greatest; })};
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

}  // namespace

std::int64_t mark_differing(ElementType type, const Block& block, Marks& marks) {
  const std::size_t bytes = size_of(type);
  const std::size_t parts = bytes > sizeof(std::uint64_t) ? 2 : 1;
  return vectorised([&] {
    switch (bytes) {
      case 1: mark_unequal_words<std::uint8_t>(block, marks.data()); break;
      case 2: mark_unequal_words<std::uint16_t>(block, marks.data()); break;
      case 4: mark_unequal_words<std::uint32_t>(block, marks.data()); break;
      default: mark_unequal_words<std::uint64_t>({block.a, block.b, block.elements * parts}, marks.data());
    }
    return count_marks(marks, block.elements, parts);
  });
}

std::int64_t mark_beyond(ElementType type, const Block& block, Tolerance tolerance, Marks& marks) {
  if (kind_of(type) == NumberKind::bits_alone || type == ElementType::boolean)
    return mark_differing(type, block, marks);
  if (kind_of(type) == NumberKind::integer) tolerance.rtol.reset();
  return visit_pair(type, [&]<class Pair>(std::type_identity<Pair>) {
    const Decoded<typename Pair::Real> a(type, block.a, block.elements);
    const Decoded<typename Pair::Real> b(type, block.b, block.elements);
    return vectorised([&] {
      mark_decoded<Pair>(a, b, tolerance, marks.data());
      return count_marks(marks, block.elements, parts_of(type));
    });
  });
}

BlockMeasures measure(ElementType type, const Block& block, double gap_to_beat) {
  const std::optional<BlockMeasures> ordinary = vectorised([&]() -> std::optional<BlockMeasures> {
    switch (type) {
      case ElementType::bf16: return measure_ordinary<BFloat16Format>(block, gap_to_beat);
      case ElementType::f32: return measure_ordinary<NativeFormat<std::uint32_t, float>>(block, gap_to_beat);
      case ElementType::f64: return measure_ordinary<NativeFormat<std::uint64_t, double>>(block, gap_to_beat);
      default: return std::nullopt;
    }
  });
  if (ordinary) return *ordinary;
  if (kind_of(type) == NumberKind::bits_alone) return {};
  const auto measure_with = [&]<class Pair>(std::type_identity<Pair>) {
    const Decoded<typename Pair::Real> a(type, block.a, block.elements);
    const Decoded<typename Pair::Real> b(type, block.b, block.elements);
    return vectorised([&] { return measure_decoded<Pair>(a, b, gap_to_beat); });
  };
  BlockMeasures measures = visit_pair(type, measure_with);
  const bool overflowed = measures.max_gap == std::numeric_limits<float>::max();
  if (overflowed) measures = measure_with(std::type_identity<Pair<double>>{});
  measures.worst /= parts_of(type);
  return measures;
}

Peak find_peak(ElementType type, const std::byte* elements, std::size_t count) {
  return visit_pair(type, [&]<class Pair>(std::type_identity<Pair>) {
    Decoded<typename Pair::Real> side(type, elements, count);
    return vectorised([&] { return find_decoded_peak(side); });
  });
}

}  // namespace repro::compare
