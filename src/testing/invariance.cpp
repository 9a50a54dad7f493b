// The trials that each check makes.
#include "repro/testing/invariance.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/arith/host_device.hpp"
#include "src/compare/describe.hpp"
#include "src/testing/trials.hpp"

namespace repro {
namespace {

using compare::count_text;
using core::concatenate;
using detail::Trial;

constexpr std::int64_t kMaxBatchSize = std::int64_t{1} << 24;

std::int64_t row_count(const FunctionUnderTest& subject) { return subject.batch.front().rows; }

// The subject's first rows, starting over if it has too few.
std::vector<std::int64_t> first_rows(const FunctionUnderTest& subject, std::int64_t count) {
  std::vector<std::int64_t> rows(count);
  for (std::int64_t i = 0; i < count; ++i) rows[i] = i % row_count(subject);
  return rows;
}

Trial whole_batch(const FunctionUnderTest& subject, std::string description) {
  return {std::move(description), first_rows(subject, row_count(subject)), row_count(subject)};
}

void check_batch_size(const core::ViewChecks& checks, std::int64_t size, std::int64_t least) {
  if (size >= least && size <= kMaxBatchSize) return;
  checks.refuse("a batch size is ", size, " but must be from ", least, " to ", kMaxBatchSize);
}

using Operand = std::pair<std::string, DType>;

// In the order of `Trial::offsets_bytes`.
std::vector<Operand> operands_of(const FunctionUnderTest& subject) {
  std::vector<Operand> operands;
  for (const auto& [field, views] :
       {std::pair("batch", subject.batch), std::pair("shared", subject.shared)}) {
    for (std::size_t i = 0; i < views.size(); ++i) {
      operands.emplace_back(concatenate(field, '[', i, ']'), views[i].dtype);
    }
  }
  operands.emplace_back("output", subject.output_type);
  return operands;
}

}  // namespace

CheckResult check_repeats(const FunctionUnderTest& subject, int repeats) {
  const core::ViewChecks checks = detail::check_subject("check_repeats", subject);
  if (repeats < 1) checks.refuse("repeats is ", repeats, " but must be positive");
  const auto trial = [&](std::int64_t index) {
    return whole_batch(subject, concatenate("in repeat ", index + 1));
  };
  return detail::run_trials(subject, whole_batch(subject, "at the start"), repeats, trial,
                            count_text(repeats, "repeat"));
}

CheckResult check_batch_sizes(const FunctionUnderTest& subject, const std::vector<std::int64_t>& sizes) {
  const core::ViewChecks checks = detail::check_subject("check_batch_sizes", subject);
  const std::int64_t rows = row_count(subject);
  for (const std::int64_t size : sizes) check_batch_size(checks, size, 1);
  if (std::ranges::count(sizes, rows) == std::ssize(sizes)) {
    checks.refuse("there is no size to compare with the batch's own, ", rows);
  }
  const auto trial = [&](std::int64_t index) {
    const std::int64_t size = sizes[index];
    return Trial{"in batches of " + count_text(size, "row"), first_rows(subject, arith::round_up(rows, size)),
                 size};
  };
  return detail::run_trials(subject, whole_batch(subject, "in a batch of " + count_text(rows, "row")),
                            std::ssize(sizes), trial, count_text(sizes.size(), "batch size"));
}

CheckResult check_row_positions(const FunctionUnderTest& subject, std::int64_t batch_size) {
  const core::ViewChecks checks = detail::check_subject("check_row_positions", subject);
  check_batch_size(checks, batch_size, 2);
  const Trial baseline{"with the rows in their first order", first_rows(subject, batch_size), batch_size};
  const std::int64_t rotations = batch_size - 1;
  const auto trial = [&](std::int64_t index) {
    Trial moved = baseline;
    if (index < rotations) {
      moved.description = "with the rows moved down by " + count_text(index + 1);
      std::ranges::rotate(moved.rows, moved.rows.end() - (index + 1));
    } else {
      const std::int64_t parity = index - rotations;
      moved.description = parity == 0 ? "with NaNs in the even rows" : "with NaNs in the odd rows";
      for (std::int64_t i = parity; i < batch_size; i += 2) moved.rows[i] = detail::kNanRow;
    }
    return moved;
  };
  return detail::run_trials(subject, baseline, rotations + 2, trial, count_text(batch_size, "row position"));
}

CheckResult check_alignments(const FunctionUnderTest& subject, int alignment_bytes) {
  constexpr int kMaxAlignmentBytes = 128;
  constexpr std::int64_t kSteps = 15;
  const core::ViewChecks checks = detail::check_subject("check_alignments", subject);
  if (!std::has_single_bit(static_cast<unsigned>(alignment_bytes)) ||
      static_cast<unsigned>(alignment_bytes) > kMaxAlignmentBytes) {
    checks.refuse("alignment_bytes is ", alignment_bytes, " but must be a power of two up to ",
                  kMaxAlignmentBytes);
  }
  const std::vector<Operand> operands = operands_of(subject);
  const auto trial = [&](std::int64_t index) {
    const std::size_t moving = index / kSteps;  // past the last operand, all move
    Trial moved = whole_batch(subject, "with");
    const char* separator = " ";
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto& [operand, dtype] = operands[i];
      const std::int64_t steps = moving == i || moving == operands.size() ? index % kSteps + 1 : 0;
      const std::size_t offset = steps * std::max(alignment_bytes, size_of(dtype));
      moved.offsets_bytes.push_back(offset);
      if (offset == 0) continue;
      moved.description += concatenate(std::exchange(separator, ", "), operand, " moved ", offset, " bytes");
    }
    return moved;
  };
  const std::int64_t count = (std::ssize(operands) + 1) * kSteps;
  return detail::run_trials(subject, whole_batch(subject, "with every operand aligned to 256 bytes"), count,
                            trial, count_text(count, "alignment"));
}

}  // namespace repro
