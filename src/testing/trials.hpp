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

struct Trials {
  Trial baseline;  // has every row that the others have
  std::int64_t count = 0;
  std::function<Trial(std::int64_t index)> trial;
  std::string description;  // "across 15 batch sizes"
};

void check_subject(const core::ViewChecks& checks, const FunctionUnderTest& subject);

// The subject has passed `check_subject`. It stops at the first trial that fails.
CheckResult run_trials(const FunctionUnderTest& subject, const Trials& trials);

}  // namespace repro::detail
