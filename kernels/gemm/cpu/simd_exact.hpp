// What an exact GEMM does before and after its f64 chains, for any vector width.
#pragma once

#include <cfloat>

#include "kernels/cpu/simd_slabs.hpp"
#include "kernels/gemm/cpu/exact_kernels.hpp"

namespace repro::cpu {

template <class Isa>
class SimdExact {
  using Narrow = SimdSlabs<Isa, float>;
  using Wide = SimdSlabs<Isa, double>;
  using Doubles = typename Isa::Doubles;
  using Longs = decltype(Doubles{} != 0);
  static constexpr int kLanes = Wide::kLanes;

 public:
  static void lay_out(const Slab& slab, void* lines) {
    const Slab turned = Wide::turned(slab);
    const int depth = Wide::round_up(slab.depth, kDepthUnit);
    const int rows = Wide::round_up(slab.rows, kDepthUnit);
    if (slab.dtype == DType::f64)
      return Wide::pack(turned, depth, {static_cast<double*>(lines), kIeeePitch, rows});
    Narrow::pack(turned, depth, {static_cast<float*>(lines), kIeeePitch, rows});
  }

  // A band at a time, so that the second step finds it in the cache.
  static void widen(const Slab& slab, double* lines) {
    constexpr int kBandRows = 64;
    alignas(kCacheLine) float narrow[kBandRows * kIeeePitch];
    const bool is_wide = slab.dtype == DType::f64;
    const int depth = Wide::round_up(slab.depth, kDepthUnit);
    for (int first = 0; first < slab.rows; first += kBandRows) {
      const Slab band = Wide::rows_of(slab, first, kBandRows);
      lay_out(band, is_wide ? static_cast<void*>(lines + first * kIeeePitch) : narrow);
      for (int row = 0; row < band.rows && !is_wide; ++row)
        widen_floats(narrow + row * kIeeePitch, depth, lines + (first + row) * kIeeePitch);
    }
  }

  // Clearing the lowest set bit takes away an element's quantum, or of a power of two at least half. One
  // step less than that difference makes a zero into a NaN, which the minimum ignores.
  static void survey(const Slab& slab, LineSurvey* surveys) {
    constexpr int kRowsAhead = 4;
    for (int row = 0; row < slab.rows; ++row) {
      const char* line = slab.data + row * slab.row_stride;
      for (int byte = 0; byte < slab.depth * slab.element_bytes; byte += kCacheLine)
        Wide::prefetch(reinterpret_cast<std::intptr_t>(line) + kRowsAhead * slab.row_stride + byte);
      LineSurvey& seen = surveys[row];
      Doubles squares{};
      Doubles quanta = Wide::broadcast(seen.quantum);
      Wide::for_each_vector({line, slab.dtype, slab.k_stride, slab.depth}, slab.depth,
                            [&](int, Doubles vector) {
                              const Doubles size = magnitude(vector);
                              squares = Isa::multiply_add(size, size, squares);
                              const Doubles lowest = size - from_bits(bits(size) & (bits(size) - 1));
                              const Doubles quantum = from_bits(bits(magnitude(lowest)) - 1);
                              quanta = quantum < quanta ? quantum : quanta;
                            });
      seen.squares += add_lanes(squares);
      for (int lane = 0; lane < kLanes; ++lane)
        seen.quantum = quanta[lane] < seen.quantum ? quanta[lane] : seen.quantum;
    }
  }

  static double split(const double* line, int depth, double grid, double* high, double* low) {
    const Doubles grids = Wide::broadcast(grid);
    Doubles squares[2] = {};
    for (int first = 0; first < depth; first += 2 * kLanes) {
#pragma GCC unroll 2
      for (int chain = 0; chain < 2; ++chain) {
        const int k = first + chain * kLanes;
        const Doubles whole = Wide::load(line + k);
        const Doubles rounded = round_to_grid(whole, grids);
        const Doubles rest = whole - rounded;
        Wide::store(high + k, rounded);
        Wide::store(low + k, rest);
        squares[chain] = Isa::multiply_add(rest, rest, squares[chain]);
      }
    }
    return add_lanes(squares[0] + squares[1]);
  }

