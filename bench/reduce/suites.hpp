// The reductions that `repro-bench reduce` times.
#pragma once

#include <string>
#include <vector>

#include "repro/options.hpp"
#include "src/cases/reduce.hpp"

namespace repro::bench {

using cases::ReductionCase;

// The operands are dense: `x` says only whether a result's terms are neighbours (`rows`) or `results` apart.
// With `cancel` they have every exponent, and a sum of exactly zero.
ReductionCase timed_reduction(cases::Reduction operation, DType input, Mode mode, std::int64_t length = 0);

std::string row_name(const ReductionCase& timed);

struct ReduceSuite {
  std::string name;
  std::string title;
  support::Device device;
  std::vector<ReductionCase> cases;
};

std::vector<ReduceSuite> reduce_suites();

}  // namespace repro::bench
