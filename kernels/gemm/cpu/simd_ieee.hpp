// Chains of fused multiply-adds in SIMD, one output to a lane.
#pragma once

#include "kernels/cpu/simd_slabs.hpp"
#include "kernels/gemm/cpu/simd_lookahead.hpp"

namespace repro::cpu {

// Isa also gives `fma`, and its number of vector registers.
template <class Isa, class Real>
class SimdIeee {
  using Slabs = SimdSlabs<Isa, Real>;
  using Vector = typename Slabs::Vector;
  using Strips = typename Slabs::Strips;

  static constexpr int kLanes = Slabs::kLanes;
  // A tile is two vectors wide, and its sums take three quarters of the registers.
  static constexpr int kCols = 2 * kLanes;
  static constexpr int kRows = Isa::kRegisters * 3 / 4 / 2;
  static constexpr int kBlockCols = kIeeeBlockBytes / kIeeeDepth / sizeof(Real);
  static_assert(kStripRows % kCols == 0 && kBlockCols % kCols == 0);

 public:
  static void advance(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    if (a.rows == 1 && b.rows == 1 && a.element_bytes == sizeof(Real) && b.element_bytes == sizeof(Real))
      return advance_one_chain(a, b, sums);
    a.rows <= kThinRows ? advance_thin(a, b, sums, panels) : advance_packed(a, b, sums, panels);
  }

  static void advance_cached(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    if (a.rows <= kThinRows) return advance_thin(a, b, sums, panels);
    const int padded_rows = Slabs::round_up(a.rows, kDepthUnit);
    const bool turns_a = a.row_stride == a.element_bytes;
    if (turns_a) Slabs::pack(Slabs::turned(a), a.depth, {panels, kIeeePitch, padded_rows});
    const Strips strips{panels + padded_rows * kIeeePitch, kCols, Slabs::round_up(a.depth, kDepthUnit)};
    Slabs::pack(b, Slabs::round_up(b.rows, kCols), strips);
    WantedLines<Isa> none;
    for (int row = 0; row < a.rows; row += kRows) {
      const Slab rows = Slabs::rows_of(a, row, kRows);
      if (!turns_a) widen_rows(rows, a.depth, panels, kIeeePitch);
      const auto advance_one = tile_kernel<kRows>(rows.rows);
      for (int col = 0; col < b.rows; col += kCols) {
        advance_one(panels + (turns_a ? row * kIeeePitch : 0), strips.data + col * strips.depth, a.depth,
                    {sums.data + row * sums.stride + col, sums.stride}, none);
      }
    }
  }

 private:
  static void widen_rows(const Slab& a, int depth, Real* target, int pitch) {
    for (int row = 0; row < a.rows; ++row) {
      Slabs::widen({a.data + row * a.row_stride, a.dtype, a.k_stride, a.depth}, depth, target + row * pitch);
    }
  }

  // A dot. Gathering b into lanes would take far longer than its one chain does.
  static void advance_one_chain(const Slab& a, const Slab& b, const Sums<Real>& sums) {
    const auto factor = [](const Slab& slab, int k) {
      return Slabs::broadcast(*reinterpret_cast<const Real*>(slab.data + k * slab.k_stride));
    };
    Vector sum = Slabs::load(sums.data);
    for (int k = 0; k < a.depth; ++k) sum = Isa::fma(factor(a, k), factor(b, k), sum);
    Slabs::store(sums.data, sum);
  }

  // Padding adds zero times zero to a chain, which can change only the sign of a zero.
  static void advance_thin(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    const int pitch = Slabs::round_up(a.depth, kDepthUnit);
    widen_rows(a, pitch, panels, pitch);
    Slabs::with_type(b.dtype, [&]<DType kType>(std::integral_constant<DType, kType>) {
      if constexpr (kType != DType::e4m3 && kType != DType::e5m2) {
        (a.rows == 1 ? stream<kType, true> : stream<kType, false>)(panels, a.rows, pitch, b, sums);
      }
    });
  }

  template <DType kType, bool kOneRow>
  static void stream(const Real* a, int a_rows, int pitch, const Slab& b, const Sums<Real> sums) {
    const int rows = kOneRow ? 1 : a_rows;
    Slabs::template for_each_block<kType>(b, b.rows, b.depth, [=](int col, int k, const auto& block) {
#pragma GCC unroll 1
      for (std::ptrdiff_t row = 0; row < rows; ++row) {
        Real* place = sums.data + row * sums.stride + col;
        const Real* factors = a + row * pitch + k;
        Vector sum = Slabs::load(place);
#pragma GCC unroll 16
        for (int i = 0; i < Slabs::template kBlockDepth<kType>; ++i) {
          sum = Isa::fma(Slabs::broadcast(factors[i]), block[i], sum);
        }
        Slabs::store(place, sum);
      }
    });
  }

