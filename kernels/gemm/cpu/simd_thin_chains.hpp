// Chains of tensor-core blocks for a few rows of a. Each factor of b is used so seldom that it is not
// decoded: b streams through L1 in small pieces.
#pragma once

#include "kernels/gemm/cpu/simd_block.hpp"

namespace repro::cpu {

template <class Isa>
class SimdThinChains {
 public:
  static void advance(const Slab& a, const Slab& b, const Sums<float>& sums, float* panels,
                      const arith::TensorCore& core) {
    const int pitch = Slabs::round_up(a.depth, kLongestBlock);
    float* values = panels + kThinPiece;
    float* powers = values + a.rows * pitch;
    for (int row = 0; row < a.rows; ++row)
      Slabs::widen({a.data + row * a.row_stride, a.dtype, a.k_stride, a.depth}, pitch, values + row * pitch);
    apply_mask(values, a.rows * pitch, core.a);
    for (int i = 0; i < a.rows * pitch; i += kLanes)
      Slabs::store(powers + i, power_of(Slabs::load(values + i), core.a));

    // The pieces are long where b is contiguous, and follow each other that way.
    const bool by_rows = b.row_stride != b.element_bytes;
    const int piece_depth = by_rows ? kThinPiece / kStripRows : kLongestBlock;
    const int piece_rows = kThinPiece / piece_depth;
    const int down = (b.rows + piece_rows - 1) / piece_rows;
    const int along = (b.depth + piece_depth - 1) / piece_depth;
    const auto corner = [&](int piece) {
      return by_rows ? Corner{piece / along * piece_rows, piece % along * piece_depth}
                     : Corner{piece % down * piece_rows, piece / down * piece_depth};
    };
    for (int index = 0; index < down * along; ++index) {
      const auto [col, k] = corner(index);
      Slab piece = Slabs::rows_of(b, col, piece_rows);
      piece.data += k * b.k_stride;
      piece.depth = Slabs::min(b.depth - k, piece_depth);
      const int rows = Slabs::round_up(piece.rows, kStripRows);
      const int depth = Slabs::round_up(piece.depth, kLongestBlock);
      Slabs::pack(piece, rows, {panels, kStripRows, depth});
      apply_mask(panels, rows * depth, core.b);
      const Corner next = corner(index + 1);
      Fetcher fetcher{reinterpret_cast<std::intptr_t>(b.data) + next.col * b.row_stride + next.k * b.k_stride,
                      by_rows ? b.row_stride : b.k_stride, b.element_bytes};
      for (int row = 0; row < a.rows; ++row) {
        for (int i = 0; i < piece.rows; i += kCols) {
          const Cursor first{values + row * pitch + k, powers + row * pitch + k,
                             panels + i / kStripRows * kStripRows * depth + i % kStripRows, piece.rows - i};
          advance_tile(first, piece.depth, sums.data + row * sums.stride + col + i, core, fetcher);
        }
      }
    }
  }

 private:
  using Slabs = SimdSlabs<Isa, float>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Words = typename Isa::Words;

  static constexpr int kLanes = Slabs::kLanes;
  static constexpr int kVectors = kLanes == 16 ? 2 : 4;
  static constexpr int kCols = kVectors * kLanes;
  static constexpr int kLongestBlock = 32;
  static_assert(kStripRows % kCols == 0 && kThinDepth % kLongestBlock == 0);

  struct Corner {
    int col;
    int k;
  };

  // Prefetches the next piece while this one computes. In either layout it is 32 runs of 128 elements.
  struct Fetcher {
    [[gnu::always_inline]] void fetch_run() {
      if (runs_left == 0) return;
      for (int at = 0; at < kThinPiece / kStripRows * element_bytes; at += kCacheLine)
        Slabs::prefetch(run + at);
      run += stride;
      --runs_left;
    }

    std::intptr_t run;
    std::int64_t stride;
    int element_bytes;
    int runs_left = kStripRows;
  };

  // A row of a and a tile's columns, at the block in hand.
  struct Cursor {
    const float* a;
    const float* a_powers;
    const float* b;  // in a strip
    int cols;        // the rest are padding
  };

  static void apply_mask(float* values, int count, arith::FactorRule rule) {
    if (rule.mask == ~0U) return;
    for (int i = 0; i < count; i += kLanes)
      Slabs::store(values + i, Slabs::template load<Words>(values + i) & rule.mask);
  }

