// Estimates for rows that lie side by side in memory, one row to a lane.
#pragma once

#include "kernels/reduce/cpu/simd_terms.hpp"

namespace repro::cpu {

template <class Isa>
class SimdBands {
 public:
  static void estimate(const Band& band, Precision precision, arith::Enclosure* sums) {
    with_source<Isa>(band.first, [&]<DType kType, Terms kTerms>(TermSource<Isa, kType, kTerms> source) {
      if constexpr (kType != DType::f64) {
        if (precision == Precision::one_word) return estimate_rows<true>(source, band, sums);
      }
      estimate_rows<false>(source, band, sums);
    });
  }

 private:
  using Doubles = typename Isa::Doubles;
  using Bits = typename WideLanes<Isa, std::uint64_t>::Vector;
  using Sum = TwoWordSum<Isa, Doubles>;

  static constexpr int kWidth = kLanesOf<Doubles>;
  // A step takes this many rows through this many columns. Between steps, their sums wait in L1.
  static constexpr int kStepRows = 2 * kWidth;
  static constexpr int kStepColumns = 8;
  static_assert(kLeastBandRows % kStepRows == 0 && kMaxBandRows % kStepRows == 0);

  template <class Element>
  struct Step {
    const Element* x;
    std::int64_t stride;
    const double* factors;
    int columns;
  };

  // Calls visit(half, x, y) for each column and each half of the rows. Without products, y is 1.
  template <DType kType, Terms kTerms, class Visit>
  [[gnu::always_inline]] static void for_each_vector(const Step<detail::BitsOf<kType>>& step,
                                                     const Visit& visit) {
    constexpr int kIntoL2 = 2;
    for (int column = 0; column < step.columns; ++column) {
      const auto* x = step.x + column * step.stride;
      const auto* ahead = reinterpret_cast<const char*>(x + kStepColumns * step.stride);
      for (std::size_t line = 0; line < kStepRows * sizeof *x; line += 64)
        __builtin_prefetch(ahead + line, 0, kIntoL2);
      const Doubles y = (kTerms == Terms::products ? step.factors[column] : 1) - Doubles{};
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Doubles value = TermSource<Isa, kType, kTerms>::doubles(x, half * kWidth);
        visit(half, kTerms == Terms::magnitudes ? magnitude<Isa>(value) : value, y);
      }
    }
  }

  // Only a step's own sum is rounded, so `magnitudes` takes those of the terms.
  template <DType kType, Terms kTerms>
  [[gnu::always_inline]] static void add_in_one_word(const Step<detail::BitsOf<kType>>& step, Sum* sums) {
    Doubles parts[2] = {};
    Doubles sizes[2] = {sums[0].magnitudes, sums[1].magnitudes};
    for_each_vector<kType, kTerms>(step, [&](int half, Doubles x, Doubles y) __attribute__((always_inline)) {
      parts[half] = Isa::multiply_add(x, y, parts[half]);
      sizes[half] = Isa::multiply_add(magnitude<Isa>(x), magnitude<Isa>(y), sizes[half]);
    });
    for (int half = 0; half < 2; ++half) {
      sums[half].tail += sums[half].add_to_head(parts[half]);
      sums[half].magnitudes = sizes[half];
    }
  }

  template <DType kType, Terms kTerms>
  [[gnu::always_inline]] static void add_in_two_words(const Step<detail::BitsOf<kType>>& step, Sum* sums) {
    constexpr bool kProductsRound = TermSource<Isa, kType, kTerms>::kProductsRound;
    Sum halves[2] = {sums[0], sums[1]};
    Bits nonzero[2] = {};
    for_each_vector<kType, kTerms>(step, [&](int half, Doubles x, Doubles y) __attribute__((always_inline)) {
      Doubles rest = halves[half].add_to_head(x * y);
      if constexpr (kProductsRound) {
        rest += Isa::fma(x, y, -(x * y));
        nonzero[half] |= reinterpret_cast<Bits>(x) & reinterpret_cast<Bits>(y != 0);
      }
      halves[half].add_to_tail(rest);
    });
    for (int half = 0; half < 2; ++half) {
      // A product's error may underflow, by up to 2^-1075. This much makes the bound cover that.
      if constexpr (kProductsRound)
        halves[half].magnitudes +=
            reinterpret_cast<Doubles>(nonzero[half]) != 0 ? Doubles{} + 0x1p-960 : Doubles{};
      sums[half] = halves[half];
    }
  }

  template <DType kType>
  static void widen_factors(const detail::BitsOf<kType>* y, std::int64_t stride, int count, double* factors) {
    detail::BitsOf<kType> elements[2 * kStepColumns] = {};
    for (int i = 0; i < count; ++i) __builtin_memcpy(elements + i, y + i * stride, sizeof *y);
    for (int i = 0; i < kStepColumns; i += kWidth) {
      const Doubles wide = TermSource<Isa, kType, Terms::values>::doubles(elements, i);
      __builtin_memcpy(factors + i, &wide, sizeof wide);
    }
  }

  template <bool kOneWord, DType kType, Terms kTerms>
  static void estimate_rows(const TermSource<Isa, kType, kTerms> source, const Band band,
                            arith::Enclosure* enclosures) {
    const int length = band.first.length;
    const int steps = (band.rows + kStepRows - 1) / kStepRows;
    // The last step may repeat some rows, so that it reads nothing outside the band.
    const auto first_row = [&](int step) {
      return step + 1 < steps ? step * kStepRows : band.rows - kStepRows;
    };
    Sum sums[kMaxBandRows / kStepRows][2];
    for (int k = 0; k < length; k += kStepColumns) {
      const int columns = length - k < kStepColumns ? length - k : kStepColumns;
      double factors[kStepColumns];
      if constexpr (kTerms == Terms::products)
        widen_factors<kType>(source.y + k * band.y_stride, band.y_stride, columns, factors);
      for (int i = 0; i < steps; ++i) {
        const Step<detail::BitsOf<kType>> step{source.x + k * band.x_stride + first_row(i), band.x_stride,
                                               factors, columns};
        if constexpr (kOneWord) {
          add_in_one_word<kType, kTerms>(step, sums[i]);
        } else {
          add_in_two_words<kType, kTerms>(step, sums[i]);
        }
      }
    }
    // In one word, the tail's own roundings are far below one more of a step's.
    const int roundings = (kOneWord ? kStepColumns : length) + 2;
    for (int i = 0; i < steps; ++i) {
      for (int row = 0; row < kStepRows; ++row) {
        const Sum& sum = sums[i][row / kWidth];
        const int lane = row % kWidth;
        const double bound = error_bound<Isa>(sum.magnitudes[lane], roundings);
        enclosures[first_row(i) + row] = {sum.head[lane], sum.tail[lane] - bound, sum.tail[lane] + bound};
      }
    }
  }
};

}  // namespace repro::cpu
