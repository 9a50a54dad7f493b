// Exact sums of terms of any sizes. SIMD finds each term's integer and its bin, and scalar code adds it
// there.
#pragma once

#include "kernels/reduce/cpu/simd_terms.hpp"

namespace repro::cpu {

// As detail::PlainUpdate. Isa keeps each target's copy of `add_to_limb` apart.
template <class Isa>
struct LimbUpdate {
  static std::uint64_t add(std::uint64_t& word, std::uint64_t amount) { return (word += amount) - amount; }
};

// Prefetches what follows a run that streams. It may lie outside any array, so it has no pointers.
template <class Isa>
class NextRun {
 public:
  NextRun(const Run& run, int element_bytes)
      : x_(reinterpret_cast<std::intptr_t>(run.x) + run.length * element_bytes),
        to_y_(reinterpret_cast<std::intptr_t>(run.y) - reinterpret_cast<std::intptr_t>(run.x)),
        streams_(run.streams) {}

  template <Terms kTerms, int kBytes>
  [[gnu::always_inline]] void fetch() {
    if (!streams_) return;
    for (int line = 0; line < kBytes; line += 64) {
      into_l2(x_ + line);
      if constexpr (kTerms == Terms::products) into_l2(x_ + to_y_ + line);
    }
    x_ += kBytes;
  }

 private:
  [[gnu::always_inline]] static void into_l2(std::intptr_t address) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }

  std::intptr_t x_;
  std::intptr_t to_y_;
  bool streams_;
};

template <class Isa>
class SimdBins {
 public:
  // False, with nothing added, if a term is not finite.
  template <DType kType, Terms kTerms>
  static bool add(const TermSource<Isa, kType, kTerms>& source, int length, NextRun<Isa> next,
                  ExactSum& sum) {
    std::conditional_t<TermSource<Isa, kType, kTerms>::kProductsRound, ProductBins, ValueBins> bins;
    Bits specials{};
    source.template for_each_block<kBlock>(length, [&](const auto& block) __attribute__((always_inline)) {
      next.template fetch<kTerms, kBlock * sizeof *source.x>();
      bins.add(block, specials);
    });
    if (Isa::any(reinterpret_cast<typename Isa::Ints>(specials >> 63 != 0))) return false;
    bins.add_to(sum);
    return true;
  }

 private:
  using Doubles = typename Isa::Doubles;
  using Bits = typename WideLanes<Isa, std::uint64_t>::Vector;
  using Longs = typename WideLanes<Isa, std::int64_t>::Vector;
  using Int128 = detail::Int128;

  static constexpr int kWidth = kLanesOf<Doubles>;
  static constexpr int kBlock = 32;
  static constexpr int kBinBytes = 16;

  // Each magnitude is significand * 2^(position - 1074).
  struct Parts {
    // Sets the top bit of `specials` for an infinity or a NaN.
    [[gnu::always_inline]] Parts(Doubles values, Bits& specials) {
      constexpr std::uint64_t kOneBinade = std::uint64_t{1} << 52;
      const auto bits = reinterpret_cast<Bits>(values);
      const auto power = reinterpret_cast<Doubles>(bits & 2047 * kOneBinade);
      const Doubles least = Doubles{} + 0x1p-1022;
      specials |= reinterpret_cast<Bits>(power) + kOneBinade;
      const Bits field = reinterpret_cast<Bits>(power > least ? power : least) - kOneBinade;
      position = field >> 52;
      significand = reinterpret_cast<Bits>(magnitude<Isa>(values)) - field;
    }

    Bits position;
    Bits significand;
  };

  template <class Bin>
  [[gnu::always_inline]] static Bin& at(Bin* bins, std::uint64_t offset_bytes) {
    return *reinterpret_cast<Bin*>(reinterpret_cast<char*>(bins) + offset_bytes);
  }

  [[gnu::always_inline]] static void store(void* target, Bits vector) {
    __builtin_memcpy(target, &vector, sizeof vector);
  }

  // Adds to consecutive limbs. `carry` is what the last addition left for the limb in hand.
  struct LimbWriter {
    void add(Int128 amount) {
      carry += amount;
      sum.add_to_limb<LimbUpdate<Isa>>(limb++, static_cast<std::uint32_t>(carry));
      carry >>= 32;
    }
    void finish() {
      add(0);
      add(0);  // What is left of the greatest bins now fits a limb.
      sum.add_to_limb<LimbUpdate<Isa>>(limb, static_cast<std::int64_t>(carry));
    }

    ExactSum& sum;
    int limb;
    Int128 carry = 0;
  };

