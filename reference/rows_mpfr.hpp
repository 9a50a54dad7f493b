// The real-number results of operations on rows by MPFR, and the bounds that docs/arithmetic.md puts on the
// error in the working type. The inputs are finite.
#pragma once

#include "reference/rows_model.hpp"
#include "src/cases/row_function.hpp"

namespace repro::reference {

// long double has 11 more bits than f64, which is enough to measure its errors.
struct Bounded {
  long double value;
  long double bound;
};

// Of any function but argmax. Only the norms use `terms`.
std::vector<Bounded> true_results(cases::RowFunction function, const Row& x, const NormTerms& terms,
                                  DType working);

}  // namespace repro::reference
