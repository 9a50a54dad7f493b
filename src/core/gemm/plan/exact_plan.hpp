// How an exact GEMM is laid out on a GPU: a pure function of the problem, the GPU and the scratch's size. It
// decides the speed alone.
#pragma once

#include <cstddef>
#include <optional>

#include "src/core/gemm/plan/exact_way.hpp"
#include "src/core/gemm/plan/windows.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

inline constexpr std::size_t kMostExactScratchBytes = 1'000'000'000;

struct ExactPlan {
  ExactWay way = {};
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
constexpr std::int64_t sums_pitch(std::int64_t cols) { return arith::round_up<std::int64_t>(cols, 16); }

// `way` overrides the choice, where the problem, the GPU and the scratch allow.
ExactPlan plan_exact_gemm(const GemmProblem& problem, const Gpu& gpu, std::size_t scratch_bytes,
                          std::optional<ExactWay> way = std::nullopt);

}  // namespace repro::core
