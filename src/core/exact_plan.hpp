// How an exact GEMM is laid out on a GPU: a pure function of the problem and the scratch's size. It decides
// the speed alone.
#pragma once

#include <cstddef>
#include <optional>

#include "src/core/windows.hpp"

namespace repro::core {

inline constexpr std::size_t kMostExactScratchBytes = 1'000'000'000;

struct ExactPlan {
  int moduli = 0;  // with none, each output comes straight from its rows
  int chunks = 0;  // of K
  int depth = 0;   // of each
  Window window = {};

  // Where each array starts in the scratch.
  struct Offsets {
    std::int64_t a_residues, a_scales, b_residues, b_scales, sums, doubts, count, end;
  };
  Offsets offsets = {};
};

// Sums lie in whole pieces of 16 bytes.
constexpr std::int64_t sums_pitch(std::int64_t cols) { return arith::round_up<std::int64_t>(cols, 4); }

// `moduli` overrides the choice, where the scratch allows.
ExactPlan plan_exact_gemm(const GemmProblem& problem, std::size_t scratch_bytes,
                          std::optional<int> moduli = std::nullopt);

}  // namespace repro::core
