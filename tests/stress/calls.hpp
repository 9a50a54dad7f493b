// Calls of any operation behind one interface. Placing, calling and reading are apart, because a copy or an
// allocation would make a GPU's streams wait for each other.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/rows/rows_testing.hpp"
#include "tests/support/gemm_testing.hpp"
#include "tests/support/reduction_cases.hpp"

namespace repro::tests {

using Outputs = std::vector<HostMatrix>;

// It owns its operands, which lie on one device.
struct PlacedCall {
  std::string description;
  std::function<void(const Context&)> make;
  std::function<Outputs()> read;
};

PlacedCall place(const SampleSpec& spec, Device device);
PlacedCall place(const ReductionSpec& spec, Mode mode, Arithmetic tensor_cores, Device device);
PlacedCall place(const RowsSpec& spec, Device device);

// Any operation, form, type and mode that `model` offers, in its arithmetic. A product's sides are up to
// `size`, and other operations take about as long.
PlacedCall random_call(std::uint64_t seed, std::int64_t size, const Context& model, Device device);

// On the CPU, one for each way in which a context shares work among its threads.
std::vector<PlacedCall> calls_for_many_threads();

// What the call gives on one CPU thread.
Outputs outputs_alone(const PlacedCall& on_cpu);

::testing::AssertionResult same_outputs(const Outputs& actual, const Outputs& expected);

// Calls `body(index, thread)` for each index below `count`. The threads start together and take indices in
// turn.
void on_threads(int threads, int count, const std::function<void(int, int)>& body);

}  // namespace repro::tests
