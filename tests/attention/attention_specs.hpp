// The calls that the tests of attention try, feature by feature.
#pragma once

#include <string>
#include <vector>

#include "src/cases/attention.hpp"

namespace repro::tests {

std::vector<std::string> attention_features();

// Each is one of the bases, taken in turn, with that feature changed. What the pass does not offer, or does
// not specify, is left out.
std::vector<cases::AttentionSpec> specs_of_feature(const std::string& feature,
                                                   const std::vector<cases::AttentionSpec>& bases);

// It keeps the base's pass, input type and arithmetic.
cases::AttentionSpec random_attention_spec(const cases::AttentionSpec& base, std::uint64_t seed);

// Takes queries away until the call costs no more. Keys go only if it still costs several times as much.
cases::AttentionSpec within(cases::AttentionSpec spec, double operations);

}  // namespace repro::tests
