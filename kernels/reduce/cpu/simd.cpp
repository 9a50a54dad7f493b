// Sums of one run of terms, for any vector width.
#include <utility>

#include "kernels/cpu/this_isa.hpp"
#include "kernels/reduce/cpu/simd_bands.hpp"
#include "kernels/reduce/cpu/simd_integers.hpp"

namespace repro::cpu {

template <class Isa>
class SimdReduce {
 public:
  static double add_pairwise(const Run& run) {
    return with_source<Isa>(run, [&](auto source) { return tree_root(source, run.length); });
  }

  static arith::Enclosure estimate(const Run& run, Precision precision) {
    return with_source<Isa>(run, [&]<DType kType, Terms kTerms>(Source<kType, kTerms> source) {
      if constexpr (kType != DType::f64) {
        if (precision == Precision::one_word) return estimate_in_one_word(source, run.length);
      }
      arith::Enclosure sum{};
      if (precision == Precision::anchored && estimate_from_anchor(source, run.length, sum)) return sum;
      return estimate_in_two_words(source, run.length);
    });
  }

 private:
  using Floats = typename Isa::Floats;
  using Doubles = typename Isa::Doubles;
  template <DType kType, Terms kTerms>
  using Source = TermSource<Isa, kType, kTerms>;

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
    return __builtin_shufflevector(a, b, pair_source(kLane, 0, kWidth, kLanesOf<Vector>, kGroup)...) +
           __builtin_shufflevector(a, b, pair_source(kLane, 1, kWidth, kLanesOf<Vector>, kGroup)...);
  }

  // One level of the tree for each doubling of kVectors. With a vector for each lane, lane i is the sum of
  // vector i.
  template <int kVectors, class From>
  [[gnu::always_inline]] static typename From::Vector fold(const From& source, int first) {
    constexpr int kWidth = kLanesOf<typename From::Vector>;
    if constexpr (kVectors == 1) {
      return source.terms(first);
    } else {
      // As an argument, it might be read second, and memory streams best in order.
      const auto left = fold<kVectors / 2>(source, first);
      return add_pairs<kVectors / 2>(left, fold<kVectors / 2>(source, first + kVectors / 2 * kWidth),
                                     std::make_integer_sequence<int, kWidth>{});
    }
  }

