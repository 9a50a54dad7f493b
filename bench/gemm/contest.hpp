// Our context and its peers, on one stream.
#pragma once

#include "bench/gemm/workload.hpp"
#include "bench/harness/gpu_timing.hpp"
#include "bench/peers/cublas_peers.hpp"
#include "src/core/backend.hpp"
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/plan/plan.hpp"

namespace repro::bench {

class Contest {
 public:
  explicit Contest(CublasWays ways = CublasWays::usual,
                   std::size_t scratch_bytes = core::kDefaultScratchBytes);

  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }
  [[nodiscard]] core::Backend& backend() const { return core::Backend::of(context_); }
  [[nodiscard]] const Context& context() const { return context_; }
  // Ours comes first.
  [[nodiscard]] const std::vector<Contender>& contenders() const { return contenders_; }
  // Its version, or why it is missing.
  [[nodiscard]] const std::string& cublas() const { return cublas_; }

  [[nodiscard]] core::GemmShape shape_of(const Call& call) const;
  [[nodiscard]] std::string describe_plan(const Call& call) const;

  // Of those that take the call. Each one's graph has a call for each of the workload's weight matrices.
  [[nodiscard]] std::vector<Timing> time(std::span<const Contender> contenders, const Workload& workload,
                                         std::int64_t m, int replays = kReplays) const;

 private:
  [[nodiscard]] GemmProblem problem_of(const Call& call) const;

  support::Stream stream_;
  support::Buffer scratch_;
  Context context_;
  std::vector<Contender> contenders_;
  std::string cublas_;
};

}  // namespace repro::bench
