// Fingerprints of results that must never change. The tests hold the reference, the CPU and the GPU to
// them.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "src/support/experts_sample.hpp"
#include "src/support/reduction_sample.hpp"
#include "src/support/rows_sample.hpp"
#include "src/support/sample.hpp"

namespace repro::support {

// To run one, take `pinned(spec, tensor_cores)`.
struct GoldenCase {
  SampleSpec spec;
  std::uint64_t hopper;
  std::optional<std::uint64_t> ampere = std::nullopt;  // not where the tensor cores make no difference

  [[nodiscard]] std::uint64_t fingerprint(Arithmetic tensor_cores) const {
    return tensor_cores == Arithmetic::ampere ? ampere.value_or(hopper) : hopper;
  }
};

std::span<const GoldenCase> golden_cases();

// MPFR made these.
struct GoldenExactCase {
  SampleSpec spec;
  std::uint64_t fingerprint;
};

std::span<const GoldenExactCase> golden_exact_cases();

struct GoldenCombine {
  ExpertsSpec spec;
  std::uint64_t fingerprint;
};

std::span<const GoldenCombine> golden_combines();

struct GoldenReduction {
  ReductionSpec spec;
  std::uint64_t exact;
  std::optional<std::uint64_t> ordered = std::nullopt;  // not for gemv, which is then a GEMM

  [[nodiscard]] std::vector<std::pair<Mode, std::uint64_t>> fingerprints() const {
    if (!ordered) return {{Mode::exact, exact}};
    return {{Mode::exact, exact}, {Mode::ordered, *ordered}};
  }
};

std::span<const GoldenReduction> golden_reductions();

struct GoldenRows {
  RowsSpec spec;
  std::uint64_t fingerprint;
};

std::span<const GoldenRows> golden_rows();

}  // namespace repro::support