  template <DType kType, Terms kTerms>
  static double tree_root(const Source<kType, kTerms>& source, int length) {
    using Level = Source<arith::tree_dtype(kType), Terms::values>;
    constexpr int kWidth = kLanesOf<typename Level::Vector>;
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

  template <int kWidth = 1, class Vector>
  [[gnu::always_inline]] static double add_lanes(Vector vector) {
    if constexpr (kWidth == kLanesOf<Vector>) {
      return vector[0];
    } else {
      return add_lanes<2 * kWidth>(
          add_pairs<kWidth>(vector, vector, std::make_integer_sequence<int, kLanesOf<Vector>>{}));
    }
  }

  // The terms are exact in f64. Their magnitudes need only f32, which has twice the lanes. Those of products
  // add up to at most the product of the two norms, which takes fewer instructions.
  template <DType kType, Terms kTerms>
  static arith::Enclosure estimate_in_one_word(const Source<kType, kTerms>& source, int length) {
    constexpr int kWidth = kLanesOf<Doubles>;
    constexpr int kChains = 4;
    Doubles sums[kChains] = {};
    Floats x_sizes[kChains / 2] = {};
    Floats y_sizes[kChains / 2] = {};
    source.template for_each_block<kChains * kWidth>(
        length, [&](const auto& block) __attribute__((always_inline)) {
#pragma GCC unroll 4
          for (int chain = 0; chain < kChains; ++chain)
            sums[chain] = block.add_terms(chain * kWidth, sums[chain]);
#pragma GCC unroll 2
          for (int chain = 0; chain < kChains / 2; ++chain) {
            const Floats x = block.elements(block.x + 2 * chain * kWidth);
            if constexpr (kTerms == Terms::products) {
              const Floats y = block.elements(block.y + 2 * chain * kWidth);
              x_sizes[chain] = Isa::multiply_add(x, x, x_sizes[chain]);
              y_sizes[chain] = Isa::multiply_add(y, y, y_sizes[chain]);
            } else {
              x_sizes[chain] += magnitude<Isa>(x);
            }
          }
        });
    double all = add_lanes(x_sizes[0] + x_sizes[1]);
    if constexpr (kTerms == Terms::products) {
      const double underflow = length * 0x1p-149;
      all = __builtin_sqrt((all + underflow) * (add_lanes(y_sizes[0] + y_sizes[1]) + underflow));
    }
    const double bound = error_bound<Isa>(all, length / (kChains * kWidth) + 6);
    return {add_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])), -bound, bound};
  }

  // Each head starts from a number far above the terms. While it keeps that anchor's leading bits, it moves
  // by exact steps, and what a step leaves of its term is at most half a unit. So two words take four
  // operations, and need no magnitudes. The anchor is a guess from the first terms: false if it did not hold.
  template <DType kType, Terms kTerms>
  static bool estimate_from_anchor(const Source<kType, kTerms>& source, int length, arith::Enclosure& sum) {
    using Bits = typename WideLanes<Isa, std::uint64_t>::Vector;
    constexpr int kWidth = kLanesOf<Doubles>;
    constexpr int kChains = 4;
    constexpr int kMovingBits = 47;  // so that the 32 heads' moves add up exactly
    static_assert(kChains * kWidth <= 1 << (52 - kMovingBits));
    if (length < kLeastAnchoredLength) return false;

    Doubles first_sizes{};
    for (int chain = 0; chain < kChains; ++chain)
      first_sizes += magnitude<Isa>(source.add_terms(chain * kWidth, Doubles{}));
    const double size = add_lanes(first_sizes);
    // Within these nothing overflows, and the bound covers a product's underflow.
    const bool is_moderate = size >= 0x1p-900 && size <= 0x1p900;
    if (!is_moderate) return false;
    const double binade =
        0x1p15 * __builtin_bit_cast(double, __builtin_bit_cast(std::uint64_t, size) >> 52 << 52);
    const double unit = binade * 0x1p-52;
    const Doubles anchor = Doubles{} + (binade + unit * (std::uint64_t{1} << (kMovingBits - 1)));

    Doubles heads[kChains] = {anchor, anchor, anchor, anchor};
    Doubles tails[kChains] = {};
    Bits moved{};
    source.template for_each_block<kChains * kWidth>(
        length, [&](const auto& block) __attribute__((always_inline)) {
#pragma GCC unroll 4
          for (int chain = 0; chain < kChains; ++chain) {
            const Doubles next = block.add_terms(chain * kWidth, heads[chain]);
            tails[chain] += block.add_terms(chain * kWidth, heads[chain] - next);
            moved |= reinterpret_cast<Bits>(next) ^ reinterpret_cast<Bits>(anchor);
            heads[chain] = next;
          }
        });
    if (Isa::any(reinterpret_cast<typename Isa::Ints>(moved >> kMovingBits != 0))) return false;

    for (Doubles& head : heads) head -= anchor;
    const double tail = add_lanes((tails[0] + tails[1]) + (tails[2] + tails[3]));
    const double bound = error_bound<Isa>(length * (unit / 2), length / (kChains * kWidth) + 8);
    sum = {add_lanes((heads[0] + heads[1]) + (heads[2] + heads[3])), tail - bound, tail + bound};
    return true;
  }

  static bool has_only_zero_terms(const Source<DType::f64, Terms::products>& source, int length) {
    decltype(Doubles{} != 0) found{};
    source.template for_each_block<kLanesOf<Doubles>>(
        length, [&](const auto& block) __attribute__((always_inline)) {
          found |= (block.elements(block.x) != 0) & (block.elements(block.y) != 0);
        });
    return !Isa::any(reinterpret_cast<typename Isa::Ints>(found));
  }

  template <DType kType, Terms kTerms>
  static arith::Enclosure estimate_in_two_words(const Source<kType, kTerms>& source, int length) {
    constexpr int kWidth = kLanesOf<Doubles>;
    constexpr bool kProductsRound = Source<kType, kTerms>::kProductsRound;
    TwoWordSum<Isa, Doubles> chains[2];
    source.template for_each_block<2 * kWidth>(length, [&](const auto& block) __attribute__((always_inline)) {
#pragma GCC unroll 2
      for (int chain = 0; chain < 2; ++chain) {
        Doubles rest = chains[chain].add_to_head(block.wide_terms(chain * kWidth));
        if constexpr (kProductsRound) rest += block.product_errors(chain * kWidth);
        chains[chain].add_to_tail(rest);
      }
    });
    TwoWordSum<Isa, Doubles>& lanes = chains[0];
    lanes.add_to_tail(lanes.add_to_head(chains[1].head));
    TwoWordSum<Isa, double> all{lanes.head[0], add_lanes(lanes.tail + chains[1].tail),
                                add_lanes(lanes.magnitudes + chains[1].magnitudes)};
#pragma GCC unroll 8
    for (int lane = 1; lane < kWidth; ++lane) all.add_to_tail(all.add_to_head(lanes.head[lane]));
    // A product's error may also underflow, by up to 2^-1075.
    bool may_underflow = false;
    if constexpr (kProductsRound) may_underflow = all.head != 0 || !has_only_zero_terms(source, length);
    const double bound = error_bound<Isa>(all.magnitudes, length / (2 * kWidth) + kWidth + 8) +
                         (may_underflow ? 0x1p-1020 : 0);
    return {all.head, all.tail - bound, all.tail + bound};
  }
};

template <>
const SumKernels& compiled_kernels<SumKernels, ThisIsa::kTarget>() {
  static constexpr SumKernels kKernels{SimdReduce<ThisIsa>::add_pairwise, SimdReduce<ThisIsa>::estimate,
                                       SimdBands<ThisIsa>::estimate, SimdIntegers<ThisIsa>::add};
  return kKernels;
}

}  // namespace repro::cpu
