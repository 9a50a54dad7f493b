// Tensor-core blocks in SIMD, one output to a lane.
//
// f32 holds a product of 8-bit, 16-bit or tf32 numbers exactly, and converting it to int32 truncates, so a
// term costs two multiplications, a conversion and an addition. Lanes near the ends of f32's or int32's range
// are redone by the general rule.
#pragma once

#include "kernels/cpu/simd_slabs.hpp"
#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// Isa also gives Shorts, `any` of a mask, and `abs`.
template <class Isa>
class SimdChains {
  using Slabs = SimdSlabs<Isa, float>;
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
    return Slabs::template load<Vector>(source);
  }

  template <class To, class From>
  static To as(From vector) {
    return __builtin_bit_cast(To, vector);
  }

  template <class Vector>
  static Vector max(Vector left, Vector right) {
    return left > right ? left : right;
  }

  // A slab as strips. Rows are innermost, so that they fill a vector's lanes.
  struct Panel {
    float* values;         // [strip][k][row]
    std::uint32_t* pairs;  // [strip][k / 2][row]: the exponents of two neighbours in k
    int depth;
  };

  // Masks the values, and returns their exponents.
  static Words decode_lanes(float* values, const arith::FactorRule& rule) {
    const Words bits = load<Words>(values) & rule.mask;
    Slabs::store(values, bits);
    const auto magnitude = as<Ints>(bits & ~arith::kF32Sign);
    const Ints exponent =
        max((magnitude >> arith::kF32FractionBits) - arith::kF32Bias, Ints{} + rule.least_exponent);
    return as<Words>(magnitude == 0               ? Ints{} + kZeroExponent
                     : exponent > arith::kF32Bias ? Ints{} + kSpecialExponent
                                                  : exponent);
  }

  // Fills a panel for tiles of `tile_rows`, and moves `memory` past it.
  static Panel make_panel(const Slab& slab, int tile_rows, int depth, arith::FactorRule rule,
                          float*& memory) {
    const int rows = Slabs::round_up(slab.rows, tile_rows > kLanes ? tile_rows : kLanes);
    const int size = Slabs::round_up(rows, kStripRows) * depth;
    const Panel panel{memory, reinterpret_cast<std::uint32_t*>(memory + size), depth};
    memory += size + size / 2;
    Slabs::pack(slab, rows, {panel.values, kStripRows, depth});
    Ints lanes{};
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
    for (int row = 0; row < rows; row += kLanes) {
      // Rows of padding get the exponent 0: that of a zero would leave the fast path.
      const auto wanted = as<Words>(lanes + row < slab.rows);
      const int strip = row / kStripRows * kStripRows * depth;
      float* values = panel.values + strip + row % kStripRows;
      std::uint32_t* pairs = panel.pairs + strip / 2 + row % kStripRows;
      for (int k = 0; k < depth; k += 2, values += 2 * kStripRows, pairs += kStripRows) {
        const Words low = decode_lanes(values, rule);
        Slabs::store(pairs, ((low & 0xFFFF) | decode_lanes(values + kStripRows, rule) << 16) & wanted);
      }
    }
    return panel;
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
  static void product_exponents(Cursor a, Cursor b, int length, Tile<Ints>& exponents) {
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
    for (int pair = 1; pair < length / 2; ++pair) {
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
  static bool try_block(Cursor a, Cursor b, const Sums<float>& sums, const arith::BlockRule& rule,
                        Tile<Floats>& next, Tile<Ints>& doubts) {
    constexpr int kShift = arith::kF32FractionBits;
    // The bits of 2^n and of 2^-n add up to this.
    constexpr std::uint32_t kTwiceOne = 2U * arith::kF32Bias << kShift;

    Tile<Ints> exponents;
    product_exponents(a, b, rule.length, exponents);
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
          as<Floats>(kTwiceOne + (rule.fraction_bits << kShift) - (as<Words>(field) << kShift));
      units[row][vector] = to_units(c * scales[row][vector]);
    }
#pragma GCC unroll 1
    for (int k = 0; k < rule.length; ++k) {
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
      next[row][vector] = as<Floats>(as<Words>(truncated) & rule.sum_mask) * signed_unit;
    }
    return Isa::any(any_doubt);
  }

  [[gnu::noinline]] static void settle_doubts(Cursor a, Cursor b, Sums<float> sums,
                                              const arith::TensorCore& core) {
    Tile<Floats> next;
    Tile<Ints> doubts;
    Tile<Ints> exponents;
    try_block(a, b, sums, core.block, next, doubts);
    product_exponents(a, b, core.block.length, exponents);
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int vector = i % kVectors;
      float* c = sums.data + row * sums.stride + vector * kLanes;
      // Sparse and masked inputs make these two common: a NaN stays, and zero products leave c as it is.
      const auto old = load<Floats>(c);
      const Ints is_nan = (as<Words>(old) & ~arith::kF32Sign) > arith::kF32Infinity;
      const Ints unchanged = is_nan | (exponents[row][vector] < kZeroExponent / 2);
      Slabs::store(c, doubts[row][vector] ? old : next[row][vector]);
      const Ints redo = doubts[row][vector] & ~unchanged;
      if (!Isa::any(redo)) continue;
      for (int lane = 0; lane < kLanes; ++lane) {
        if (redo[lane] == 0) continue;
        c[lane] = general_block(a.values + row, b.values + vector * kLanes + lane, c[lane], core);
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] static void advance_tile(Cursor a, Cursor b, int depth, Sums<float> sums,
                                                           const arith::TensorCore& core) {
    const arith::BlockRule rule = core.block;
    for (int k = 0; k < depth; k += rule.length) {
      Tile<Floats> next;
      Tile<Ints> doubts;
      if (try_block(a, b, sums, rule, next, doubts)) [[unlikely]] {
        settle_doubts(a, b, sums, core);
      } else {
#pragma GCC unroll 8
        for (int i = 0; i < kRows * kVectors; ++i) {
          Slabs::store(sums.data + i / kVectors * sums.stride + i % kVectors * kLanes,
                       next[i / kVectors][i % kVectors]);
        }
      }
      a = {a.values + rule.length * kStripRows, a.pairs + rule.length / 2 * kStripRows};
      b = {b.values + rule.length * kStripRows, b.pairs + rule.length / 2 * kStripRows};
    }
  }

 public:
  static void advance(const Slab& a, const Slab& b, const Sums<float>& sums, float* panels,
                      const arith::TensorCore& core) {
    const int depth =
        Slabs::round_up(a.depth, core.block.length > kDepthUnit ? core.block.length : kDepthUnit);
    const Panel a_panel = make_panel(a, kRows, depth, core.a, panels);
    const Panel b_panel = make_panel(b, kVectors * kLanes, depth, core.b, panels);
    for (int col = 0; col < b.rows; col += kVectors * kLanes) {
      for (int row = 0; row < a.rows; row += kRows) {
        advance_tile(first_block(a_panel, row), first_block(b_panel, col), a.depth,
                     {sums.data + row * sums.stride + col, sums.stride}, core);
      }
    }
  }
};

}  // namespace repro::cpu
