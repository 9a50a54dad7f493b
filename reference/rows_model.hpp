// Operations on one row, written plainly from docs/arithmetic.md. They share only the tables of constants
// with the library. Every number is a double that holds a value of the working type.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "repro/rows.hpp"

namespace repro::reference {

using Row = std::vector<double>;

struct NormTerms {
  bool centred = false;
  double epsilon = 0;
  Row weight;  // these two may be empty
  Row bias;
  std::optional<DType> rounded_into = std::nullopt;  // before the weight
};

struct Normalised {
  Row out;
  double mean = 0;
  double rstd = 0;
};

std::int64_t model_argmax(const Row& x);

// Real is float or double.
template <class Real>
struct RowModel {
  static double mean(const Row& x);
  static Normalised normalise(const Row& x, const NormTerms& terms);
  static Row softmax(const Row& x, bool zero_masked_rows);
  static Row log_softmax(const Row& x);
  static double logsumexp(const Row& x);
  static Row activate(Activation function, const Row& x);
};

}  // namespace repro::reference
