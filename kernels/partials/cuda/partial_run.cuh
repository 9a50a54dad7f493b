// One thread's sum of the ranks' partials, for some neighbouring elements of a row.
#pragma once

#include "kernels/arith/enclosure.hpp"
#include "kernels/cuda/elements.cuh"
#include "kernels/partials/problem.hpp"

namespace repro::cuda {

inline constexpr int kPartialsInFlight = 4;  // that a thread loads before it adds any

// One element, or aligned packs of each partial. `starts` then holds the partials' addresses.
template <DType kType, int kCount>
class PartialRun {
  // Integers wrap, though no product's partials make them.
  using Real = std::conditional_t<kType == DType::i32, std::uint32_t,
                                  std::conditional_t<kType == DType::f64, double, float>>;
  using Sums = Elements<Real, kCount>;
  using Stored = std::conditional_t<size_of(kType) == 2, Halves<kCount>, Sums>;
  using Bounds = std::conditional_t<kType == DType::f64, arith::Enclosure, arith::Interval>;
  using Group = Stored[kPartialsInFlight];

 public:
  __device__ __forceinline__ PartialRun(const CombineProblem& problem, const void* const* starts,
                                        std::int64_t row, std::int64_t col)
      : problem_(problem),
        out_(problem.product.out),
        starts_(starts),
        row_(row),
        col_(col),
        index_(kCount == 1 ? problem.index_in_partials(row, col)
                           : row * problem.partials.first.row_stride + col - problem.begin) {}

  __device__ __forceinline__ void add_in_tree(bool is_plain) const {
    Sums sums = subtree(0);
    const int subtrees = arith::ceil_div(problem_.partials.count, kPartialsInFlight);
    if (subtrees == 2) sums = sums + subtree(kPartialsInFlight);
    if (subtrees > 2) sums = finish_tree(sums, subtrees);
    sums = sums + Sums{};  // A zero sum is +0, and an addition gives an f32 NaN the contract's bits.
    if constexpr (kCount == 1 && kType == DType::i32) {
      problem_.product.finish(row_, col_, static_cast<std::int32_t>(sums.at[0]));
    } else if constexpr (kCount == 1) {
      problem_.product.finish(row_, col_, sums.at[0]);
    } else if constexpr (kType == DType::i32) {
      if (out_.c.dtype == DType::i32) return store(sums);
      finish(map<float>([&](int i) { return static_cast<std::int32_t>(sums.at[i]); }), is_plain);
    } else {
      finish(sums, is_plain);
    }
  }

  __device__ __forceinline__ void add_exactly() const {
    Bounds bounds[kCount] = {};
#pragma unroll 1
    for (int first = 0; first < problem_.partials.count; first += kPartialsInFlight) {
      Group group;
      load(first, group);
#pragma unroll
      for (int next = 0; next < kPartialsInFlight; ++next) {
        if (first + next == problem_.partials.count) break;
        const Sums terms = widen(group[next]);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          if constexpr (kType == DType::f64) {
            bounds[i].add(terms.at[i]);
          } else {
            bounds[i] = bounds[i] + arith::Interval{terms.at[i], terms.at[i]};
          }
        }
      }
    }
    const auto rounded = [&](DType output) {
      return [&, output](int i) {
        if constexpr (kType != DType::f64) {
          // Nearly every sum fits an f64, and then one rounding will do.
          if (bounds[i].low == bounds[i].high) return arith::round_to_bits(bounds[i].high, output);
        }
        std::uint64_t bits = 0;
        return kType == DType::f64 && bounds[i].round(output, bits) ? bits
                                                                    : settle(problem_, bounds[i], index_ + i);
      };
    };
    if (kType == DType::f64) return store(map<std::uint64_t>(rounded(DType::f64)));
    if (out_.c.dtype == DType::f32) return store(map<std::uint32_t>(rounded(DType::f32)));
    store(map<std::uint16_t>(rounded(out_.c.dtype == DType::f16 ? DType::f16 : DType::bf16)));
  }

 private:
  template <class Element, class Function>
  __device__ __forceinline__ static Elements<Element, kCount> map(const Function& function) {
    return Elements<Element, kCount>::from(function);
  }

  __device__ __noinline__ static std::uint64_t settle(const CombineProblem& problem, Bounds bounds,
                                                      std::int64_t index) {
    std::uint64_t bits = 0;
    return bounds.round(problem.product.out.c.dtype, bits) ? bits : problem.exact_sum<kType>(index);
  }

  // A partial that is missing is +0.
  __device__ __forceinline__ void load(int first, Group& group) const {
#pragma unroll
    for (int next = 0; next < kPartialsInFlight; ++next) {
      group[next] = {};
      if (first + next >= problem_.partials.count) continue;
      const void* start = kCount == 1 ? problem_.partials.at(first + next) : starts_[first + next];
      __builtin_assume(__isGlobal(start));
      group[next] = *static_cast<const Stored*>(moved_by(start, index_ * size_of(kType)));
    }
  }

