// The integer weights of any-order attention, and what becomes of their sums.
//
// A weight has four bytes, and a value two. Products of equal worth share a sum, which we call a digit. So a
// greater weight only moves the digits down by whole places.
#pragma once

#include "kernels/attention/cuda/lines.cuh"

namespace repro::cuda {

using arith::kNoCut;

// Adding this rounds an f32 to an integer, and leaves that in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

struct AnyOrderWeight {
  // With kNoCut for a key that is left out.
  __device__ __forceinline__ static AnyOrderWeight of(float y) {
    constexpr int kGridBits = __builtin_bit_cast(int, arith::kWeightGrid);
    const float rounded = y + kRounder;
    const int rest = __float_as_int((y - (rounded - kRounder)) + arith::kWeightGrid) - kGridBits;
    const float fraction = __int_as_float(kGridBits | (rest & 1023)) - arith::kWeightGrid;
    const int exponent = __float_as_int(rounded) - __builtin_bit_cast(int, kRounder) + (rest >> 10);
    const bool counts = fabsf(y) < arith::kHugeExponent;
    return {counts ? __float_as_uint(ptx::rough_exp2(fraction) + arith::kWeightGrid) & 2047 : 0,
            counts ? exponent : kNoCut};
  }

  std::uint32_t significand;
  int exponent;
};

// Moves the digits down, for a cut that has risen by `bits`.
template <class Digit>
__device__ __forceinline__ void drop_digits(Digit (&digits)[kDigits], int bits) {
  for (int dropped = 0; dropped < min(bits / 8, kDigits); ++dropped) {
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit)
      digits[digit] = digit + 1 < kDigits ? digits[(digit + 1) % kDigits] : 0;
  }
}

template <class Digit>
__device__ __forceinline__ std::int64_t joined_digits(const Digit (&digits)[kDigits]) {
  return digits[0] + 256 * (digits[1] + 256 * (digits[2] + std::int64_t{digits[3]} * 256));
}

// Word d of the result has byte d of each of the four.
__device__ __forceinline__ uint4 split_into_digits(const std::uint32_t (&words)[4]) {
  const std::uint32_t low[2] = {__byte_perm(words[0], words[1], 0x5140),
                                __byte_perm(words[2], words[3], 0x5140)};
  const std::uint32_t high[2] = {__byte_perm(words[0], words[1], 0x7362),
                                 __byte_perm(words[2], words[3], 0x7362)};
  return {__byte_perm(low[0], low[1], 0x5410), __byte_perm(low[0], low[1], 0x7632),
          __byte_perm(high[0], high[1], 0x5410), __byte_perm(high[0], high[1], 0x7632)};
}

// Joins the sink, and stores the log-sum-exp if asked to. Returns what multiplies the numerators.
__device__ __forceinline__ double finish_row(const AttentionProblem& problem, const Sequence& sequence,
                                             const TileRow& at, AnyOrderPartial row, bool stores_logsumexp) {
  arith::AnyOrderTotal total{0, row.denominator_cut, row.numerator_cut, row.is_nan != 0};
  if (problem.sinks.data != nullptr) {
    const float y = arith::load_real<float>(problem.sinks, at.head) * arith::Constants<float>::kLog2E;
    const auto sink = AnyOrderWeight::of(y);
    total.is_nan |= !(y < arith::kHugeExponent);
    total.denominator_cut = max(total.denominator_cut, arith::cut_for(sink.exponent));
    drop_digits(row.denominator, total.denominator_cut - row.denominator_cut);
    total.denominator = arith::weight_in_units(sink.significand, sink.exponent, total.denominator_cut);
  }
  total.denominator += joined_digits(row.denominator);
  if (stores_logsumexp && problem.logsumexp.data != nullptr) {
    static_cast<float*>(problem.logsumexp.data)[at.index(problem.logsumexp, sequence)] = total.logsumexp();
  }
  return total.output_factor(problem.factors);
}

