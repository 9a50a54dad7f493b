// Sums of one run of terms, for any vector width. As in simd_chains.hpp, all that runs depends on Isa, so
// that the linker cannot give one target's instructions to another.
#pragma once

#include <utility>

#include "kernels/arith/dispatch.hpp"
#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/cpu/target.hpp"

namespace repro::cpu {

// Isa also gives Doubles, `fma`, and loads that widen half a vector's bytes.
template <class Isa>
class SimdReduce {
 public:
  static double add_pairwise(const Run& run) {
    return with_source(run, [&](auto source) { return tree_root(source, run.length); });
  }

  static Estimate estimate(const Run& run, Precision precision) {
    return with_source(run, [&]<DType kType, Terms kTerms>(Source<kType, kTerms> source) {
      if (kType == DType::f64 || precision == Precision::two_words)
        return estimate_sum<true>(source, run.length);
      return estimate_sum < kType == DType::f64 > (source, run.length);
    });
  }

 private:
  using Floats = typename Isa::Floats;
  using Doubles = typename Isa::Doubles;

  template <class Vector>
  static constexpr int kLanes = sizeof(Vector) / sizeof(Vector{}[0]);

  template <class Vector>
  [[gnu::always_inline]] static Vector load(const void* address) {
    Vector vector;
    __builtin_memcpy(&vector, address, sizeof vector);
    return vector;
  }

  template <class Vector>
  [[gnu::always_inline]] static Vector magnitude(Vector vector) {
    using Words = typename Isa::Words;
    return reinterpret_cast<Vector>(reinterpret_cast<Words>(vector) & ~reinterpret_cast<Words>(-Vector{}));
  }

  template <DType kType, Terms kTerms>
  struct Source {
    using Element = detail::BitsOf<kType>;
    using Real = arith::TreeType<kType>;
    using Vector = std::conditional_t<kType == DType::f64, Doubles, Floats>;

    const Element* x;
    const Element* y;

    [[gnu::always_inline]] static Vector elements(const Element* first) {
      if constexpr (kType == DType::f16) {
        return Isa::widen_f16(first);
      } else if constexpr (kType == DType::bf16) {
        return reinterpret_cast<Floats>(Isa::widen_u16(first) << 16);
      } else {
        return load<Vector>(first);
      }
    }

    // `first` is in the half that is wanted of a whole vector of elements.
    [[gnu::always_inline]] static Doubles doubles(const Element* data, int first) {
      if constexpr (kType == DType::f64) {
        return elements(data + first);
      } else if constexpr (kType == DType::f32) {
        return Isa::widen_f32(data + first);
      } else {
        const Floats whole = elements(data + first / kLanes<Floats> * kLanes<Floats>);
        return Isa::widen_f32(reinterpret_cast<const float*>(&whole) + first % kLanes<Floats>);
      }
    }

    [[nodiscard, gnu::always_inline]] Vector terms(int first) const {
      if constexpr (kTerms == Terms::products) return elements(x + first) * elements(y + first);
      return kTerms == Terms::magnitudes ? magnitude(elements(x + first)) : elements(x + first);
    }

    // Calls visit(block) for each kBlock terms. Zeros complete the last.
    template <int kBlock, class Visit>
    [[gnu::always_inline]] void for_each_block(int length, const Visit& visit) const {
      constexpr bool kHasY = kTerms == Terms::products;
      const int whole = length / kBlock * kBlock;
      for (int first = 0; first < whole; first += kBlock) visit(Source{x + first, kHasY ? y + first : y});
      if (whole == length) return;
      Element last[kHasY ? 2 : 1][kBlock] = {};
      __builtin_memcpy(last[0], x + whole, (length - whole) * sizeof(Element));
      if constexpr (kHasY) __builtin_memcpy(last[1], y + whole, (length - whole) * sizeof(Element));
      visit(Source{last[0], last[kHasY ? 1 : 0]});
    }
  };

  template <class Work>
  static auto with_source(const Run& run, const Work& work) {
    return arith::with_dtype(run.input, [&]<DType kType>(std::integral_constant<DType, kType>) {
      const auto* x = static_cast<const detail::BitsOf<kType>*>(run.x);
      const auto* y = static_cast<const detail::BitsOf<kType>*>(run.y);
      switch (run.terms) {
        case Terms::values: return work(Source<kType, Terms::values>{x, y});
        case Terms::magnitudes: return work(Source<kType, Terms::magnitudes>{x, y});
        default: return work(Source<kType, Terms::products>{x, y});
      }
    });
  }

