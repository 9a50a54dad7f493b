// Our context and its peers, on one stream.
#pragma once

#include "bench/gemm/workload.hpp"
#include "bench/harness/gpu_timing.hpp"
#include "bench/peers/cublas_peers.hpp"
#include "src/core/backend.hpp"
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/plan/plan.hpp"

namespace repro::bench {

struct Contest : TimedGpu {
  explicit Contest(TimedGpu gpu = {true, nullptr}, CublasWays ways = CublasWays::usual);

  [[nodiscard]] core::Backend& backend() const { return core::Backend::of(context); }
  [[nodiscard]] GemmProblem problem_of(const Call& call) const;
  [[nodiscard]] std::string describe_plan(const Call& call) const;

  // Of those that take the call. Each one's graph has a call for each of the workload's weight matrices.
  [[nodiscard]] std::vector<Timing> time(std::span<const Contender> chosen, const Workload& workload,
                                         std::int64_t m, int replays = kReplays) const;

  std::vector<Contender> contenders;  // ours comes first
  std::string cublas;                 // its version, or why it is missing
};

}  // namespace repro::bench
