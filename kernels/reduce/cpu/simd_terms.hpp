// What the SIMD kernels of sums share: terms of any type as vectors, and sums in two words.
#pragma once

#include "kernels/arith/dispatch.hpp"
#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/reduce/cpu/kernels.hpp"

namespace repro::cpu {

// 64-bit integers in the lanes of Isa's Doubles.
template <class Isa, class Integer>
struct WideLanes {
  using Vector [[gnu::vector_size(sizeof(typename Isa::Doubles))]] = Integer;
};

template <class Vector>
inline constexpr int kLanesOf = sizeof(Vector) / sizeof(Vector{}[0]);

template <class Isa, class Vector>
[[gnu::always_inline]] inline Vector magnitude(Vector vector) {
  using Words = typename Isa::Words;
  return reinterpret_cast<Vector>(reinterpret_cast<Words>(vector) & ~reinterpret_cast<Words>(-Vector{}));
}

// Isa also gives Doubles, `fma`, `multiply_add` (fused where that is fast), and loads that widen half a
// vector's bytes.
template <class Isa, DType kType, Terms kTerms>
struct TermSource {
  using Floats = typename Isa::Floats;
  using Doubles = typename Isa::Doubles;
  using Element = detail::BitsOf<kType>;
  using Real = arith::TreeType<kType>;
  using Vector = std::conditional_t<kType == DType::f64, Doubles, Floats>;

  // f64 holds every other term exactly.
  static constexpr bool kProductsRound = kType == DType::f64 && kTerms == Terms::products;

  const Element* x;
  const Element* y;
  bool streams = false;

  [[gnu::always_inline]] static Vector elements(const Element* first) {
    if constexpr (kType == DType::f16) {
      return Isa::widen_f16(first);
    } else if constexpr (kType == DType::bf16) {
      return reinterpret_cast<Floats>(Isa::widen_u16(first) << 16);
    } else {
      Vector vector;
      __builtin_memcpy(&vector, first, sizeof vector);
      return vector;
    }
  }

  // `first` is in the half that is wanted of a whole vector of elements.
  [[gnu::always_inline]] static Doubles doubles(const Element* data, int first) {
    if constexpr (kType == DType::f64) {
      return elements(data + first);
    } else if constexpr (kType == DType::f32) {
      return Isa::widen_f32(data + first);
    } else {
      const Floats whole = elements(data + first / kLanesOf<Floats> * kLanesOf<Floats>);
      return Isa::widen_f32(reinterpret_cast<const float*>(&whole) + first % kLanesOf<Floats>);
    }
  }

  [[nodiscard, gnu::always_inline]] Vector terms(int first) const {
    if constexpr (kTerms == Terms::products) return elements(x + first) * elements(y + first);
    return kTerms == Terms::magnitudes ? magnitude<Isa>(elements(x + first)) : elements(x + first);
  }

  [[nodiscard, gnu::always_inline]] Doubles wide_terms(int first) const {
    if constexpr (kTerms == Terms::products) return doubles(x, first) * doubles(y, first);
    return kTerms == Terms::magnitudes ? magnitude<Isa>(doubles(x, first)) : doubles(x, first);
  }

  // What `wide_terms` rounded away, unless that underflows.
  [[nodiscard, gnu::always_inline]] Doubles product_errors(int first) const {
    return Isa::fma(doubles(x, first), doubles(y, first), -wide_terms(first));
  }

  // Rounds once. Only a product of f64 needs the fusing.
  [[nodiscard, gnu::always_inline]] Doubles add_terms(int first, Doubles addend) const {
    const Doubles value = doubles(x, first);
    if constexpr (kTerms != Terms::products) {
      return addend + (kTerms == Terms::magnitudes ? magnitude<Isa>(value) : value);
    } else if constexpr (kType == DType::f64) {
      return Isa::fma(value, doubles(y, first), addend);
    } else {
      return Isa::multiply_add(value, doubles(y, first), addend);
    }
  }

  // The processor's own prefetch stops at each page, and these loops are too long for it to look past that.
  template <int kBlock>
  [[gnu::always_inline]] static void prefetch(const Element* block) {
    constexpr int kAheadBytes = 8192;
    constexpr int kIntoL2 = 2;
    for (std::size_t line = 0; line < kBlock * sizeof(Element); line += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(block) + line + kAheadBytes, 0, kIntoL2);
    }
  }

  // Calls visit(block) for each kBlock terms. Zeros complete the last.
  template <int kBlock, class Visit>
  [[gnu::always_inline]] void for_each_block(int length, const Visit& visit) const {
    constexpr bool kHasY = kTerms == Terms::products;
    const int whole = length / kBlock * kBlock;
    for (int first = 0; first < whole; first += kBlock) {
      if (streams) prefetch<kBlock>(x + first);
      if (streams && kHasY) prefetch<kBlock>(y + first);
      visit(TermSource{x + first, kHasY ? y + first : y});
    }
    if (whole == length) return;
    Element last[kHasY ? 2 : 1][kBlock] = {};
    __builtin_memcpy(last[0], x + whole, (length - whole) * sizeof(Element));
    if constexpr (kHasY) __builtin_memcpy(last[1], y + whole, (length - whole) * sizeof(Element));
    visit(TermSource{last[0], last[kHasY ? 1 : 0]});
  }
};

template <class Isa, class Work>
auto with_source(const Run& run, const Work& work) {
  return arith::with_dtype(run.input, [&]<DType kType>(std::integral_constant<DType, kType>) {
    const auto* x = static_cast<const detail::BitsOf<kType>*>(run.x);
    const auto* y = static_cast<const detail::BitsOf<kType>*>(run.y);
    switch (run.terms) {
      case Terms::values: return work(TermSource<Isa, kType, Terms::values>{x, y, run.streams});
      case Terms::magnitudes: return work(TermSource<Isa, kType, Terms::magnitudes>{x, y, run.streams});
      case Terms::products: break;
    }
    return work(TermSource<Isa, kType, Terms::products>{x, y, run.streams});
  });
}

// `head` loses nothing. What goes to `tail` is added with rounding, and its magnitudes bound that error.
template <class Isa, class Real>
struct TwoWordSum {
  Real head{};
  Real tail{};
  Real magnitudes{};

  // Returns what does not fit.
  [[gnu::always_inline]] Real add_to_head(Real value) {
    const Real sum = head + value;
    const Real from_value = sum - head;
    const Real error = (head - (sum - from_value)) + (value - from_value);
    head = sum;
    return error;
  }

  [[gnu::always_inline]] void add_to_tail(Real value) {
    tail += value;
    if constexpr (std::is_same_v<Real, double>) {
      magnitudes += __builtin_fabs(value);
    } else {
      magnitudes += magnitude<Isa>(value);
    }
  }
};

// For a sum in which nothing was rounded more often than `roundings`, each time by at most 2^-53 of its
// terms' magnitudes. Twice that covers the roundings in the magnitudes and in the bound.
template <class Isa>
double error_bound(double magnitudes, int roundings) {
  return magnitudes * (roundings * 0x1p-52);
}

}  // namespace repro::cpu
