// The calls that the stress tests make.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/rows/rows_testing.hpp"
#include "tests/support/gemm_testing.hpp"
#include "tests/support/reduction_cases.hpp"

namespace repro::tests {

using cases::PlacedCase;
using cases::ReductionCase;

// The local step of an all-reduce: the terms of each result are its partials.
PlacedCase place_as_partials(ReductionSpec spec, Mode mode, Device device);

// Any operation, form, type and mode that `model` offers, in its arithmetic. A product's sides are up to
// `size`, and other operations take about as long.
PlacedCase random_call(std::uint64_t seed, std::int64_t size, const Context& model, Device device);

// On the CPU, one for each way in which a context shares work among its threads.
std::vector<PlacedCase> calls_for_many_threads();

// What the call gives on one CPU thread.
Outputs outputs_alone(const PlacedCase& on_cpu);

// Calls `body(index, thread)` for each index below `count`. The threads start together and take indices in
// turn.
void on_threads(int threads, int count, const std::function<void(int, int)>& body);

}  // namespace repro::tests
