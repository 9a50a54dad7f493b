// Chains of fused multiply-adds in SIMD, one output to a lane.
#pragma once

#include "kernels/cpu/simd_slabs.hpp"

namespace repro::cpu {

// Isa also gives `fma`, and its number of vector registers.
template <class Isa, class Real>
class SimdIeee {
  using Slabs = SimdSlabs<Isa, Real>;
  using Vector = typename Slabs::Vector;

  static constexpr int kLanes = Slabs::kLanes;
  // A tile's sums take three quarters of the registers.
  static constexpr int kVectors = 2;
  static constexpr int kRows = Isa::kRegisters * 3 / 4 / kVectors;
  static constexpr int kCols = kVectors * kLanes;
  static constexpr int kBlockCols = kIeeeBlockBytes / kIeeeDepth / sizeof(Real);
  static_assert(kStripRows % kCols == 0 && kBlockCols % kCols == 0);

 public:
  static void advance(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    a.rows <= kThinRows ? advance_thin(a, b, sums, panels) : advance_packed(a, b, sums, panels);
  }

  static void add_multiple(Real factor, const Line<const void>& line, Real* sums) {
    Slabs::for_each_vector(line, line.count, [factor, sums](int i, Vector vector) {
      Slabs::store(sums + i, Isa::fma(Slabs::broadcast(factor), vector, Slabs::load(sums + i)));
    });
  }

 private:
  static void widen_rows(const Slab& a, int depth, Real* target, int pitch) {
    for (int row = 0; row < a.rows; ++row) {
      Slabs::widen({a.data + row * a.row_stride, a.dtype, a.k_stride, a.depth}, depth, target + row * pitch);
    }
  }

  // Padding adds zero times zero to a chain, which can change only the sign of a zero.
  static void advance_thin(const Slab& a, const Slab& b, const Sums<Real> sums, Real* factors) {
    const int rows = a.rows;
    const int pitch = Slabs::round_up(a.depth, kDepthUnit);
    widen_rows(a, pitch, factors, pitch);
    Slabs::with_type(b.dtype, [&]<DType kType>(std::integral_constant<DType, kType>) {
      if constexpr (kType != DType::e4m3 && kType != DType::e5m2) {
        Slabs::template for_each_block<kType>(b, b.rows, b.depth, [=](int col, int k, const auto& block) {
#pragma GCC unroll 1
          for (int row = 0; row < rows; ++row) {
            Real* place = sums.data + row * sums.stride + col;
            const Real* factor = factors + row * pitch + k;
            Vector sum = Slabs::load(place);
#pragma GCC unroll 16
            for (int i = 0; i < Slabs::template kBlockDepth<kType>; ++i) {
              sum = Isa::fma(Slabs::broadcast(factor[i]), block[i], sum);
            }
            Slabs::store(place, sum);
          }
        });
      }
    });
  }

  static void advance_packed(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    const int depth = Slabs::round_up(a.depth, kDepthUnit);
    const int padded_rows = Slabs::round_up(a.rows, kDepthUnit);
    if (a.row_stride < a.k_stride) {
      Slabs::pack({a.data, a.dtype, a.k_stride, a.row_stride, a.depth, a.rows}, a.depth,
                  {panels, kIeeePitch, padded_rows});
    } else {
      widen_rows(a, a.depth, panels, kIeeePitch);
    }
    Real* strips = panels + padded_rows * kIeeePitch;
    for (int col = 0; col < b.rows; col += kBlockCols) {
      const int cols = Slabs::min(b.rows - col, kBlockCols);
      Slabs::pack({b.data + col * b.row_stride, b.dtype, b.row_stride, b.k_stride, cols, b.depth},
                  Slabs::round_up(cols, kCols), {strips, kCols, depth});
      for (int row = 0; row < a.rows; row += kRows) {
        advance_rows<kRows>(a.rows - row, panels + row * kIeeePitch, {strips, cols, a.depth, depth * kCols},
                            {sums.data + row * sums.stride + col, sums.stride});
      }
    }
  }

  struct PackedBlock {
    const Real* strips;
    int cols;
    int depth;
    int strip_size;
  };

  // Takes up to kTileRows rows of sums through a block of b, a tile at a time.
  template <int kTileRows>
  [[gnu::noinline]] static void advance_rows(int rows, const Real* a, const PackedBlock& block,
                                             Sums<Real> sums) {
    if constexpr (kTileRows > 1) {
      if (rows < kTileRows) return advance_rows<kTileRows - 1>(rows, a, block, sums);
    }
    const Real* b = block.strips;
    for (int col = 0; col < block.cols; col += kCols, b += block.strip_size) {
      advance_tile<kTileRows>(a, b, block.depth, {sums.data + col, sums.stride});
    }
  }

  template <int kTileRows>
  [[gnu::always_inline]] static void advance_tile(const Real* a, const Real* b, int depth, Sums<Real> sums) {
    Vector tile[kTileRows * kVectors];
    const auto place = [sums](int i) {
      return sums.data + i / kVectors * sums.stride + i % kVectors * kLanes;
    };
#pragma GCC unroll 32
    for (int i = 0; i < kTileRows * kVectors; ++i) {
      tile[i] = Slabs::load(place(i));
      // A chain cannot start before its sum arrives.
      __builtin_prefetch(place(i) + kCols);
    }
#pragma GCC unroll 2
    for (const Real* end = a + depth; a != end; ++a, b += kCols) {
#pragma GCC unroll 32
      for (int i = 0; i < kTileRows * kVectors; ++i) {
        tile[i] = Isa::fma(Slabs::broadcast(a[i / kVectors * kIeeePitch]),
                           Slabs::load(b + i % kVectors * kLanes), tile[i]);
      }
    }
#pragma GCC unroll 32
    for (int i = 0; i < kTileRows * kVectors; ++i) Slabs::store(place(i), tile[i]);
  }
};

}  // namespace repro::cpu
