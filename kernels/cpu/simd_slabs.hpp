// Between elements of any type and layout, and vectors of f32 or f64.
#pragma once

#include <type_traits>
#include <utility>

#include "kernels/arith/dispatch.hpp"
#include "kernels/cpu/slab.hpp"

namespace repro::cpu {

// Isa gives the vector types Floats, Doubles, Ints, Words (unsigned) and Halves (16 bits for each float),
// loads that widen, `narrow_f16`, and `load_chunks`, which fills a vector with 16 bytes from every `stride`.
template <class Isa, class Real>
class SimdSlabs {
  using Words = typename Isa::Words;
  using Ints = typename Isa::Ints;
  using Halves = typename Isa::Halves;
  static constexpr bool kWide = std::is_same_v<Real, double>;

 public:
  using Vector = std::conditional_t<kWide, typename Isa::Doubles, typename Isa::Floats>;
  static constexpr int kLanes = sizeof(Vector) / sizeof(Real);

  template <DType kType>
  static constexpr int kBytes = size_of(kType);

  // kLanes rows, with a vector for each of some k.
  template <DType kType>
  static constexpr int kBlockDepth = kBytes<kType> == 1 ? kDepthUnit : 8;
  template <DType kType>
  using Block = Vector[kBlockDepth<kType>];

  // Packed rows: [strip][k][row]. The width is a power of two, or there is only one strip.
  struct Strips {
    Real* data;
    int width;
    int depth;
  };

  template <class Loaded = Vector>
  [[gnu::always_inline]] static Loaded load(const void* source) {
    Loaded vector;
    __builtin_memcpy(&vector, source, sizeof vector);
    return vector;
  }

  [[gnu::always_inline]] static void store(void* target, auto vector) {
    __builtin_memcpy(target, &vector, sizeof vector);
  }

  // Adding zero would lose the sign of -0.
  [[gnu::always_inline]] static Vector broadcast(Real value) { return value - Vector{}; }

  // The address may lie outside any array, so it is not a pointer.
  template <int kCacheLevel = 2>
  [[gnu::always_inline]] static void prefetch(std::intptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - kCacheLevel);
  }

  static int round_up(int value, int unit) { return (value + unit - 1) / unit * unit; }
  static int min(int left, int right) { return left < right ? left : right; }

  // Up to `count` rows from `first` on.
  static Slab rows_of(Slab slab, int first, int count) {
    slab.data += first * slab.row_stride;
    slab.rows = min(slab.rows - first, count);
    return slab;
  }

  // With its rows and its k exchanged.
  static Slab turned(const Slab& slab) {
    return {slab.data, slab.dtype, slab.element_bytes, slab.k_stride, slab.row_stride, slab.depth, slab.rows};
  }

  // Calls `work` with the type as a compile-time constant. Vectors of f64 take f32 and f64.
  template <class Work>
  [[gnu::always_inline]] static void with_type(DType dtype, const Work& work) {
    if constexpr (kWide) {
      dtype == DType::f32 ? work(arith::Constant<DType::f32>{}) : work(arith::Constant<DType::f64>{});
    } else {
      switch (dtype) {
        case DType::f16: return work(arith::Constant<DType::f16>{});
        case DType::bf16: return work(arith::Constant<DType::bf16>{});
        case DType::e4m3: return work(arith::Constant<DType::e4m3>{});
        case DType::e5m2: return work(arith::Constant<DType::e5m2>{});
        case DType::i8: return work(arith::Constant<DType::i8>{});
        case DType::f32:
        case DType::f64:  // Validation lets neither of these two through.
        case DType::i32: return work(arith::Constant<DType::f32>{});
      }
    }
  }

  // Calls visit(index, vector) up to `end`. Zeros follow the line's last element.
  template <class Visit>
  [[gnu::always_inline]] static void for_each_vector(const Line<const void>& line, int end,
                                                     const Visit& visit) {
    const auto* first = static_cast<const char*>(line.data);
    with_type(line.dtype, [&]<DType kType>(std::integral_constant<DType, kType>) {
      const int whole = line.stride == kBytes<kType> ? line.count / kLanes * kLanes : 0;
      for (int i = 0; i < whole; i += kLanes) visit(i, contiguous<kType>(first + i * kBytes<kType>));
      for (int i = whole; i < end; i += kLanes) {
        visit(i, i < line.count ? gathered<kType>(first + i * line.stride, line.stride, line.count - i)
                                : Vector{});
      }
    });
  }

