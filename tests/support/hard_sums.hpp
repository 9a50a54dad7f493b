// Sums of products that only exact arithmetic gets right. Each result is known from how the case is made.
#pragma once

#include <string>
#include <vector>

#include "repro/dtype.hpp"

namespace repro::tests {

struct HardSum {
  std::string name;
  double want;  // rounded to the type
  std::vector<double> x;
  std::vector<double> y = {};  // all ones for a plain sum
};

// For inputs and a result of this floating-point type. Each case comes as it is, negated, and shuffled among
// terms of every size that cancel.
std::vector<HardSum> hard_sums(DType dtype);

}  // namespace repro::tests