  __device__ __forceinline__ static Sums widen(const Stored& stored) {
    if constexpr (size_of(kType) == 2) {
      return widen_halves<kType, kCount>(stored);
    } else {
      return stored;
    }
  }

  [[nodiscard]] __device__ __forceinline__ Sums subtree(int first) const {
    Group terms;
    load(first, terms);
    return (widen(terms[0]) + widen(terms[1])) + (widen(terms[2]) + widen(terms[3]));
  }

  [[nodiscard]] __device__ __forceinline__ Sums finish_tree(Sums sums, int subtrees) const {
    constexpr int kLevels = 14;
    static_assert(kPartialsInFlight << kLevels == kMaxPartials);
    Sums waiting[kLevels];
    waiting[0] = sums;
#pragma unroll 1
    for (int index = 1; index < subtrees; ++index) {
      sums = subtree(index * kPartialsInFlight);
      const arith::TreeStep step = arith::tree_step(index, subtrees);
      for (auto left = static_cast<int>(step.add_levels); left != 0; left &= left - 1) {
        sums = waiting[__ffs(left) - 1] + sums;
      }
      if (step.park_level != 0) waiting[__ffs(static_cast<int>(step.park_level)) - 1] = sums;
    }
    return sums;
  }

  // GemmProblem::finish, with one store for the run.
  template <class Value>
  __device__ __forceinline__ void finish(Elements<Value, kCount> values, bool is_plain) const {
    if (!is_plain) {
      const arith::Epilogue<Value>& epilogue = out_.epilogue_in<Value>();
      const GemmProblem& product = problem_.product;
      if (kType != DType::f64 && product.scales_after_tree()) {
        const float scale_a = product.a.scales.at(row_);
        const Scales& columns = product.b.scales;
        const auto scale_b = columns.data == nullptr
                                 ? map<float>([](int) { return 1; })
                                 : load_line(columns.address(col_, 0), columns.row_stride);
        values = map<Value>([&](int i) {
          return arith::scale_sum(static_cast<float>(values.at[i]), scale_a, scale_b.at[i]);
        });
      }
      const Elements<Value, kCount> zeros{};
      const auto old = epilogue.reads_c() ? load_widened<Value>(out_.c) : zeros;
      const auto bias = epilogue.has_bias ? load_widened<Value>(out_.bias) : zeros;
      values = map<Value>([&](int i) { return epilogue(values.at[i], old.at[i], bias.at[i]); });
    }
    if constexpr (kType == DType::f64) {
      store(map<double>([&](int i) { return arith::with_plain_nan(values.at[i]); }));
    } else {
      store_floats(out_.c.data, out_.c.dtype, index_in_c(), values);
    }
  }

  template <class Element>
  __device__ __forceinline__ static Elements<Element, kCount> load_line(const Element* first,
                                                                        std::int64_t stride) {
    using Line = Elements<Element, kCount>;
    if (stride == 1 && reinterpret_cast<std::uintptr_t>(first) % alignof(Line) == 0) {
      return *reinterpret_cast<const Line*>(first);
    }
    return Line::from([&](int i) { return first[i * stride]; });
  }

  template <class Value, class Void>
  [[nodiscard]] __device__ __forceinline__ Elements<Value, kCount> load_widened(
      const StridedMatrix<Void>& matrix) const {
    const std::int64_t first = matrix.index(row_, col_);
    if (kType == DType::f64 || matrix.dtype == DType::f32) {
      return load_line(static_cast<const Value*>(matrix.data) + first, matrix.col_stride);
    }
    if (size_of(matrix.dtype) == 2) {
      const auto halves =
          load_line(static_cast<const std::uint16_t*>(matrix.data) + first, matrix.col_stride);
      return map<Value>([&](int i) { return arith::widen(halves.at[i], matrix.dtype); });
    }
    const auto bytes = load_line(static_cast<const std::uint8_t*>(matrix.data) + first, matrix.col_stride);
    return map<Value>([&](int i) { return arith::widen_byte(bytes.at[i], matrix.dtype); });
  }

  [[nodiscard]] __device__ __forceinline__ std::int64_t index_in_c() const {
    return kCount == 1 ? out_.c.index(row_, col_) : row_ * out_.c.row_stride + col_;
  }

  template <class Element>
  __device__ __forceinline__ void store(const Elements<Element, kCount>& elements) const {
    *reinterpret_cast<Elements<Element, kCount>*>(static_cast<Element*>(out_.c.data) + index_in_c()) =
        elements;
  }

  const CombineProblem& problem_;
  const Output& out_;
  const void* const* starts_;
  std::int64_t row_;
  std::int64_t col_;
  std::int64_t index_;
};

}  // namespace repro::cuda