  // Calls visit(row, k, block) up to `rows` and `depth`, with k ascending for each row, and otherwise in the
  // order that suits the layout. Zeros surround the slab.
  template <DType kType, class Visit>
  [[gnu::always_inline]] static void for_each_block(const Slab slab, int rows, int depth,
                                                    const Visit& visit) {
    constexpr int kSize = kBytes<kType>;
    constexpr int kDepth = kBlockDepth<kType>;
    const int whole_rows =
        slab.row_stride == kSize || slab.k_stride == kSize ? slab.rows / kLanes * kLanes : 0;
    const int whole_depth = slab.depth / kDepthUnit * kDepthUnit;
    if (slab.row_stride == kSize) {
      walk_across_rows<kType>(slab, whole_rows, whole_depth, visit);
    } else {
      walk_along_rows<kType>(slab, whole_rows, whole_depth, visit);
    }
    for (int row = 0; row < rows; row += kLanes) {
      for (int k = row < whole_rows ? whole_depth : 0; k < depth; k += kDepth) {
        Block<kType> block;
        edge<kType>(slab, row, k, block);
        visit(row, k, block);
      }
    }
  }

  [[gnu::noinline]] static void widen(const Line<const void>& line, int end, Real* target) {
    for_each_vector(line, end, [target](int i, Vector vector) { store(target + i, vector); });
  }

  [[gnu::noinline]] static void pack(const Slab& slab, int rows, const Strips strips) {
    const int shift = 32 - __builtin_clz(strips.width - 1);
    with_type(slab.dtype, [&]<DType kType>(std::integral_constant<DType, kType>) {
      for_each_block<kType>(
          slab, rows, strips.depth, [strips, shift](int row, int k, const Block<kType>& block) {
            Real* target =
                strips.data + ((row >> shift) * strips.depth + k) * strips.width + (row & ((1 << shift) - 1));
#pragma GCC unroll 16
            for (int i = 0; i < kBlockDepth<kType>; ++i) store(target + i * strips.width, block[i]);
          });
    });
  }

  static void narrow(const Real* values, const Line<void>& line) {
    if constexpr (!kWide) {
      if (line.dtype == DType::f16)
        return narrow_by(values, line, [](Vector vector) { return Isa::narrow_f16(vector); });
      if (line.dtype == DType::bf16)
        return narrow_by(values, line, [](Vector vector) { return narrow_bf16(vector); });
    }
    narrow_by(values, line, [](Vector vector) { return vector; });
  }

 private:
  static constexpr int kChunkBytes = 16;
  static constexpr int kChunkLanes = kChunkBytes / sizeof(Real);

  // kRuns runs of `length` bytes are being read at `place`. Next come those that lie `step` strides further.
  template <int kRuns>
  [[gnu::always_inline]] static void prefetch_runs(const char* first, std::int64_t stride, int place,
                                                   int length, int step) {
    constexpr int kAheadBytes = 256;
    if (place % kCacheLine != 0) return;
    const int bytes = min(kAheadBytes, length);
    const std::int64_t ahead = place + bytes < length ? bytes : bytes - length + step * stride;
#pragma GCC unroll 16
    for (int i = 0; i < kRuns; ++i) prefetch(reinterpret_cast<std::intptr_t>(first) + ahead + i * stride);
  }

  // For a slab whose rows are adjacent in memory.
  template <DType kType, class Visit>
  [[gnu::always_inline]] static void walk_across_rows(const Slab& slab, int rows, int depth,
                                                      const Visit& visit) {
    constexpr int kSize = kBytes<kType>;
    constexpr int kDepth = kBlockDepth<kType>;
    for (int k = 0; k < depth; k += kDepth) {
      for (int row = 0; row < rows; row += kLanes) {
        const char* first = slab.data + row * kSize + k * slab.k_stride;
        prefetch_runs<kDepth>(first, slab.k_stride, row * kSize, rows * kSize, kDepth);
        Block<kType> block;
#pragma GCC unroll 16
        for (int i = 0; i < kDepth; ++i) block[i] = contiguous<kType>(first + i * slab.k_stride);
        visit(row, k, block);
      }
    }
  }

