// Tensor-core blocks in SIMD, one output to a lane.
//
// f32 holds a product of 16-bit numbers exactly, and converting it to int32 truncates, so a term costs two
// multiplications, a conversion and an addition. Lanes near the ends of f32's or int32's range are redone by
// the general rule.
//
// Each target's source file includes this with its own compiler flags. Everything here is a member of a
// template over that file's private Isa, and calls no shared inline function at run time: the linker could
// otherwise give one target's instructions to another.
#pragma once

#include "kernels/arith/tensor_core_block.hpp"
#include "kernels/cpu/panel.hpp"

namespace repro::cpu {

// Isa gives the vector types Floats, Ints, Words (unsigned) and Shorts, `any` of a mask, and `abs`.
template <class Isa>
class SimdChains {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Words = typename Isa::Words;
  using Shorts = typename Isa::Shorts;

  static constexpr int kLanes = sizeof(Floats) / sizeof(float);
  static constexpr int kRows = 4;
  static constexpr int kVectors = 2;
  static_assert(kStripRows % kRows == 0 && kStripRows % (kVectors * kLanes) == 0);

  // Stand-ins for exponents. A zero never sets a block's exponent, and infinity or NaN sets it out of range
  // even when multiplied by zero.
  static constexpr int kZeroExponent = -2000;
  static constexpr int kSpecialExponent = 8000;
  // Within these, the scale factors are normal, no sum overflows, and a product that underflows in f32 would
  // be truncated to zero anyway.
  static constexpr int kLeastExponent = -100;
  static constexpr int kGreatestExponent = 120;
  // The products alone fit int32, and c is below 2^26 units: a total that wrapped is at least this large.
  static constexpr std::uint32_t kDoubtfulUnits = (1U << 31) - (1U << 26);

  template <class Vector>
  static Vector load(const void* source) {
    Vector vector;
    __builtin_memcpy(&vector, source, sizeof vector);
    return vector;
  }

  template <class Vector>
  static void store(void* target, Vector vector) {
    __builtin_memcpy(target, &vector, sizeof vector);
  }

  template <class To, class From>
  static To as(From vector) {
    return __builtin_bit_cast(To, vector);
  }

  template <class Vector>
  static Vector max(Vector left, Vector right) {
    return left > right ? left : right;
  }

  // `bits` holds one element in the low half of each lane. Returns its exponent.
  template <DType kInput>
  static Words decode_lanes(Ints bits, float* values) {
    constexpr int kFractionBits = arith::fraction_bits(kInput);
    constexpr int kBias = 1 - arith::min_exponent(kInput);
    const Ints magnitude = bits & 0x7FFF;
    const Ints field = magnitude >> kFractionBits;
    const Ints special = field == 2 * kBias + 1;
    Ints widened = magnitude << (arith::kF32FractionBits - kFractionBits);
    if constexpr (kInput == DType::f16) {
      const Ints subnormal = as<Ints>(__builtin_convertvector(magnitude, Floats) * 0x1p-24F);
      widened = field == 0 ? subnormal : widened + ((arith::kF32Bias - kBias) << arith::kF32FractionBits);
      widened |= special & static_cast<int>(arith::kF32Infinity);
    }
    store(values, as<Words>(widened) | as<Words>(bits & 0x8000) << 16);
    const Ints exponent = special ? Ints{} + kSpecialExponent : max(field, Ints{} + 1) - kBias;
    return as<Words>(magnitude == 0 ? Ints{} + kZeroExponent : exponent);
  }

  template <DType kInput>
  static void decode_as(const Panel& panel) {
    const int lines = (panel.rows + kStripRows - 1) / kStripRows * panel.depth / 2;
    std::uint32_t* pairs = panel.pairs;
    float* values = panel.values;
    for (int line = 0; line < lines; ++line, pairs += kStripRows, values += 2 * kStripRows) {
      for (int row = 0; row < kStripRows; row += kLanes) {
        const auto bits = load<Ints>(pairs + row);
        const Words low = decode_lanes<kInput>(bits, values + row);
        const Words high = decode_lanes<kInput>(bits >> 16, values + kStripRows + row);
        store(pairs + row, (low & 0xFFFF) | high << 16);
      }
    }
  }

  // A tile's rows of one panel, at the block in hand.
  struct Cursor {
    const float* values;
    const std::uint32_t* pairs;
  };

  static Cursor first_block(const Panel& panel, int row) {
    const int strip = row / kStripRows * kStripRows * panel.depth;
    return {panel.values + strip + row % kStripRows, panel.pairs + strip / 2 + row % kStripRows};
  }

  template <class Vector>
  using Tile = Vector[kRows][kVectors];

  // The greatest exponent among each lane's products. Two k go at once, in 16 bits each.
  template <int kLength>
  static void product_exponents(Cursor a, Cursor b, Tile<Ints>& exponents) {
    const auto sum = [&](std::ptrdiff_t pair, int row, int vector) {
      return as<Shorts>(Words{} + a.pairs[pair * kStripRows + row]) +
             load<Shorts>(b.pairs + pair * kStripRows + vector * kLanes);
    };
    Tile<Shorts> greatest;
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      greatest[i / kVectors][i % kVectors] = sum(0, i / kVectors, i % kVectors);
    }
    // Unrolled, GCC would load everything first and spill it.
#pragma GCC unroll 1
    for (int pair = 1; pair < kLength / 2; ++pair) {
#pragma GCC unroll 8
      for (int i = 0; i < kRows * kVectors; ++i) {
        Shorts& best = greatest[i / kVectors][i % kVectors];
        best = max(best, sum(pair, i / kVectors, i % kVectors));
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      const Shorts best = greatest[i / kVectors][i % kVectors];
      exponents[i / kVectors][i % kVectors] = as<Ints>(max(best, as<Shorts>(as<Words>(best) << 16))) >> 16;
    }
  }