  // Two to each factor's exponent. That is zero for a zero, and infinity for an infinity or a NaN.
  [[gnu::always_inline]] static Floats power_of(Floats values, arith::FactorRule rule) {
    const Words field = reinterpret_cast<Words>(values) & arith::kF32Infinity;
    const Words least = Words{} + ((rule.least_exponent + arith::kF32Bias) << arith::kF32FractionBits);
    const Words power = field > least ? field : least;
    return reinterpret_cast<Floats>(values != 0 ? power : Words{});
  }

  // Returns whether a lane is in doubt.
  [[gnu::always_inline]] static bool try_block(const Cursor& at, const Floats (&sums)[kVectors],
                                               const arith::TensorCore& core,
                                               SimdBlock<Isa> (&blocks)[kVectors], Fetcher& fetcher) {
    Ints lanes{};
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
    // As words, the products of powers are in order, with NaN above all.
    Words greatest[kVectors];
    // Padding gets the power 1: that of a zero would leave the fast path.
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i)
      greatest[i] = reinterpret_cast<Words>(lanes + i * kLanes < at.cols ? Floats{} : Floats{} + 1);
    // Every block's length is a multiple of this.
    constexpr int kStep = 4;
#pragma GCC unroll 1
    for (std::ptrdiff_t first = 0; first < core.block.length; first += kStep) {
      fetcher.fetch_run();
#pragma GCC unroll 16
      for (int i = 0; i < kStep * kVectors; ++i) {
        const std::ptrdiff_t k = first + i / kVectors;
        const Floats b = Slabs::load(at.b + k * kStripRows + i % kVectors * kLanes);
        const auto power = reinterpret_cast<Words>(at.a_powers[k] * power_of(b, core.b));
        greatest[i % kVectors] = power > greatest[i % kVectors] ? power : greatest[i % kVectors];
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i)
      blocks[i].start(sums[i], reinterpret_cast<Ints>(greatest[i] >> arith::kF32FractionBits), core.block);
#pragma GCC unroll 1
    for (std::ptrdiff_t first = 0; first < core.block.length; first += kStep) {
#pragma GCC unroll 16
      for (int i = 0; i < kStep * kVectors; ++i) {
        const std::ptrdiff_t k = first + i / kVectors;
        blocks[i % kVectors].add(at.a[k] * Slabs::load(at.b + k * kStripRows + i % kVectors * kLanes));
      }
    }
    Ints any_doubt{};
#pragma GCC unroll 4
    for (const SimdBlock<Isa>& block : blocks) any_doubt |= block.doubts();
    return Isa::any(any_doubt);
  }

  [[gnu::noinline]] static void settle_doubts(Cursor at, const SimdBlock<Isa> block,
                                              const arith::TensorCore& core, float* sums) {
    float a[kLongestBlock * kStripRows];
    Ints products_are_zero = ~Ints{};
    for (int k = 0; k < core.block.length; ++k) {
      a[k * kStripRows] = at.a[k];
      // A product may underflow to zero, or be NaN with a zero factor.
      const Floats b = Slabs::load(at.b + k * kStripRows);
      products_are_zero &= (at.a[k] * b == 0) & (at.a[k] == 0 ? ~Ints{} : b == 0);
    }
    block.settle(a, at.b, products_are_zero, core, sums);
  }

  [[gnu::noinline]] static void advance_tile(Cursor at, int depth, float* place,
                                             const arith::TensorCore& given, Fetcher& shared) {
    const arith::TensorCore core = given;
    Fetcher fetcher = shared;
    const int length = core.block.length;
    for (int k = 0; k < depth; k += length) {
      Floats sums[kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) sums[i] = Slabs::load(place + i * kLanes);
      SimdBlock<Isa> blocks[kVectors];
      if (try_block(at, sums, core, blocks, fetcher)) [[unlikely]] {
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i)
          settle_doubts({at.a, at.a_powers, at.b + i * kLanes, at.cols}, blocks[i], given,
                        place + i * kLanes);
      } else {
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i) Slabs::store(place + i * kLanes, blocks[i].result(core.block));
      }
      at = {at.a + length, at.a_powers + length, at.b + length * kStripRows, at.cols};
    }
    shared = fetcher;
  }
};

}  // namespace repro::cpu
