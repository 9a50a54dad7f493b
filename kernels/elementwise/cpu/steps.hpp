// Steps on short arrays of values, which stay in L1. Arrays are padded, and the padding is initialised.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/cpu/slab.hpp"
#include "kernels/elementwise/cpu/kernels.hpp"
#include "kernels/elementwise/problem.hpp"

namespace repro::cpu {

// Fewer are not worth waking a thread for.
inline constexpr std::int64_t kElementsPerTask = 1 << 15;

template <class Real, int kCount>
struct alignas(kCacheLine) StepValues : std::array<Real, kCount + kStripRows> {};

class ElementSteps {
 public:
  explicit ElementSteps(Target target) : target_(target) {}

  // It may write up to kStripRows more values.
  template <class Real>
  void load(const Line<const void>& line, Real* values) const {
    if (line.stride == 0) {
      std::fill_n(values, line.count, static_cast<Real>(load_as_f64(line.data, line.dtype, 0)));
    } else if (sizeof(Real) == 8 && arith::is_half(line.dtype)) {
      for (int i = 0; i < line.count; ++i)
        values[i] = static_cast<Real>(load_as_f64(moved_by(line.data, i * line.stride), line.dtype, 0));
    } else {
      kernels_for<LineKernels<Real>>(target_).widen(line, line.count, values);
    }
  }

  template <class Real>
  void store(const Real* values, const Line<void>& line) const {
    if (sizeof(Real) == 4 || line.dtype == DType::f64)
      return kernels_for<LineKernels<Real>>(target_).store(values, line);
    for (int i = 0; i < line.count; ++i)
      arith::store_bits(moved_by(line.data, i * line.stride), line.dtype, 0,
                        arith::round_to_bits(values[i], line.dtype));
  }

  // Rounds the values into the type, and widens them again.
  void round(float* values, int count, DType dtype) const {
    constexpr int kPiece = 512;
    std::array<std::uint16_t, kPiece> halves;
    for (int done = 0; dtype != DType::f32 && done < count; done += kPiece) {
      const int piece = std::min(count - done, kPiece);
      store(values + done, {halves.data(), dtype, 2, piece});
      load({halves.data(), dtype, 2, piece}, values + done);
    }
  }

  template <class Real>
  void arithmetic(elementwise::Formula formula, const Real* x, const Real* y, Real* results,
                  int count) const {
    kernels_for<ElementwiseKernels<Real>>(target_).arithmetic(formula, x, y, results, count);
  }

  // For a formula that is not arithmetic. The results are correctly rounded into f32.
  void function_in_f32(elementwise::Formula formula, const float* x, const float* y, float* results,
                       int count) const {
    const int margin = formula == elementwise::Formula::pow ? elementwise::kPowEstimateMargin
                                                            : elementwise::kF64EstimateMargin;
    kernels_for<ElementwiseKernels<double>>(target_).round_correctly(
        formula, x, y, results, count, DType::f32, elementwise::Boundaries<double>::of(DType::f32, margin));
  }

  [[nodiscard]] Target target() const { return target_; }

 private:
  Target target_;
};

}  // namespace repro::cpu