  // For a slab whose k are adjacent in memory. With narrow vectors, one band of rows would wait for its
  // chains rather than for memory, so two take turns. One of them leads, or rows that lie a multiple of 4 KiB
  // apart would all want one set of L1.
  template <DType kType, class Visit>
  [[gnu::always_inline]] static void walk_along_rows(const Slab& slab, int rows, int depth,
                                                     const Visit& visit) {
    constexpr int kSize = kBytes<kType>;
    constexpr int kBands = sizeof(Vector) < kCacheLine ? 2 : 1;
    constexpr int kLeadBytes = 17 * kCacheLine;
    struct Cursor {
      int row, k;
    };
    Cursor now{0, 0};
    Cursor other{kLanes, 0};
    const int steps = rows / kLanes * (depth / kDepthUnit);
    for (int step = 0; step < steps; ++step) {
      const char* first = slab.data + now.row * slab.row_stride + now.k * kSize;
#pragma GCC unroll 2
      for (int k = 0; k < kDepthUnit; k += kBlockDepth<kType>) {
        if (k * kSize % kCacheLine == 0)
          prefetch_runs<kLanes>(first + k * kSize, slab.row_stride, (now.k + k) * kSize, depth * kSize,
                                kBands * kLanes);
        Block<kType> block;
        transposed<kType>(first + k * kSize, slab.row_stride, block);
        visit(now.row, now.k + k, block);
      }
      const Cursor next = now.k + kDepthUnit < depth ? Cursor{now.row, now.k + kDepthUnit}
                                                     : Cursor{now.row + kBands * kLanes, 0};
      const bool turn =
          kBands == 2 && other.row < rows && (step >= kLeadBytes / kSize / kDepthUnit || next.row >= rows);
      now = turn ? other : next;
      if (turn) other = next;
    }
  }

  // Each lane's low bits hold an element, and the others anything.
  template <DType kType>
  [[gnu::always_inline]] static Vector from_low_bits(Words bits) {
    if constexpr (kType == DType::bf16) {
      return reinterpret_cast<Vector>(bits << 16);
    } else if constexpr (kType == DType::f16) {
      const Halves halves = __builtin_convertvector(bits, Halves);
      return Isa::widen_f16(&halves);
    } else if constexpr (kType == DType::e5m2) {
      return from_low_bits<DType::f16>(bits << 8);
    } else if constexpr (kType == DType::e4m3) {
      // As in arith::widen_byte.
      const auto is_nan = reinterpret_cast<Words>((bits & 0x7F) == 0x7F);
      return 256 * from_low_bits<DType::f16>((bits & 0x80) << 8 | (bits & 0x7F) << 7 | is_nan);
    } else if constexpr (kType == DType::i8) {
      return __builtin_convertvector(reinterpret_cast<Ints>(bits << 24) >> 24, Vector);
    } else {
      return reinterpret_cast<Vector>(bits);
    }
  }

  template <DType kType>
  [[gnu::always_inline]] static Vector contiguous(const char* first) {
    if constexpr (kType == DType::f16) {
      return Isa::widen_f16(first);
    } else if constexpr (kWide && kType == DType::f32) {
      return Isa::widen_f32(first);
    } else if constexpr (kBytes<kType> <= 2) {
      return from_low_bits<kType>(kBytes<kType> == 2 ? Isa::widen_u16(first) : Isa::widen_u8(first));
    } else {
      return load(first);
    }
  }

  template <DType kType>
  [[gnu::noinline]] static Vector gathered(const char* first, std::int64_t stride, int count) {
    char elements[kLanes * kBytes<kType>] = {};
    const int lanes = min(count, kLanes);
#pragma GCC unroll 1
    for (int lane = 0; lane < lanes; ++lane) {
      __builtin_memcpy(elements + lane * kBytes<kType>, first + lane * stride, kBytes<kType>);
    }
    return contiguous<kType>(elements);
  }

  template <DType kType>
  [[gnu::noinline]] static void edge(const Slab& slab, int row, int first_k, Block<kType>& block) {
#pragma GCC unroll 1
    for (int k = first_k; k < first_k + kBlockDepth<kType>; ++k) {
      block[k - first_k] = row < slab.rows && k < slab.depth
                               ? gathered<kType>(slab.data + row * slab.row_stride + k * slab.k_stride,
                                                 slab.row_stride, slab.rows - row)
                               : Vector{};
    }
  }

