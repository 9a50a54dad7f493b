/// @file
/// An order-free replacement for a float atomicAdd, for users' own kernels.
#pragma once

#include "repro/accumulator.hpp"
#include "repro/detail/atomic_update.cuh"

namespace repro {

/// The exact sum of what any threads add, in global or shared memory. T is float (184 bytes) or double
/// (1096).
///
/// Start it as `AtomicSum<T>{}` or by setting its bytes to zero. Its bytes may be copied between host and
/// device. Read it once the additions are complete, as after a float atomicAdd. No compiler flag changes its
/// results.
template <class T>
class AtomicSum {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "16-bit numbers convert to float exactly");

 public:
  /// Adds one number, atomically.
  __device__ void add(T value) { sum_.template add<detail::AtomicUpdate>(detail::term_of(value)); }

  /// Adds the exact product.
  __device__ void add_product(T x, T y) {
    sum_.template add<detail::AtomicUpdate>(detail::term_of(x) * detail::term_of(y));
  }

  /// Adds what `other` holds, such as one block's share. Nothing may be adding to `other`.
  __device__ void merge(const AtomicSum& other) { sum_.template merge<detail::AtomicUpdate>(other.sum_); }

  /// The sum rounded once, to nearest even, into any element type.
  template <class Out = T>
  [[nodiscard]] __host__ __device__ Out round() const {
    return detail::value_of<Out>(sum_.leading_bits());
  }

  /// The same sum, to merge or save on the host.
  [[nodiscard]] Accumulator to_accumulator() const { return detail::to_accumulator(sum_); }

 private:
  detail::SumOf<dtype_of<T>()> sum_;
};

}  // namespace repro
