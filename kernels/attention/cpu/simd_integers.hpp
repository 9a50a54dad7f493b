// The rounding to 16-bit integers, and the two exact products, of any-order attention in SIMD.
#pragma once

#include "kernels/attention/cpu/any_order_kernels.hpp"
#include "kernels/cpu/simd_lanes.hpp"

namespace repro::cpu {

// IntegerKernels describes the public functions. Isa also gives `multiply_pairs`.
template <class Isa>
class SimdIntegers {
  using Slabs = SimdSlabs<Isa, float>;
  using Lanes = SimdLanes<Isa, float>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Words = typename Isa::Words;
  static constexpr int kLanes = Slabs::kLanes;
  static constexpr int kCols = 2 * kLanes;
  static constexpr int kPairDistance = kStripRows / 2;
  static constexpr std::uint32_t kLowBytes = 0x00FF00FF;

 public:
  static void find_magnitudes(const Heads& heads, std::uint32_t* magnitudes) {
    for (int head = 0; head < heads.count; ++head) {
      fetch_ahead(heads, head);
      Ints most{};
      Slabs::for_each_vector(line_of(heads, head), heads.shape.count, [&most](int, Floats elements) {
        const Ints magnitude = reinterpret_cast<Ints>(elements) & INT32_MAX;
        most = magnitude > most ? magnitude : most;
      });
      magnitudes[head] = Lanes::greatest_lane(most);
    }
  }

  static void round_along(const Heads& heads, const float* factors, Sums<Pair> rounded) {
    for (int head = 0; head < heads.count; ++head) {
      Pair* row = rounded.data + head * rounded.stride;
      for_each_rounded(heads, head, factors[head], 2 * rounded.stride, [row](unsigned i, Words integers) {
        Pair* place = row + pair_of(i);
        Slabs::store(place, load(place) >> 16 | integers << 16);
      });
    }
  }

  // A head that is missing leaves anything, but has no weight.
  static void round_across(const Heads& heads, const float* factors, Sums<Pair> rounded) {
    for (int head = 0; head < heads.count; ++head) {
      fetch_ahead(heads, head);
      Pair* row = rounded.data + std::ptrdiff_t{pair_of(head)} * rounded.stride;
      const int shift = head % kStripRows < kPairDistance ? 0 : 16;
      const std::uint32_t half = 0xFFFFU << shift;
      for_each_rounded(heads, head, factors[head], rounded.stride, [=](int i, Words integers) {
        Slabs::store(row + i, (load(row + i) & ~half) | (integers << shift & half));
      });
    }
  }

  static void split_queries(Sums<Pair> rounded, int rows, Pair* queries) {
    for (int row = 0; row < rows; ++row, queries += 2 * rounded.stride) {
      for (int i = 0; i < rounded.stride; i += kLanes) {
        const Words pairs = load(rounded.data + row * rounded.stride + i);
        Slabs::store(queries + i, pairs & kLowBytes);
        Slabs::store(queries + rounded.stride + i, high_bytes(pairs));
      }
    }
  }

  // Only bits are moved, so pairs may pass for f32.
  static void transpose_keys(Sums<Pair> rounded, int count, Pair* keys) {
    constexpr int kSize = sizeof(Pair);
    const Slab slab{reinterpret_cast<const char*>(rounded.data),
                    DType::f32,
                    kSize,
                    rounded.stride * kSize,
                    kSize,
                    count,
                    rounded.stride};
    Slabs::template for_each_block<DType::f32>(slab, count, slab.depth,
                                               [keys](int key, int pair, const auto& block) {
                                                 Pair* place = keys + pair * kAnyOrderKeys + key;
                                                 for (const Floats vector : block) {
                                                   Slabs::store(place, vector);
                                                   place += kAnyOrderKeys;
                                                 }
                                               });
  }

  static void find_dots(const RoundedHeads& queries, const RoundedHeads& keys, int pairs, float* dots) {
    for (int key = 0; key < keys.count; key += kCols) {
      for (int query = 0; query < queries.count; query += 2) {
        double exact[2][kCols] = {};
        for (int pair = 0; pair < pairs; pair += kMostIntegerTerms / 2) {
          std::int32_t sums[4][kCols] = {};
          multiply<false>(queries.pairs + 2 * query * pairs + pair, pairs,
                          keys.pairs + pair * kAnyOrderKeys + key, kAnyOrderKeys,
                          Slabs::min(pairs - pair, kMostIntegerTerms / 2), sums[0], kCols);
          for (int row = 0; row < 2; ++row) {
            for (int i = 0; i < kCols; ++i) exact[row][i] += sums[2 * row][i] + 256.0 * sums[2 * row + 1][i];
          }
        }
        for (int row = 0; row < Slabs::min(2, queries.count - query); ++row) {
          float result[kCols];
          for (int i = 0; i < kCols; ++i) {
            result[i] = static_cast<float>(exact[row][i]) * queries.units[query + row] * keys.units[key + i];
          }
          __builtin_memcpy(dots + (query + row) * kAnyOrderKeys + key, result, sizeof result);
        }
      }
    }
  }