  // Where a lane finds the left or right term of its pair, among the lanes of two vectors. Shuffles are
  // cheapest within 16 bytes, so the first levels stay there.
  static consteval int pair_source(int lane, int side, int level_width, int lanes, int group) {
    if (level_width < group) {
      return lane % group / (group / 2) * lanes + lane / group * group + lane % (group / 2) * 2 + side;
    }
    return ((lane & level_width) != 0 ? lanes : 0) + (lane & ~level_width) + side * level_width;
  }

  template <int kWidth, class Vector, int... kLane>
  [[gnu::always_inline]] static Vector add_pairs(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
    constexpr int kGroup = 16 / sizeof(a[0]);
    return __builtin_shufflevector(a, b, pair_source(kLane, 0, kWidth, kLanes<Vector>, kGroup)...) +
           __builtin_shufflevector(a, b, pair_source(kLane, 1, kWidth, kLanes<Vector>, kGroup)...);
  }

  // One level of the tree for each doubling of kVectors. With a vector for each lane, lane i is the sum of
  // vector i.
  template <int kVectors, class From>
  [[gnu::always_inline]] static typename From::Vector fold(const From& source, int first) {
    constexpr int kWidth = kLanes<typename From::Vector>;
    if constexpr (kVectors == 1) {
      return source.terms(first);
    } else {
      return add_pairs<kVectors / 2>(fold<kVectors / 2>(source, first),
                                     fold<kVectors / 2>(source, first + kVectors / 2 * kWidth),
                                     std::make_integer_sequence<int, kWidth>{});
    }
  }

  template <DType kType, Terms kTerms>
  static double tree_root(const Source<kType, kTerms>& source, int length) {
    using Level = Source<arith::tree_dtype(kType), Terms::values>;
    constexpr int kWidth = kLanes<typename Level::Vector>;
    typename Level::Vector sums[kMaxRunLength / kWidth / kWidth];
    int count = 0;
    const auto add_block = [&](const auto& block) { sums[count++] = fold<kWidth>(block, 0); };
    source.template for_each_block<kWidth * kWidth>(length, add_block);
    for (length = (length - 1) / kWidth + 1; length > 1; length = (length - 1) / kWidth + 1) {
      count = 0;
      Level{reinterpret_cast<const typename Level::Element*>(sums), nullptr}
          .template for_each_block<kWidth * kWidth>(length, add_block);
    }
    return sums[0][0];
  }

  // `head` loses nothing. What goes to `tail` is added with rounding, and its magnitudes bound that error.
  template <class Real>
  struct Running {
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
        magnitudes += magnitude(value);
      }
    }

    [[gnu::always_inline]] void merge(const Running& other) {
      add_to_tail(add_to_head(other.head));
      tail += other.tail;
      magnitudes += other.magnitudes;
    }
  };

  template <bool kTwoWords, DType kType, Terms kTerms>
  static Estimate estimate_sum(const Source<kType, kTerms>& source, int length) {
    constexpr int kWidth = kLanes<Doubles>;
    constexpr int kChains = kTwoWords ? 2 : 4;
    constexpr bool kProductsRound = kType == DType::f64 && kTerms == Terms::products;
    Running<Doubles> chains[kChains];
    source.template for_each_block<kChains * kWidth>(
        length, [&](const auto& block) __attribute__((always_inline)) {
#pragma GCC unroll 4
          for (int chain = 0; chain < kChains; ++chain) {
            const Doubles x = block.doubles(block.x, chain * kWidth);
            const Doubles y = kTerms == Terms::products ? block.doubles(block.y, chain * kWidth) : x;
            const Doubles term = kTerms == Terms::products     ? x * y
                                 : kTerms == Terms::magnitudes ? magnitude(x)
                                                               : x;
            Doubles rest = kTwoWords ? chains[chain].add_to_head(term) : term;
            if constexpr (kProductsRound) rest += Isa::fma(x, y, -term);
            chains[chain].add_to_tail(rest);
          }
        });
#pragma GCC unroll 4
    for (int chain = 1; chain < kChains; ++chain) chains[0].merge(chains[chain]);
    Running<double> all;
#pragma GCC unroll 8
    for (int lane = 0; lane < kWidth; ++lane) {
      all.merge({chains[0].head[lane], chains[0].tail[lane], chains[0].magnitudes[lane]});
    }
    // Nothing in the tail was rounded more often than this, each time by at most 2^-53 of the magnitudes.
    // Twice that covers the bound's own roundings. A product's error may also underflow, by up to 2^-1075.
    const int roundings = length / (kChains * kWidth) + 2 * (kChains + kWidth + 1);
    return {all.head, all.tail, all.magnitudes * (roundings * 0x1p-52) + (kProductsRound ? 0x1p-1020 : 0)};
  }
};

}  // namespace repro::cpu
