/// @file
/// An exact sum that can be built in pieces, merged and stored.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "repro/context.hpp"
#include "repro/detail/fixed_point.hpp"
#include "repro/view.hpp"

namespace repro {

class Accumulator;

namespace detail {
template <DType kType>
Accumulator to_accumulator(const FixedPoint<kType>& sum);
}

/// The real-number sum of everything added, so no order, grouping or device changes it. It starts at zero,
/// owns no memory, and is copied like a number. A call that throws leaves it as it was.
class Accumulator {
 public:
  Accumulator() = default;

  /// Adds one number of any element type.
  template <class T>
  void add(T value) {
    sum_.add(detail::term_of(value));
  }

  /// Adds the exact product of two numbers.
  template <class T, class U>
  void add_product(T x, U y) {
    sum_.add(detail::term_of(x) * detail::term_of(y));
  }

  /// Adds the elements of x, which is in the context's kind of memory. On a GPU it waits for the stream, so
  /// it cannot be captured, and it needs 2 KiB of scratch.
  void add(const Context& context, const ConstVectorView& x);

  /// The same for every x[i] * y[i].
  void add_products(const Context& context, const ConstVectorView& x, const ConstVectorView& y);

  /// Adds what `other` holds. Throws `invalid_argument` if the magnitude would pass 2^2170, which takes more
  /// than 2^120 terms.
  void merge(const Accumulator& other);

  /// The sum rounded once, to nearest even.
  template <class T>
  [[nodiscard]] T round() const {
    return detail::value_of<T>(sum_.leading_bits());
  }

  /// The same, into host memory of a type that is known at run time.
  void round(const ScalarView& out) const;

  /// The form that docs/reference/reductions.md defines. Equal accumulators give equal bytes on any machine.
  [[nodiscard]] std::vector<std::byte> save() const;

  /// Reads what any release saved. Throws `invalid_argument` for damaged bytes, and `unsupported` for a later
  /// release's version.
  static Accumulator load(std::span<const std::byte> bytes);

  /// Whether the sums are the same before rounding. NaN equals NaN.
  bool operator==(const Accumulator& other) const;

 private:
  template <DType kType>
  friend Accumulator detail::to_accumulator(const detail::FixedPoint<kType>& sum);

  detail::SumOf<DType::f64> sum_{};
};

template <DType kType>
Accumulator detail::to_accumulator(const FixedPoint<kType>& sum) {
  Accumulator result;
  result.sum_.add_multiple(sum, one());
  return result;
}

}  // namespace repro