  // In each chunk, takes the lanes of one half from x and from y by turns.
  template <int kHalf, int... kLane>
  [[gnu::always_inline]] static Vector interleave(Vector x, Vector y, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(x, y,
                                   (kLane % 2 * kLanes + kLane / kChunkLanes * kChunkLanes +
                                    (kHalf * kChunkLanes + kLane % kChunkLanes) / 2)...);
  }

  // Each lane holds two f32.
  template <int kWhich, int... kLane>
  [[gnu::always_inline]] static Vector widen_of_pairs(Vector pairs, std::integer_sequence<int, kLane...>) {
    const auto floats = reinterpret_cast<typename Isa::Floats>(pairs);
    const auto chosen = __builtin_shufflevector(floats, floats, (2 * kLane + kWhich)...);
    return Isa::widen_f32(&chosen);
  }

  // The loads move whole chunks into place, which leaves only the cheap shuffles within chunks. Narrow
  // elements travel together, as words.
  template <DType kType>
  [[gnu::always_inline]] static void transposed(const char* first, std::int64_t row_stride,
                                                Block<kType>& block) {
    constexpr int kPerLane = sizeof(Real) / kBytes<kType>;
    constexpr std::make_integer_sequence<int, kLanes> kEachLane;
#pragma GCC unroll 4
    for (int k = 0; k < kBlockDepth<kType>; k += kChunkLanes * kPerLane) {
      Vector square[kChunkLanes];
#pragma GCC unroll 4
      for (int row = 0; row < kChunkLanes; ++row) {
        square[row] = reinterpret_cast<Vector>(
            Isa::load_chunks(first + k * kBytes<kType> + row * row_stride, kChunkLanes * row_stride));
      }
#pragma GCC unroll 2
      for (int round = 1; round < kChunkLanes; round *= 2) {
        Vector next[kChunkLanes];
#pragma GCC unroll 2
        for (int i = 0; i < kChunkLanes / 2; ++i) {
          next[2 * i] = interleave<0>(square[i], square[i + kChunkLanes / 2], kEachLane);
          next[2 * i + 1] = interleave<1>(square[i], square[i + kChunkLanes / 2], kEachLane);
        }
#pragma GCC unroll 4
        for (int i = 0; i < kChunkLanes; ++i) square[i] = next[i];
      }
#pragma GCC unroll 16
      for (int i = 0; i < kChunkLanes * kPerLane; ++i) {
        if constexpr (kWide && kType == DType::f32) {
          const Vector pairs = square[i / 2];
          block[k + i] =
              i % 2 == 0 ? widen_of_pairs<0>(pairs, kEachLane) : widen_of_pairs<1>(pairs, kEachLane);
        } else {
          block[k + i] = from_low_bits<kType>(reinterpret_cast<Words>(square[i / kPerLane]) >>
                                              (i % kPerLane * 8 * kBytes<kType>));
        }
      }
    }
  }

  [[gnu::always_inline]] static Halves narrow_bf16(Vector values) {
    const auto bits = reinterpret_cast<Words>(values);
    return __builtin_convertvector((bits == arith::kF32Nan ? bits : bits + 0x7FFF + (bits >> 16 & 1)) >> 16,
                                   Halves);
  }

  template <class Round>
  static void narrow_by(const Real* values, const Line<void> line, const Round& round) {
    const auto rounded = [&](int i) {
      const Vector vector = load(values + i);
      const auto is_nan = vector != vector;  // NOLINT(misc-redundant-expression)
      const Words nan = reinterpret_cast<Words>(is_nan) & ~reinterpret_cast<Words>(-Vector{});
      return round(is_nan ? reinterpret_cast<Vector>(nan) : vector);
    };
    constexpr int kSize = sizeof(rounded(0)) / kLanes;
    auto* target = static_cast<char*>(line.data);
    const int whole = line.stride == kSize ? line.count / kLanes * kLanes : 0;
    for (int i = 0; i < whole; i += kLanes) store(target + i * kSize, rounded(i));
    for (int i = whole; i < line.count; i += kLanes) {
      char elements[kLanes * kSize];
      store(elements, rounded(i));
      const int lanes = min(line.count - i, kLanes);
#pragma GCC unroll 1
      for (int lane = 0; lane < lanes; ++lane) {
        __builtin_memcpy(target + (i + lane) * line.stride, elements + lane * kSize, kSize);
      }
    }
  }
};

}  // namespace repro::cpu
