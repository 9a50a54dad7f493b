// The operations of arith::Elementary on a vector.
#pragma once

#include "kernels/cpu/simd_slabs.hpp"

namespace repro::cpu {

template <class Isa, class Real>
struct SimdLanes {
  using Number = Real;
  using Value = typename SimdSlabs<Isa, Real>::Vector;

  static Value splat(Real value) { return SimdSlabs<Isa, Real>::broadcast(value); }
  static Value fma(Value x, Value y, Value addend) { return Isa::fma(x, y, addend); }
  static Value divide(Value dividend, Value divisor) { return dividend / divisor; }
  static Value divide_moderate(Value dividend, Value divisor) { return dividend / divisor; }
  template <class Any>
  static Any greater(Any left, Any right) {
    return left != left ? left : left > right ? left : right;  // NOLINT(misc-redundant-expression)
  }
  static Value low_bits_as_exponent(Value vector) {
    using Bits = decltype(vector < 0);
    return reinterpret_cast<Value>(reinterpret_cast<Bits>(vector) << (sizeof(Real) == 8 ? 52 : 23));
  }

  // Of a vector with as many lanes as Value, none of which is NaN.
  template <int kDistance = SimdSlabs<Isa, Real>::kLanes / 2, class Vector>
  static auto greatest_lane(Vector vector) {
    const Vector other =
        exchanged<kDistance>(vector, std::make_integer_sequence<int, SimdSlabs<Isa, Real>::kLanes>{});
    vector = other > vector ? other : vector;
    if constexpr (kDistance == 1) {
      return vector[0];
    } else {
      return greatest_lane<kDistance / 2>(vector);
    }
  }

 private:
  template <int kDistance, class Vector, int... kLane>
  static Vector exchanged(Vector vector, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(vector, vector, (kLane ^ kDistance)...);
  }
};

}  // namespace repro::cpu
