// The real-number results of attention by MPFR, and the bounds that docs/arithmetic.md puts on the error in
// the working type. The inputs are finite.
#pragma once

#include "reference/attention_keys.hpp"
#include "reference/rows_mpfr.hpp"

namespace repro::reference {

struct TrueAttention {
  HeadIndex at;
  std::vector<Bounded> out;
  Bounded logsumexp;
};

// For each query that sees a key.
std::vector<TrueAttention> true_attention(const AttentionInputs& inputs);

}  // namespace repro::reference
