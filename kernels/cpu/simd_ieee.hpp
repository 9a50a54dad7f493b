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
      // The processor's own prefetch starts too late for runs this short.
      const int run_bytes = Slabs::min(a.depth, kIeeeDepth) * a.element_bytes;
      for (int at = 0; at < run_bytes; at += kCacheLine)
        Slabs::prefetch(a.data, (row + 2) * a.row_stride + at);
      Slabs::widen({a.data + row * a.row_stride, a.dtype, a.k_stride, a.depth}, depth, target + row * pitch);
    }
  }

  // Padding adds zero times zero to a chain, which can change only the sign of a zero.
  static void advance_thin(const Slab& a, const Slab& b, const Sums<Real> sums, Real* factors) {
    const int pitch = Slabs::round_up(a.depth, kDepthUnit);
    widen_rows(a, pitch, factors, pitch);
    const auto advance_as = [&]<DType kType>(std::integral_constant<DType, kType>, auto rows) {
      Slabs::template for_each_block<kType>(b, b.rows, b.depth, [=](int col, int k, const auto& block) {
#pragma GCC unroll 1
        for (std::ptrdiff_t row = 0; row < rows; ++row) {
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
    };
    Slabs::with_type(b.dtype, [&](auto type) {
      if constexpr (type.value != DType::e4m3 && type.value != DType::e5m2) {
        if (a.rows == 1) return advance_as(type, arith::Constant<1>{});
        advance_as(type, a.rows);
      }
    });
  }

  static void advance_packed(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    const int depth = Slabs::round_up(a.depth, kDepthUnit);
    const int padded_rows = Slabs::round_up(a.rows, kDepthUnit);
    if (a.row_stride == a.element_bytes) {
      Slabs::pack({a.data, a.dtype, a.element_bytes, a.k_stride, a.row_stride, a.depth, a.rows}, a.depth,
                  {panels, kIeeePitch, padded_rows});
    } else {
      widen_rows(a, a.depth, panels, kIeeePitch);
    }
    Real* strips = panels + padded_rows * kIeeePitch;
    for (int col = 0; col < b.rows; col += kBlockCols) {
      const int cols = Slabs::min(b.rows - col, kBlockCols);
      Slabs::pack(
          {b.data + col * b.row_stride, b.dtype, b.element_bytes, b.row_stride, b.k_stride, cols, b.depth},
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
    constexpr int kNextBytes = kRows * kIeeePitch * sizeof(Real);
    constexpr int kShare = kNextBytes / (kBlockCols / kCols);
    for (int col = 0; col < block.cols; col += kCols, b += block.strip_size) {
      // A chain cannot start before its sum arrives, so fetch the next tile's, and a share of the next rows
      // of a.
      const int next = col + kCols < block.cols ? col + kCols : kRows * sums.stride;
      for (int row = 0; row < kTileRows; ++row) {
        for (int at = 0; at < kCols; at += kCacheLine / sizeof(Real))
          Slabs::prefetch(sums.data, (next + row * sums.stride + at) * sizeof(Real));
      }
      for (int at = 0; at < kShare; at += kCacheLine)
        Slabs::prefetch(a, kNextBytes + col / kCols * kShare + at);
      advance_tile<kTileRows>(a, b, block.depth, {sums.data + col, sums.stride});
    }
  }

  template <int kTileRows>
  [[gnu::noinline]] static void advance_tile(const Real* a, const Real* b, int depth, Sums<Real> sums) {
    Vector tile[kTileRows][kVectors];
    const std::ptrdiff_t stride = sums.stride;
#pragma GCC unroll 16
    for (int row = 0; row < kTileRows; ++row) {
      const Real* place = sums.data + row * stride;
      tile[row][0] = Slabs::load(place);
      tile[row][1] = Slabs::load(place + kLanes);
    }
#pragma GCC unroll 4
    for (int k = 0; k < depth; ++k, ++a, b += kCols) {
#pragma GCC unroll 16
      for (int row = 0; row < kTileRows; ++row) {
        const Vector factor = Slabs::broadcast(a[row * kIeeePitch]);
        tile[row][0] = Isa::fma(factor, Slabs::load(b), tile[row][0]);
        tile[row][1] = Isa::fma(factor, Slabs::load(b + kLanes), tile[row][1]);
      }
    }
#pragma GCC unroll 16
    for (int row = 0; row < kTileRows; ++row) {
      Real* place = sums.data + row * stride;
      Slabs::store(place, tile[row][0]);
      Slabs::store(place + kLanes, tile[row][1]);
    }
  }
};

}  // namespace repro::cpu
