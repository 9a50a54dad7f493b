// The real-number results of operations on rows by MPFR, and the bounds that docs/arithmetic.md puts on the
// error in the working type. The inputs are finite.
#pragma once

#include "reference/rows_model.hpp"

namespace repro::reference {

// long double has 11 more bits than f64, which is enough to measure its errors.
struct Bounded {
  long double value;
  long double bound;
};

Bounded true_mean(const Row& x, DType working);
std::vector<Bounded> true_norm(const Row& x, const NormTerms& terms, DType working);
std::vector<Bounded> true_softmax(const Row& x, DType working);
std::vector<Bounded> true_log_softmax(const Row& x, DType working);
Bounded true_logsumexp(const Row& x, DType working);
Bounded true_activation(Activation function, double x, DType working);

}  // namespace repro::reference
