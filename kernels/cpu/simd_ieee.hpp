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
  // A tile is two vectors wide, and its sums take three quarters of the registers.
  static constexpr int kCols = 2 * kLanes;
  static constexpr int kRows = Isa::kRegisters * 3 / 4 / 2;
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
  // Inlined, or GCC finds that it has no effect and drops the calls.
  [[gnu::always_inline]] static void prefetch_run(const void* base, std::int64_t offset, int bytes) {
    for (int at = 0; at < bytes; at += kCacheLine) Slabs::prefetch(base, offset + at);
  }

  static void widen_rows(const Slab& a, int depth, Real* target, int pitch) {
    for (int row = 0; row < a.rows; ++row) {
      // The processor's own prefetch starts too late for runs this short.
      prefetch_run(a.data, (row + 2) * a.row_stride, Slabs::min(a.depth, kIeeeDepth) * a.element_bytes);
      Slabs::widen({a.data + row * a.row_stride, a.dtype, a.k_stride, a.depth}, depth, target + row * pitch);
    }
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

  // All of a is packed row by row, and then each block of b in strips as wide as a tile.
  static void advance_packed(const Slab& a, const Slab& b, const Sums<Real>& sums, Real* panels) {
    const int padded_rows = Slabs::round_up(a.rows, kDepthUnit);
    if (a.row_stride == a.element_bytes) {
      const Slab turned{a.data, a.dtype, a.element_bytes, a.k_stride, a.row_stride, a.depth, a.rows};
      Slabs::pack(turned, turned.rows, {panels, kIeeePitch, padded_rows});
    } else {
      widen_rows(a, a.depth, panels, kIeeePitch);
    }
    const typename Slabs::Strips strips{panels + padded_rows * kIeeePitch, kCols,
                                        Slabs::round_up(a.depth, kDepthUnit)};
    for (int col = 0; col < b.rows; col += kBlockCols) {
      Slab block = b;
      block.data += col * b.row_stride;
      block.rows = Slabs::min(b.rows - col, kBlockCols);
      Slabs::pack(block, Slabs::round_up(block.rows, kCols), strips);
      advance_block(panels, a.rows, strips, block.rows, a.depth, {sums.data + col, sums.stride});
    }
  }

  static void advance_block(const Real* a, int rows, const typename Slabs::Strips& b, int cols, int depth,
                            Sums<Real> sums) {
    constexpr int kSize = sizeof(Real);
    constexpr int kBytesOfA = kRows * kIeeePitch * kSize;
    constexpr int kShareOfA = kBytesOfA / (kBlockCols / kCols);
    for (int row = 0; row < rows; row += kRows) {
      const auto advance_one = tile_kernel<kRows>(rows - row);
      const Real* factors = a + row * kIeeePitch;
      Real* first = sums.data + row * sums.stride;
      for (int col = 0; col < cols; col += kCols) {
        // Fetch the sums that the next tile's chains start from, and a share of the next rows of a.
        const int next = col + kCols < cols ? col + kCols : kRows * sums.stride;
        for (int i = 0; i < kRows; ++i) prefetch_run(first, (next + i * sums.stride) * kSize, kCols * kSize);
        prefetch_run(factors, kBytesOfA + col / kCols * kShareOfA, kShareOfA);
        advance_one(factors, b.data + col * b.depth, depth, {first + col, sums.stride});
      }
    }
  }

  template <int kMostRows>
  static auto tile_kernel([[maybe_unused]] int rows) {
    if constexpr (kMostRows > 1) {
      if (rows < kMostRows) return tile_kernel<kMostRows - 1>(rows);
    }
    return &advance_tile<kMostRows>;
  }

  template <int kTileRows>
  [[gnu::noinline]] static void advance_tile(const Real* a, const Real* b, int depth, Sums<Real> sums) {
    Vector tile[kTileRows][2];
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
