// Adds a run to a fixed-point sum with no rounding. Terms of like sizes are cut into digits in SIMD lanes.
// Others go to bins by their exponents.
#pragma once

#include <cmath>

#include "kernels/reduce/cpu/simd_bins.hpp"

namespace repro::cpu {

template <class Isa>
class SimdIntegers {
 public:
  static int add(const Run& run, ExactSum& sum) {
    return with_source<Isa>(run, [&]<DType kType, Terms kTerms>(TermSource<Isa, kType, kTerms> source) {
      // Every pass takes its share of fetching the next run.
      NextRun<Isa> next(run, sizeof *source.x);
      int done = 0;
      const auto rest = [&] {
        return decltype(source){source.x + done, kTerms == Terms::products ? source.y + done : source.y};
      };
      if constexpr (kFmaIsFast || !source.kProductsRound) {
        constexpr int kBits = kDigitBits<source.kProductsRound>;
        // A piece stays in L1 between its two passes.
        constexpr int kPiece = (16 << 10) / sizeof *source.x / (kTerms == Terms::products ? 2 : 1);
        // Widely spread terms mostly show it at once.
        bool fits = run.length <= kProbeLength || survey(rest(), kProbeLength, next).span < 4 * kBits;
        while (fits && done < run.length) {
          const int length = run.length - done < kPiece ? run.length - done : kPiece;
          const auto [top, span] = survey(rest(), length, next);
          fits = span < 2 * kBits ? add_digits<2>(rest(), length, top, next, sum)
                                  : span < 4 * kBits && add_digits<4>(rest(), length, top, next, sum);
          if (fits) done += length;
        }
      }
      const int left = run.length - done;
      return left >= kLeastBinnedLength && SimdBins<Isa>::add(rest(), left, next, sum) ? run.length : done;
    });
  }

 private:
  using Doubles = typename Isa::Doubles;
  using Longs = typename WideLanes<Isa, std::int64_t>::Vector;

#ifdef FP_FAST_FMA
  static constexpr bool kFmaIsFast = true;
#else
  static constexpr bool kFmaIsFast = Isa::kTarget != Target::portable;
#endif
  // Clearing and reading the bins takes about as long as adding this many terms one by one.
  static constexpr int kLeastBinnedLength = 96;
  static constexpr int kProbeLength = 64;

  static constexpr int kWidth = kLanesOf<Doubles>;
  static constexpr int kVectors = 4;  // in a block
  // Each digit has two sums: of the rounded products and their errors, or else of every other vector.
  // A sum has 52 bits, less those that the carries of its terms need.
  template <bool kProductsRound>
  static constexpr int kDigitBits = 52 - __builtin_ctz(kMaxRunLength / kWidth / (kProductsRound ? 1 : 2));

  // Every term, once rounded to f64, is below 2^top and a multiple of 2^(top - span).
  struct Extent {
    int top;
    int span;
  };

