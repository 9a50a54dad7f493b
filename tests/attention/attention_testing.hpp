// What the tests of attention share.
#pragma once

#include "reference/attention_keys.hpp"
#include "src/cases/attention_sample.hpp"
#include "src/cases/cache.hpp"
#include "src/core/attention/call.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::tests {

using cases::AttentionPass;
using cases::AttentionResults;
using cases::AttentionSample;
using cases::AttentionSpec;
using cases::Hiding;
using cases::HostHeads;
using cases::KeyLayout;
using cases::MaskPattern;
using cases::Oddity;
using cases::pinned;
using cases::PlacedAttention;
using cases::ScoreAxes;

reference::AttentionInputs inputs_of(const PlacedAttention& on_cpu);
AttentionResults model_results(const AttentionSample& sample);
Outputs model_results(const cases::CacheSample& sample);

AttentionResults cpu_results(const AttentionSample& sample);

// Compares the padding too. For each result that differs, it tells how many elements do, and where.
::testing::AssertionResult same_results(const AttentionResults& actual, const AttentionResults& expected);

// As the planner sees it.
core::AttentionCall checked_call(const PlacedAttention& placed, AttentionPass pass, Arithmetic tensor_cores);

}  // namespace repro::tests