  // a is packed row by row, and each block of b in strips as wide as a tile.
  static void advance_packed(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    const int padded_rows = Slabs::round_up(a.rows, kDepthUnit);
    const bool turns_a = a.row_stride == a.element_bytes;
    if (turns_a) Slabs::pack(Slabs::turned(a), a.depth, {panels, kIeeePitch, padded_rows});
    const Strips strips{panels + padded_rows * kIeeePitch, kCols, Slabs::round_up(a.depth, kDepthUnit)};
    for (int col = 0; col < b.rows; col += kBlockCols) {
      const Slab block = Slabs::rows_of(b, col, kBlockCols);
      const int across = (block.rows + kCols - 1) / kCols;
      Slabs::pack(block, across * kCols, strips);
      // After the last block comes the first of the next slab.
      const bool last = col + kBlockCols >= b.rows;
      Lookahead<Isa> next_block(Slabs::rows_of(b, last ? 0 : col + kBlockCols, kBlockCols),
                                last ? b.depth * b.k_stride : 0, (a.rows + kRows - 1) / kRows * across);
      for (int row = 0; row < a.rows; row += kRows) {
        advance_rows(Slabs::rows_of(a, row, kRows), col == 0 && !turns_a, panels + row * kIeeePitch, strips,
                     across, {sums.data + row * sums.stride + col, sums.stride}, next_block);
      }
    }
  }

  // Takes a row of tiles through a block of b, after packing their rows of a if this is the first.
  static void advance_rows(const Slab& a, bool packs_a, Real* packed_a, const Strips& b, int across,
                           Sums<Real> sums, Lookahead<Isa>& next_block) {
    constexpr int kSize = sizeof(Real);
    constexpr int kPitchBytes = kIeeePitch * kSize;
    if (packs_a) widen_rows(a, a.depth, packed_a, kIeeePitch);
    const Slab packed{
        reinterpret_cast<const char*>(packed_a), a.dtype, kSize, kPitchBytes, kSize, a.rows, a.depth};
    Lookahead<Isa> next_packed(packed, kRows * kPitchBytes, across);
    Lookahead<Isa> next_source(a, kRows * a.row_stride, across);
    const auto advance_one = tile_kernel<kRows>(a.rows);
    for (int col = 0; col < across * kCols; col += kCols) {
      WantedLines<Isa> wanted;
      const int next_tile = col + kCols < across * kCols ? col + kCols : kRows * sums.stride;
      for (int row = 0; row < a.rows; ++row) {
        wanted.add_run(reinterpret_cast<std::intptr_t>(sums.data) + (next_tile + row * sums.stride) * kSize,
                       kCols * kSize);
      }
      next_packed.take_turn(wanted);
      if (packs_a) next_source.take_turn(wanted);
      next_block.take_turn(wanted);
      advance_one(packed_a, b.data + col * b.depth, a.depth, {sums.data + col, sums.stride}, wanted);
    }
  }

  template <int kMostRows>
  static auto tile_kernel([[maybe_unused]] int rows) {
    if constexpr (kMostRows > 1) {
      if (rows < kMostRows) return tile_kernel<kMostRows - 1>(rows);
    }
    return &advance_tile<kMostRows>;
  }

  // Those of one k. It moves on to the next.
  template <int kTileRows>
  [[gnu::always_inline]] static void add_products(const Real*& a, const Real*& b,
                                                  Vector (&tile)[kTileRows][2]) {
#pragma GCC unroll 16
    for (int row = 0; row < kTileRows; ++row) {
      const Vector factor = Slabs::broadcast(a[row * kIeeePitch]);
      tile[row][0] = Isa::fma(factor, Slabs::load(b), tile[row][0]);
      tile[row][1] = Isa::fma(factor, Slabs::load(b + kLanes), tile[row][1]);
    }
    constexpr int kLineBytes = kCols * sizeof(Real);
    for (int at = 0; at < kLineBytes; at += kCacheLine) {
      Slabs::template prefetch<1>(reinterpret_cast<std::intptr_t>(b) + 8 * kLineBytes + at);
    }
    ++a;
    b += kCols;
  }

  template <int kTileRows>
  [[gnu::noinline]] static void advance_tile(const Real* a, const Real* b, int depth, Sums<Real> sums,
                                             const WantedLines<Isa>& wanted) {
    Vector tile[kTileRows][2];
    const std::ptrdiff_t stride = sums.stride;
#pragma GCC unroll 16
    for (int row = 0; row < kTileRows; ++row) {
      const Real* place = sums.data + row * stride;
      tile[row][0] = Slabs::load(place);
      tile[row][1] = Slabs::load(place + kLanes);
    }
    const int prefetches = Slabs::min(wanted.count, depth / 2);
#pragma GCC unroll 1
    for (int i = 0; i < prefetches; ++i) {
      Slabs::prefetch(wanted.lines[i]);
      add_products(a, b, tile);
      add_products(a, b, tile);
    }
#pragma GCC unroll 2
    for (int k = 2 * prefetches; k < depth; ++k) add_products(a, b, tile);
#pragma GCC unroll 16
    for (int row = 0; row < kTileRows; ++row) {
      Real* place = sums.data + row * stride;
      Slabs::store(place, tile[row][0]);
      Slabs::store(place + kLanes, tile[row][1]);
    }
  }
};

}  // namespace repro::cpu
