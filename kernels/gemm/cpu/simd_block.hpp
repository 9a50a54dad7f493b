// One tensor-core block in SIMD, one output to a lane.
//
// f32 holds a product of 8-bit, 16-bit or tf32 numbers exactly, and converting it to int32 truncates, so a
// term costs two multiplications, a conversion and an addition. Lanes near the ends of f32's or int32's range
// are redone by the general rule.
#pragma once

#include "kernels/cpu/simd_slabs.hpp"
#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// Isa also gives `any` of a mask, and `abs`.
template <class Isa>
class SimdBlock {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Words = typename Isa::Words;

 public:
  // `products_field` is the greatest exponent among each lane's products, with f32's bias.
  [[gnu::always_inline]] void start(Floats c, Ints products_field, const arith::BlockRule& rule) {
    const auto c_field = reinterpret_cast<Ints>(reinterpret_cast<Words>(c) << 1 >> (kShift + 1));
    const auto field = reinterpret_cast<Words>(products_field > c_field ? products_field : c_field);
    doubts_ = field - (kLeastExponent + arith::kF32Bias) > kGreatestExponent - kLeastExponent;
    scale_ = reinterpret_cast<Floats>(kTwiceOne + (rule.fraction_bits << kShift) - (field << kShift));
    units_ = Words{};
    add(c);
  }

  [[gnu::always_inline]] void add(Floats term) {
    units_ += reinterpret_cast<Words>(__builtin_convertvector(term * scale_, Ints));
  }

  // The lanes whose `result` may be wrong.
  [[nodiscard, gnu::always_inline]] Ints doubts() const {
    return doubts_ | (Isa::abs(units_) >= kDoubtfulUnits);
  }

  [[nodiscard, gnu::always_inline]] Floats result(const arith::BlockRule& rule) const {
    const Words magnitude = Isa::abs(units_);
    // With the bit after the leading 24 cleared, rounding to nearest truncates.
    const Floats truncated =
        __builtin_convertvector(reinterpret_cast<Ints>(magnitude & ~(magnitude >> 24)), Floats);
    const auto signed_unit =
        reinterpret_cast<Floats>((kTwiceOne - reinterpret_cast<Words>(scale_)) | (units_ & arith::kF32Sign));
    return reinterpret_cast<Floats>(reinterpret_cast<Words>(truncated) & rule.sum_mask) * signed_unit;
  }

  // Advances `c`, though some lanes are in doubt. a and b point into strips.
  void settle(const float* a, const float* b, Ints products_are_zero, const arith::TensorCore& core,
              float* c) const {
    using Slabs = SimdSlabs<Isa, float>;
    // Sparse and masked inputs make these two common: a NaN stays, and zero products leave c as it is.
    const Floats old = Slabs::load(c);
    const Ints is_nan = (reinterpret_cast<Words>(old) & ~arith::kF32Sign) > arith::kF32Infinity;
    Slabs::store(c, doubts() ? old : result(core.block));
    const Ints redo = doubts() & ~(is_nan | products_are_zero);
    if (!Isa::any(redo)) return;
    for (int lane = 0; lane < Slabs::kLanes; ++lane) {
      if (redo[lane] != 0) c[lane] = general_block(a, b + lane, c[lane], core);
    }
  }

 private:
  static constexpr int kShift = arith::kF32FractionBits;
  // The bits of 2^n and of 2^-n add up to this.
  static constexpr std::uint32_t kTwiceOne = 2U * arith::kF32Bias << kShift;
  // Within these, the scale factors are normal, no sum overflows, and a product that underflows in f32 would
  // be truncated to zero anyway.
  static constexpr int kLeastExponent = -100;
  static constexpr int kGreatestExponent = 120;
  // The products alone fit int32, and c is below 2^26 units: a total that wrapped is at least this large.
  static constexpr std::uint32_t kDoubtfulUnits = (1U << 31) - (1U << 26);

  Floats scale_;
  Words units_;
  Ints doubts_;
};

}  // namespace repro::cpu
