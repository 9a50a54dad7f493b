// One thread's enclosure of its terms. Rounding each bound outward needs no error analysis, and the bounds
// stay equal while nothing rounds, so ties and exact zeros in well-scaled data are decided too.
#pragma once

#include "kernels/cuda/reduce_terms.cuh"

namespace repro::cuda {

template <bool kTwoWords>
class ThreadEstimate;

// Two f64 additions for each term, which must be exact in f64.
template <>
class ThreadEstimate<false> {
 public:
  template <DType kType, bool kProducts>
  __device__ __forceinline__ void add(const StepTerms<kType, kProducts>& terms) {
    terms.for_each([&](int pack, int i) {
      if constexpr (kProducts && kType != DType::f16) {
        add_product(terms.x.value(pack, i), terms.y.value(pack, i));
      } else {
        // f32 holds any product of f16 numbers, and converting to f64 is the slowest step.
        add_value(kProducts ? terms.x.value(pack, i) * terms.y.value(pack, i) : terms.x.value(pack, i));
      }
    });
  }

  [[nodiscard]] __device__ __forceinline__ arith::Enclosure enclosure() const {
    return arith::Enclosure::between(least_, greatest_);
  }

 private:
  __device__ __forceinline__ void add_value(double value) {
    least_ = arith::add_down(least_, value);
    greatest_ = arith::add_up(greatest_, value);
  }

  __device__ __forceinline__ void add_product(double x, double y) {
    least_ = arith::fma_down(x, y, least_);
    greatest_ = arith::fma_up(x, y, greatest_);
  }

  double least_ = 0;
  double greatest_ = 0;
};

template <>
class ThreadEstimate<true> {
 public:
  template <DType kType, bool kProducts>
  __device__ __forceinline__ void add(const StepTerms<kType, kProducts>& terms) {
    terms.for_each([&](int pack, int i) {
      const double x = terms.x.value(pack, i);
      if constexpr (kProducts && kType == DType::f64) {
        sum_.add_product(x, terms.y.value(pack, i));
      } else {
        sum_.add(kProducts ? x * terms.y.value(pack, i) : x);
      }
    });
  }

  [[nodiscard]] __device__ __forceinline__ arith::Enclosure enclosure() const { return sum_; }

 private:
  arith::Enclosure sum_{};
};

}  // namespace repro::cuda