  // Each limb has bins for each sign. A term adds its low 32 bits to one word, and up to 52 to the other.
  class ValueBins {
   public:
    [[gnu::always_inline]] void add(const auto& block, Bits& specials) {
      static_assert(sizeof(Pair) == kBinBytes && kCopies * kBinBytes == 32);
      constexpr std::make_integer_sequence<int, kWidth> kEachLane;
      alignas(Bits) Pair pairs[2][kBlock / 2];
      alignas(Bits) std::uint64_t offsets[kBlock];
#pragma GCC unroll 2
      for (int i = 0; i < kBlock; i += kWidth) {
        const Doubles terms = block.wide_terms(i);
        const Parts parts(terms, specials);
        const Bits position = parts.position + kLeastPosition % 32;
        const Bits shift = position & 31;
        const Bits low = parts.significand << shift & 0xFFFFFFFF;
        const Bits high = parts.significand >> (32 - shift);
        store(&pairs[0][i / 2], paired<0>(low, high, kEachLane));
        store(&pairs[1][i / 2], paired<1>(low, high, kEachLane));
        store(offsets + i, 2 * (position - shift) | (reinterpret_cast<Bits>(terms) >> 58 & 32));
      }
#pragma GCC unroll 8
      for (int i = 0; i < kBlock / 2; ++i) {
        for (int copy = 0; copy < kCopies; ++copy)
          at(&bins_[0][0][copy], offsets[2 * i + copy]) += pairs[copy][i];
      }
    }

    [[gnu::noinline]] void add_to(ExactSum& sum) const {
      LimbWriter writer{sum, kLeastPosition / 32};
      for (const auto& [plus, minus] : bins_)
        writer.add(value_of(plus[0] + plus[1]) - value_of(minus[0] + minus[1]));
      writer.finish();
    }

   private:
    using Pair [[gnu::vector_size(16)]] = std::uint64_t;
    static_assert(kMaxRunLength <= 1 << (64 - 52));
    static constexpr int kLeastPosition = -1074 - ExactSum::kUnit;
    // Neighbouring terms are often alike, and would wait for each other's additions.
    static constexpr int kCopies = 2;

    template <int kOdd, int... kLane>
    [[gnu::always_inline]] static Bits paired(Bits low, Bits high, std::integer_sequence<int, kLane...>) {
      return __builtin_shufflevector(low, high, (kLane % 2 * kWidth + kLane / 2 * 2 + kOdd)...);
    }
    static Int128 value_of(Pair pair) { return (Int128{pair[1]} << 32) + pair[0]; }

    Pair bins_[2048 / 32 + 1][2][kCopies] = {};
  };

  // Each limb has four bins, for eight exponents each.
  class ProductBins {
   public:
    [[gnu::always_inline]] void add(const auto& block, Bits& specials) {
      alignas(Bits) std::int64_t left[kBlock];
      alignas(Bits) std::int64_t right[kBlock];
      alignas(Bits) std::uint64_t offsets[kBlock];
#pragma GCC unroll 2
      for (int i = 0; i < kBlock; i += kWidth) {
        const Doubles x = block.doubles(block.x, i);
        const Doubles y = block.doubles(block.y, i);
        const Parts of_x(x, specials);
        const Parts of_y(y, specials);
        const Bits position = of_x.position + of_y.position;
        const auto is_negative =
            reinterpret_cast<Longs>(reinterpret_cast<Bits>(x) ^ reinterpret_cast<Bits>(y)) < 0;
        store(left + i, of_x.significand << (position & 7));
        store(right + i, is_negative ? -of_y.significand : of_y.significand);
        store(offsets + i, position / 8 * kBinBytes);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kBlock; ++i) at(bins_[0], offsets[i]) += Int128{left[i]} * right[i];
    }

    [[gnu::noinline]] void add_to(ExactSum& sum) const {
      LimbWriter writer{sum, 0};
      for (const auto& bins : bins_) {
        Int128 low = 0;
        Int128 high = 0;
        if ((bins[0] | bins[1] | bins[2] | bins[3]) != 0) {
          for (int i = 3; i >= 0; --i) {
            low = (low << 8) + static_cast<std::uint64_t>(bins[i]);
            high = (high << 8) + (bins[i] >> 64);
          }
        }
        writer.add(low);
        writer.carry += high << 32;
      }
      writer.finish();
    }

   private:
    static_assert(ExactSum::kUnit == 2 * -1074 && kMaxRunLength <= 1 << (125 - 2 * 53 - 7));

    Int128 bins_[4096 / 32][4] = {};
  };
};

}  // namespace repro::cpu