  static int decide(const EstimatedRow& estimated, const OutputRow& row, int* in_doubt) {
    // Copies, which the stores below cannot alias.
    const EstimatedRow sums = estimated;
    const OutputRow out = row;
    const int count = out.c.count;
    alignas(kCacheLine) double values[kMaxExactSide];
    alignas(kCacheLine) double biases[kMaxExactSide];
    if (out.beta != 0) widen_line({out.c.data, out.c.dtype, out.c.stride, count}, values);
    if (out.bias.data != nullptr) widen_line(out.bias, biases);

    const Format format = kFormats[static_cast<int>(out.c.dtype)];
    int doubts = 0;
    for (int col = 0; col < Wide::round_up(count, kDepthUnit); col += kLanes) {
      const Doubles old = out.beta != 0 ? Wide::load(values + col) : Doubles{};
      Ball value = sum_at(sums, col);
      if (out.alpha != 1) value.multiply(out.alpha);
      if (out.beta != 0) value.add_product(out.beta, old);
      if (out.bias.data != nullptr) value.add(Wide::load(biases + col));
      Doubles rounded;
      const Longs decided = out.c.dtype == DType::f64 ? value.round(rounded) : value.round(format, rounded);
      Wide::store(values + col, rounded);
      if (!Isa::any(reinterpret_cast<typename Isa::Ints>(~decided))) continue;
      Wide::store(values + col, decided ? rounded : old);
      for (int lane = 0; lane < Wide::min(count - col, kLanes); ++lane) {
        if (decided[lane] == 0) in_doubt[doubts++] = col + lane;
      }
    }
    store_line(values, out.c);
    return doubts;
  }

 private:
  struct Format {
    double epsilon;
    double least_normal;
  };

  static consteval Format format_of(DType dtype) {
    const auto power = [](int exponent) {
      return std::bit_cast<double>(std::int64_t{exponent + 1023} << 52);
    };
    return {power(-detail::fraction_bits(dtype)), power(detail::min_exponent(dtype))};
  }
  static constexpr Format kFormats[] = {format_of(DType{0}), format_of(DType{1}), format_of(DType{2}),
                                        format_of(DType{3})};

  [[gnu::always_inline]] static Longs bits(Doubles value) { return reinterpret_cast<Longs>(value); }
  [[gnu::always_inline]] static Doubles from_bits(Longs value) { return reinterpret_cast<Doubles>(value); }
  [[gnu::always_inline]] static Doubles magnitude(Doubles value) {
    return from_bits(bits(value) & INT64_MAX);
  }
  [[gnu::always_inline]] static Doubles where(Longs mask, Doubles value) {
    return from_bits(mask & bits(value));
  }

  // To nearest even. The value is at most 2^51 steps of the grid.
  [[gnu::always_inline]] static Doubles round_to_grid(Doubles value, Doubles grid) {
    const Doubles shift = grid * 0x1.8p52;
    return (value + shift) - shift;
  }

  static double add_lanes(Doubles vector) {
    double sum = 0;
    for (int lane = 0; lane < kLanes; ++lane) sum += vector[lane];
    return sum;
  }

  // Each lane's value is within `radius` of head + tail, but for the roundings in those last two: at most 6
  // in the tail, each by 2^-53 of `tail_sizes`. Once anything overflows, an end is not finite.
  struct Ball {
    Doubles head;
    Doubles tail;
    Doubles tail_sizes;
    Doubles radius;

    // It comes before any addition.
    [[gnu::always_inline]] void multiply(double factor) {
      const Ball was = *this;
      tail = tail_sizes = radius = Doubles{};
      add_to_tail(product(factor, was.tail));
      const Doubles scaled_radius = magnitude(product(factor, was.radius));
      radius += scaled_radius;
      head = product(factor, was.head);
      add_to_tail(Isa::fma(Wide::broadcast(factor), was.head, -head));
    }

    [[gnu::always_inline]] void add_product(double factor, Doubles value) {
      const Doubles rounded = product(factor, value);
      add(rounded);
      add_to_tail(Isa::fma(Wide::broadcast(factor), value, -rounded));
    }

