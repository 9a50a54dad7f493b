// Chains of tensor-core blocks, in tiles that share the decoding of each factor.
#pragma once

#include "kernels/gemm/cpu/simd_block.hpp"

namespace repro::cpu {

// Isa also gives Shorts.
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

  static float* place(const Sums<float>& sums, int row, int vector) {
    return sums.data + row * sums.stride + vector * kLanes;
  }

  // Returns whether a lane is in doubt.
  static bool try_block(Cursor a, Cursor b, const Sums<float>& sums, const arith::BlockRule& rule,
                        Tile<SimdBlock<Isa>>& blocks) {
    Tile<Ints> exponents;
    product_exponents(a, b, rule.length, exponents);
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int vector = i % kVectors;
      blocks[row][vector].start(load<Floats>(place(sums, row, vector)),
                                exponents[row][vector] + arith::kF32Bias, rule);
    }
#pragma GCC unroll 1
    for (int k = 0; k < rule.length; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int row = i / kVectors;
        const int vector = i % kVectors;
        blocks[row][vector].add(a.values[k * kStripRows + row] *
                                load<Floats>(b.values + k * kStripRows + vector * kLanes));
      }
    }
    Ints any_doubt{};
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) any_doubt |= blocks[i / kVectors][i % kVectors].doubts();
    return Isa::any(any_doubt);
  }

  [[gnu::noinline]] static void settle_doubts(Cursor a, Cursor b, Sums<float> sums,
                                              const arith::TensorCore& core) {
    Tile<SimdBlock<Isa>> blocks;
    Tile<Ints> exponents;
    try_block(a, b, sums, core.block, blocks);
    product_exponents(a, b, core.block.length, exponents);
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int vector = i % kVectors;
      blocks[row][vector].settle(a.values + row, b.values + vector * kLanes,
                                 exponents[row][vector] < kZeroExponent / 2, core, place(sums, row, vector));
    }
  }

  [[gnu::flatten, gnu::noinline]] static void advance_tile(Cursor a, Cursor b, int depth, Sums<float> sums,
                                                           const arith::TensorCore& core) {
    const arith::BlockRule rule = core.block;
    for (int k = 0; k < depth; k += rule.length) {
      Tile<SimdBlock<Isa>> blocks;
      if (try_block(a, b, sums, rule, blocks)) [[unlikely]] {
        settle_doubts(a, b, sums, core);
      } else {
#pragma GCC unroll 8
        for (int i = 0; i < kRows * kVectors; ++i) {
          Slabs::store(place(sums, i / kVectors, i % kVectors),
                       blocks[i / kVectors][i % kVectors].result(rule));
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
