// Calls a user's function in several ways, and compares each with the first.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "repro/testing/invariance.hpp"
#include "src/core/view_checks.hpp"

namespace repro::detail {

// Stands for a row of NaNs, whose result is not compared.
inline constexpr std::int64_t kNanRow = -1;

struct Trial {
  std::string description;         // "in batches of 17 rows"
  std::vector<std::int64_t> rows;  // of the subject's batch, in the order that they are sent
  std::int64_t batch_size = 0;     // divides their number
  // Of the batch's inputs, the shared ones and the output, in that order. Empty if all are zero.
  std::vector<std::size_t> offsets_bytes = {};
};

// Returns the checks under that name, for the operation's other arguments.
core::ViewChecks check_subject(const char* operation, const FunctionUnderTest& subject);

// The subject has passed `check_subject`, and the baseline has every row that the trials have. It stops at
// the first trial that fails. `across` is such as "15 batch sizes".
CheckResult run_trials(const FunctionUnderTest& subject, const Trial& baseline, std::int64_t count,
                       const std::function<Trial(std::int64_t index)>& trial, const std::string& across);

}  // namespace repro::detail