    [[gnu::always_inline]] void add(Doubles value) {
      const Doubles sum = head + value;
      const Doubles from_value = sum - head;
      add_to_tail((head - (sum - from_value)) + (value - from_value));
      head = sum;
    }

    // Into f64, where the last addition is the one rounding. Returns the lanes that are decided.
    [[gnu::always_inline]] Longs round(Doubles& rounded) const {
      const Doubles reach = radius + kRoundings * (tail_sizes + radius);
      rounded = end(-reach);
      return agree(rounded, end(reach));
    }

    // Into a narrower type. The last addition must not round inward, unless it has nothing to add.
    [[gnu::always_inline]] Longs round(const Format& format, Doubles& rounded) const {
      const Doubles sizes = tail_sizes + radius;
      const Doubles reach = radius + where(sizes != 0, kRoundings * (sizes + magnitude(head)));
      rounded = round_to(format, end(-reach));
      return agree(rounded, round_to(format, end(reach)));
    }

   private:
    static constexpr double kRoundings = 16 * 0x1p-53;

    // Near underflow, neither a product's relative error nor the fma that finds it can be trusted.
    [[gnu::always_inline]] Doubles product(double factor, Doubles value) {
      const Doubles rounded = factor * value;
      radius += where((value != 0) & (magnitude(rounded) < 0x1p-960), Wide::broadcast(0x1p-1010));
      return rounded;
    }

    [[gnu::always_inline]] void add_to_tail(Doubles value) {
      tail += value;
      tail_sizes += magnitude(value);
    }

    // An exact zero is +0.
    [[nodiscard, gnu::always_inline]] Doubles end(Doubles reach) const { return head + (tail + reach) + 0.0; }

    [[gnu::always_inline]] static Longs agree(Doubles low, Doubles high) {
      return (bits(low) == bits(high)) & (magnitude(low) <= DBL_MAX);
    }

    // What is too large for the format becomes infinite when it is stored.
    [[gnu::always_inline]] static Doubles round_to(const Format& format, Doubles value) {
      const Doubles binade = from_bits(bits(value) & bits(Wide::broadcast(__builtin_inf())));
      const Doubles least = Wide::broadcast(format.least_normal);
      const Doubles rounded = round_to_grid(value, (binade > least ? binade : least) * format.epsilon);
      return from_bits(bits(rounded) | (bits(value) & INT64_MIN));
    }
  };

  [[gnu::always_inline]] static Ball sum_at(const EstimatedRow& sums, int col) {
    Doubles bound = sums.per_norm * Wide::load(sums.b.norms + col);
    Doubles tail{};
    if (sums.tails != nullptr) {
      tail = Wide::load(sums.tails + col);
      bound += sums.per_low_norm * Wide::load(sums.b.low_norms + col);
    }
    const Doubles span = sums.span * Wide::load(sums.b.spans + col);
    Longs is_exact = span <= kMaxExactSpan;
    if (sums.magnitudes != nullptr) is_exact |= (Wide::load(sums.magnitudes + col) == 0) & (span >= 0);
    return {Wide::load(sums.heads + col), tail, magnitude(tail), where(~is_exact, bound)};
  }

  static void widen_floats(const float* floats, int count, double* doubles) {
    for (int i = 0; i < count; i += kLanes) Wide::store(doubles + i, Isa::widen_f32(floats + i));
  }

  static void widen_line(const Line<const void>& line, double* values) {
    const int end = Wide::round_up(line.count, kDepthUnit);
    if (line.dtype == DType::f64) return Wide::widen(line, end, values);
    alignas(kCacheLine) float floats[kMaxExactSide];
    Narrow::widen(line, end, floats);
    widen_floats(floats, end, values);
  }

  static void store_line(const double* values, const Line<void>& line) {
    if (line.dtype == DType::f64) return Wide::narrow(values, line);
    alignas(kCacheLine) float floats[kMaxExactSide];
    for (int first = 0; first < line.count; first += kDepthUnit) {
      for (int i = 0; i < kDepthUnit; ++i) floats[first + i] = static_cast<float>(values[first + i]);
    }
    Narrow::narrow(floats, line);
  }
};

}  // namespace repro::cpu