  static void add_values(const std::uint32_t* weights, int count, Sums<Pair> values,
                         std::uint32_t* byte_sums) {
    constexpr int kPairs = kAnyOrderKeys / 2;
    Pair bytes[kWeightBytes][kPairs];
    for (int pair = 0; pair < count / 2; pair += kLanes) {
      const std::uint32_t* first = weights + pair / kPairDistance * kStripRows + pair % kPairDistance;
      for (int byte = 0; byte < kWeightBytes; ++byte) {
        Slabs::store(bytes[byte] + pair, (load(first) >> 8 * byte & 0xFF) |
                                             (load(first + kPairDistance) >> 8 * byte & 0xFF) << 16);
      }
    }
    for (int col = 0; col < values.stride; col += kCols) {
      multiply<true>(bytes[0], kPairs, values.data + col, values.stride, count / 2, byte_sums + col,
                     values.stride);
    }
  }

  static void carry(Sums<std::uint32_t> byte_sums, int rows, std::int64_t* numerators) {
    const std::ptrdiff_t stride = byte_sums.stride;
    for (int row = 0; row < rows; ++row, numerators += stride, byte_sums.data += kWeightBytes * stride) {
      for (std::ptrdiff_t col = 0; col < stride; ++col) {
        const auto sum = [&](int byte) -> std::int64_t {
          return static_cast<std::int32_t>(byte_sums.data[byte * stride + col]);
        };
        numerators[col] += sum(0) + sum(1) + (sum(2) << 8) + (sum(3) << 16);
      }
    }
  }

  static constexpr IntegerKernels kKernels{find_magnitudes, round_along, round_across, split_queries,
                                           transpose_keys,  find_dots,   add_values,   carry};

 private:
  static Words load(const void* source) { return Slabs::template load<Words>(source); }
  static Words high_bytes(Words pairs) {
    return reinterpret_cast<Words>(reinterpret_cast<typename Isa::Shorts>(pairs) >> 8);
  }
  static unsigned pair_of(unsigned term) { return term / kStripRows * kPairDistance + term % kPairDistance; }

  static Line<const void> line_of(const Heads& heads, int head) {
    return {heads.starts[head], heads.shape.dtype, heads.shape.stride, heads.shape.count};
  }

  static void fetch_ahead(const Heads& heads, int head) {
    for (int at = 0; at < heads.fetched_bytes; at += kCacheLine) {
      Slabs::prefetch(reinterpret_cast<std::intptr_t>(heads.starts[head + Heads::kAhead]) + at);
    }
  }

  // Calls visit(index, words), with the integers in their low halves.
  [[gnu::always_inline]] static void for_each_rounded(const Heads& heads, int head, float factor, int end,
                                                      const auto& visit) {
    constexpr float kRounder = 0x1.8p23F;
    Slabs::for_each_vector(line_of(heads, head), end, [&](int i, Floats elements) {
      const auto biased =
          reinterpret_cast<Ints>(Isa::multiply_add(elements, Lanes::splat(factor), Lanes::splat(kRounder)));
      const auto most = reinterpret_cast<Ints>(Lanes::splat(kRounder + INT16_MAX));
      visit(i, reinterpret_cast<Words>(biased < most ? biased : most));
    });
  }

  // Adds the products of four rows of bytes to four rows of kCols sums. A weight's lowest byte meets only the
  // values' high bytes.
  template <bool kByWeights>
  [[gnu::always_inline]] static void multiply(const Pair* bytes, int bytes_stride, const Pair* columns,
                                              std::ptrdiff_t columns_stride, int pairs, void* sums,
                                              std::ptrdiff_t sums_stride) {
    const auto place = [=](int i) {
      return static_cast<std::uint32_t*>(sums) + i / 2 * sums_stride + i % 2 * kLanes;
    };
    Words tile[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) tile[i] = load(place(i));
#pragma GCC unroll 1
    for (int pair = 0; pair < pairs; ++pair, columns += columns_stride) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) {
        const Words column = load(columns + i % 2 * kLanes);
        tile[i] += Isa::multiply_pairs(Words{} + bytes[i / 2 * bytes_stride + pair],
                                       kByWeights && i < 2 ? high_bytes(column) : column);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) Slabs::store(place(i), tile[i]);
  }
};

}  // namespace repro::cpu