  // It overlooks NaN. Where digits could overflow or underflow, the span is too wide for them.
  template <DType kType, Terms kTerms>
  [[gnu::noinline]] static Extent survey(const TermSource<Isa, kType, kTerms> source, int length,
                                         NextRun<Isa>& next) {
    constexpr double kLeast = 0x1p-800;
    constexpr double kGreatest = 0x1p900;
    Doubles greatest[2] = {Doubles{} + kLeast, Doubles{} + kLeast};
    Doubles least[2] = {Doubles{} + kGreatest, Doubles{} + kGreatest};
    source.template for_each_block<kVectors * kWidth>(
        length, [&](const auto& block) __attribute__((always_inline)) {
          next.template fetch<kTerms, kVectors * kWidth * sizeof *source.x / 2>();
#pragma GCC unroll 4
          for (int i = 0; i < kVectors; ++i) {
            const Doubles size = magnitude<Isa>(block.wide_terms(i * kWidth));
            Doubles unless_zero = size != 0 ? size : Doubles{} + kGreatest;
            if constexpr (TermSource<Isa, kType, kTerms>::kProductsRound) {
              // A product that underflows to zero still counts.
              const auto is_term =
                  (block.doubles(block.x, i * kWidth) != 0) & (block.doubles(block.y, i * kWidth) != 0);
              unless_zero = is_term ? size : Doubles{} + kGreatest;
            }
            greatest[i % 2] = size > greatest[i % 2] ? size : greatest[i % 2];
            least[i % 2] = unless_zero < least[i % 2] ? unless_zero : least[i % 2];
          }
        });
    const Doubles highs = greatest[0] > greatest[1] ? greatest[0] : greatest[1];
    const Doubles lows = least[0] < least[1] ? least[0] : least[1];
    double high = kLeast;
    double low = kGreatest;
    for (int lane = 0; lane < kWidth; ++lane) {
      high = highs[lane] > high ? highs[lane] : high;
      low = lows[lane] < low ? lows[lane] : low;
    }
    if (low < kLeast || high > kGreatest) return {0, ExactSum::kTermBits};
    const auto exponent = [](double value) {
      return static_cast<int>(__builtin_bit_cast(std::uint64_t, value) >> 52) - 1023;
    };
    constexpr int kPrecision = (kTerms == Terms::products ? 2 : 1) * (detail::fraction_bits(kType) + 1);
    return {exponent(high) + 1, exponent(high) - exponent(low) + (kPrecision < 53 ? kPrecision : 53)};
  }

  // A sum that starts from 1.5 * 2^52 units stays in its binade, so it moves by whole units and its bits
  // count them. What it does not take of a term is exact, and at most half a unit: that goes to the next
  // digit's sum. False if there was a NaN.
  template <int kDigits, DType kType, Terms kTerms>
  static bool add_digits(const TermSource<Isa, kType, kTerms> source, int length, int top, NextRun<Isa>& next,
                         ExactSum& sum) {
    constexpr bool kProductsRound = TermSource<Isa, kType, kTerms>::kProductsRound;
    const auto unit = [top](int side, int digit) {
      return top + 1 - (digit + 1) * kDigitBits<kProductsRound> - (kProductsRound ? side * 53 : 0);
    };
    const auto start = [&](int side, int digit) {
      return Longs{} + (std::int64_t{unit(side, digit) + 1023 + 52} << 52 | std::int64_t{1} << 51);
    };
    Doubles sums[2][kDigits];
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kDigits; ++i) sums[i % 2][i / 2] = reinterpret_cast<Doubles>(start(i % 2, i / 2));
    const auto add_to = [&](int side, Doubles rest) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (Doubles& digit : sums[side]) {
        const Doubles before = digit;
        digit += rest;
        rest -= digit - before;
      }
    };
    source.template for_each_block<kVectors * kWidth>(
        length, [&](const auto& block) __attribute__((always_inline)) {
          next.template fetch<kTerms, kVectors * kWidth * sizeof *source.x / 2>();
#pragma GCC unroll 4
          for (int i = 0; i < kVectors; ++i) {
            add_to(kProductsRound ? 0 : i % 2, block.wide_terms(i * kWidth));
            if constexpr (kProductsRound) add_to(1, block.product_errors(i * kWidth));
          }
        });
    const Doubles both = sums[0][0] + sums[1][0];
    // NOLINTNEXTLINE(misc-redundant-expression)
    if (Isa::any(reinterpret_cast<typename Isa::Ints>(both != both))) return false;
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kDigits; ++i) {
      add_lanes(reinterpret_cast<Longs>(sums[i % 2][i / 2]) - start(i % 2, i / 2), unit(i % 2, i / 2), sum);
    }
    return true;
  }

  [[gnu::noinline]] static void add_lanes(Longs units, int exponent, ExactSum& sum) {
    std::int64_t all = 0;
    for (int lane = 0; lane < kWidth; ++lane) all += units[lane];
    const int position = exponent - ExactSum::kUnit;
    const detail::Int128 shifted = detail::Int128{all} << position % 32;
    sum.add_to_limb<LimbUpdate<Isa>>(position / 32, static_cast<std::uint32_t>(shifted));
    sum.add_to_limb<LimbUpdate<Isa>>(position / 32 + 1, static_cast<std::int64_t>(shifted >> 32));
  }
};

}  // namespace repro::cpu