__device__ __forceinline__ void store_output(const StridedHeads<void>& out, std::int64_t row, int column,
                                             std::int64_t numerator, double factor) {
  const double value = fma(static_cast<double>(numerator), factor, 0.0);
  arith::store_element(out.data, out.dtype, row + column * out.element_stride,
                       isnan(value) ? __uint_as_float(arith::kF32Nan) : static_cast<float>(value));
}

// Of a dot product's three sums: of the low bytes, the mixed ones and the high ones. Both parts are exact in
// f32, so the fma rounds the whole once.
__device__ __forceinline__ float rounded_dot(int low, int mixed, int high) {
  const int middle = mixed + (low >> 8);
  const auto rest = static_cast<int>(__byte_perm(low, middle, 0x40) & 0xFFFF);
  return fmaf(static_cast<float>(high + (middle >> 8)), 65536.0F, static_cast<float>(rest));
}

// The weights of one row that a lane has in a step.
template <int kCount>
class RowWeights {
 public:
  __device__ __forceinline__ void weigh(int i, bool is_visible, float y, arith::SharedExponent value,
                                        bool& is_nan) {
    y = !is_visible ? -INFINITY : value.is_finite() ? y : NAN;
    is_nan |= !(y < arith::kHugeExponent);
    weights_[i] = AnyOrderWeight::of(y);
    // That of a key which is left out stays far below any other.
    with_value_[i] = weights_[i].exponent + value.exponent;
  }

  // Those that the quad's weights need: x for the denominator, and y for the numerators.
  [[nodiscard]] __device__ __forceinline__ int2 cuts() const {
    int2 greatest{kNoCut, kNoCut};
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      greatest = {max(greatest.x, weights_[i].exponent), max(greatest.y, with_value_[i])};
#pragma unroll
    for (int bit = 1; bit <= 2; bit *= 2) {
      greatest = {max(greatest.x, __shfl_xor_sync(kWholeWarp, greatest.x, bit)),
                  max(greatest.y, __shfl_xor_sync(kWholeWarp, greatest.y, bit))};
    }
    return {arith::cut_for(greatest.x), arith::cut_for(greatest.y)};
  }

  // Adds four weights to the denominator, and returns the digits with which they multiply their values.
  [[nodiscard]] __device__ __forceinline__ uint4 add_four(int first, int2 cuts,
                                                          int (&denominator)[kDigits]) const {
    std::uint32_t for_numerators[4];
    std::uint32_t for_denominator[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const AnyOrderWeight& weight = weights_[first + i];
      for_denominator[i] = arith::weight_in_units(weight.significand, weight.exponent, cuts.x);
      for_numerators[i] = arith::weight_in_units(weight.significand, with_value_[first + i], cuts.y);
    }
    const uint4 split = split_into_digits(for_denominator);
    const std::uint32_t digits[kDigits] = {split.x, split.y, split.z, split.w};
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit) {
      denominator[digit] =
          static_cast<int>(__dp4a(digits[digit], 0x01010101U, static_cast<unsigned>(denominator[digit])));
    }
    return split_into_digits(for_numerators);
  }

 private:
  AnyOrderWeight weights_[kCount];
  int with_value_[kCount];
};

// Moves down the digits of those sums that `is_chosen`, for a cut that rises from `old_cut`.
template <int kCount>
__device__ __forceinline__ void drop_digits_of(int (&sums)[kDigits][kCount], const auto& is_chosen,
                                               int old_cut, int cut) {
#pragma unroll 1
  for (int places = old_cut == kNoCut ? 0 : min((cut - old_cut) / 8, kDigits); places > 0; --places) {
#pragma unroll
    for (int i = 0; i < kCount * kDigits; ++i) {
      const int digit = i / kCount;
      if (is_chosen(i % kCount))
        sums[digit][i % kCount] = digit + 1 < kDigits ? sums[(digit + 1) % kDigits][i % kCount] : 0;
    }
  }
}

}  // namespace repro::cuda
