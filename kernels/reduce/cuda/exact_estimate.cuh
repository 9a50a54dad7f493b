// One thread's bounds on the sum of its terms. Rounding each outward needs no error analysis, and the bounds
// stay equal while nothing rounds, so ties and exact zeros in well-scaled data are decided too.
#pragma once

#include "kernels/reduce/cuda/terms.cuh"

namespace repro::cuda {

// For inputs up to f32, whose products f64 holds. Converting to f64 is the slowest step, so 16-bit products
// are made in f32 and converted once.
class OneWordEstimate {
 public:
  template <DType kType, bool kProducts>
  __device__ __forceinline__ void add(const StepTerms<kType, kProducts>& terms) {
    add_step(terms, [&](int pack, int i, const arith::Interval& sum) {
      const float x = terms.x.value(pack, i);
      if constexpr (!kProducts) {
        return plus_value(sum, x);
      } else if constexpr (kType == DType::f32) {
        return plus_product(sum, x, terms.y.value(pack, i));
      } else {
        const float y = terms.y.value(pack, i);
        const float product = __fmul_rd(x, y);
        if constexpr (kType == DType::bf16) lost_ = __fadd_ru(lost_, __fmaf_ru(x, y, -product));
        return plus_value(sum, product);
      }
    });
  }

  // A norm is of use even where its squares leave f32's range.
  template <class Step>
  __device__ __forceinline__ void add_squares(const Step& terms) {
    add_step(terms, [&](int pack, int i, const arith::Interval& sum) {
      return plus_product(sum, terms.x.value(pack, i), terms.x.value(pack, i));
    });
  }

  [[nodiscard]] __device__ __forceinline__ arith::Interval sum() const {
    return {sum_.low, arith::add_up(sum_.high, lost_)};
  }

 private:
  // A step is summed apart, where the roundings are finer, so that fewer results are left in doubt.
  template <class Step, class PlusTerm>
  __device__ __forceinline__ void add_step(const Step& terms, const PlusTerm& plus_term) {
    arith::Interval step{};
    terms.for_each([&](int pack, int i) { step = plus_term(pack, i, step); });
    sum_ = sum_ + step;
  }

  __device__ __forceinline__ static arith::Interval plus_value(const arith::Interval& sum, double value) {
    return sum + arith::Interval{value, value};
  }

  __device__ __forceinline__ static arith::Interval plus_product(const arith::Interval& sum, double x,
                                                                 double y) {
    return {arith::fma_down(x, y, sum.low), arith::fma_up(x, y, sum.high)};
  }

  arith::Interval sum_{};
  float lost_ = 0;  // at most, from bf16 products that left f32's range
};

// For products of bf16 whose sum is rounded to bf16. They have only 16 bits, so most additions within
// a pack are exact in f32, and only its sum is converted. That saves an eighth of the energy, and leaves
// about one result in 5,000 in doubt.
class PackEstimate {
 public:
  __device__ __forceinline__ void add(const StepTerms<DType::bf16, true>& terms) {
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) {
      float low = 0;
      float high = 0;
#pragma unroll
      for (int i = 0; i < Packs<DType::bf16>::kPackTerms; ++i) {
        low = __fmaf_rd(terms.x.value(pack, i), terms.y.value(pack, i), low);
        high = __fmaf_ru(terms.x.value(pack, i), terms.y.value(pack, i), high);
      }
      lows_ = lows_ + arith::Interval{low, low};
      lost_ = __fadd_ru(lost_, __fadd_ru(high, -low));
    }
  }

  [[nodiscard]] __device__ __forceinline__ arith::Interval sum() const {
    return {lows_.low, arith::add_up(lows_.high, lost_)};
  }

 private:
  arith::Interval lows_{};
  float lost_ = 0;
};

class TwoWordEstimate {
 public:
  template <DType kType, bool kProducts>
  __device__ __forceinline__ void add(const StepTerms<kType, kProducts>& terms) {
    terms.for_each([&](int pack, int i) {
      const double x = terms.x.value(pack, i);
      kProducts ? add_product<kType>(x, terms.y.value(pack, i)) : sum_.add(x);
    });
  }

  template <DType kType, bool kProducts>
  __device__ __forceinline__ void add_squares(const StepTerms<kType, kProducts>& terms) {
    terms.for_each(
        [&](int pack, int i) { add_product<kType>(terms.x.value(pack, i), terms.x.value(pack, i)); });
  }

  [[nodiscard]] __device__ __forceinline__ arith::Enclosure sum() const { return sum_; }

 private:
  template <DType kType>
  __device__ __forceinline__ void add_product(double x, double y) {
    kType == DType::f64 ? sum_.add_product(x, y) : sum_.add(x * y);
  }

  arith::Enclosure sum_{};
};

}  // namespace repro::cuda