  static Words to_units(Floats scaled) { return as<Words>(__builtin_convertvector(scaled, Ints)); }

  // Returns whether a lane is in doubt. If none is, the sums have advanced; else `next` has the lanes that
  // hold.
  template <Arithmetic kArithmetic>
  static bool try_block(Cursor a, Cursor b, const Sums& sums, Tile<Floats>& next, Tile<Ints>& doubts) {
    constexpr arith::BlockRule kRule = arith::block_rule(kArithmetic);
    constexpr int kShift = arith::kF32FractionBits;
    // The bits of 2^n and of 2^-n add up to this.
    constexpr std::uint32_t kTwiceOne = 2U * arith::kF32Bias << kShift;

    Tile<Ints> exponents;
    product_exponents<kRule.length>(a, b, exponents);
    Tile<Floats> scales;
    Tile<Words> units;
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int vector = i % kVectors;
      const auto c = load<Floats>(sums.data + row * sums.stride + vector * kLanes);
      const Ints field =
          max(exponents[row][vector] + arith::kF32Bias, as<Ints>(as<Words>(c) << 1 >> (kShift + 1)));
      doubts[row][vector] =
          as<Words>(field - (kLeastExponent + arith::kF32Bias)) > kGreatestExponent - kLeastExponent;
      scales[row][vector] =
          as<Floats>(kTwiceOne + (kRule.fraction_bits << kShift) - (as<Words>(field) << kShift));
      units[row][vector] = to_units(c * scales[row][vector]);
    }
#pragma GCC unroll 1
    for (int k = 0; k < kRule.length; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int row = i / kVectors;
        const int vector = i % kVectors;
        const Floats product =
            a.values[k * kStripRows + row] * load<Floats>(b.values + k * kStripRows + vector * kLanes);
        units[row][vector] += to_units(product * scales[row][vector]);
      }
    }
    Ints any_doubt{};
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int vector = i % kVectors;
      const Words total = units[row][vector];
      const Words magnitude = Isa::abs(total);
      doubts[row][vector] |= magnitude >= kDoubtfulUnits;
      any_doubt |= doubts[row][vector];
      // With the bit after the leading 24 cleared, rounding to nearest truncates.
      const Floats truncated = __builtin_convertvector(as<Ints>(magnitude & ~(magnitude >> 24)), Floats);
      const auto signed_unit =
          as<Floats>((kTwiceOne - as<Words>(scales[row][vector])) | (total & arith::kF32Sign));
      next[row][vector] = truncated * signed_unit;
    }
    return Isa::any(any_doubt);
  }

  template <Arithmetic kArithmetic>
  [[gnu::noinline]] static void settle_doubts(Cursor a, Cursor b, const Sums& sums, DType input) {
    constexpr int kLength = arith::block_rule(kArithmetic).length;
    Tile<Floats> next;
    Tile<Ints> doubts;
    Tile<Ints> exponents;
    try_block<kArithmetic>(a, b, sums, next, doubts);
    product_exponents<kLength>(a, b, exponents);
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int vector = i % kVectors;
      float* c = sums.data + row * sums.stride + vector * kLanes;
      // Sparse and masked inputs make these two common: a NaN stays, and zero products leave c as it is.
      const auto old = load<Floats>(c);
      const Ints is_nan = (as<Words>(old) & ~arith::kF32Sign) > arith::kF32Infinity;
      const Ints unchanged = is_nan | (exponents[row][vector] < kZeroExponent / 2);
      store(c, doubts[row][vector] ? old : next[row][vector]);
      const Ints redo = doubts[row][vector] & ~unchanged;
      if (!Isa::any(redo)) continue;
      for (int lane = 0; lane < kLanes; ++lane) {
        if (redo[lane] == 0) continue;
        c[lane] =
            general_block(a.values + row, b.values + vector * kLanes + lane, c[lane], input, kArithmetic);
      }
    }
  }

  template <Arithmetic kArithmetic>
  [[gnu::flatten]] static void advance_tile(Cursor a, Cursor b, int depth, Sums sums, DType input) {
    constexpr int kLength = arith::block_rule(kArithmetic).length;
    for (int k = 0; k < depth; k += kLength) {
      Tile<Floats> next;
      Tile<Ints> doubts;
      if (try_block<kArithmetic>(a, b, sums, next, doubts)) [[unlikely]] {
        settle_doubts<kArithmetic>(a, b, sums, input);
      } else {
#pragma GCC unroll 8
        for (int i = 0; i < kRows * kVectors; ++i) {
          store(sums.data + i / kVectors * sums.stride + i % kVectors * kLanes,
                next[i / kVectors][i % kVectors]);
        }
      }
      a = {a.values + kLength * kStripRows, a.pairs + kLength / 2 * kStripRows};
      b = {b.values + kLength * kStripRows, b.pairs + kLength / 2 * kStripRows};
    }
  }

 public:
  static void decode(const Panel& panel, DType input) {
    input == DType::bf16 ? decode_as<DType::bf16>(panel) : decode_as<DType::f16>(panel);
  }

  static void advance_chains(const Panel& a, const Panel& b, const Sums& sums, DType input,
                             Arithmetic arithmetic) {
    const auto advance = arithmetic == Arithmetic::hopper ? advance_tile<Arithmetic::hopper>
                                                          : advance_tile<Arithmetic::ampere>;
    for (int col = 0; col < b.rows; col += kVectors * kLanes) {
      for (int row = 0; row < a.rows; row += kRows) {
        advance(first_block(a, row), first_block(b, col), a.depth,
                {sums.data + row * sums.stride + col, sums.stride}, input);
      }
    }
  }
};

}  // namespace repro::cpu
