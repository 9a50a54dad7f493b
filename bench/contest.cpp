#include "bench/contest.hpp"

#include "bench/gpu_timing.hpp"
#include "bench/shared_library.hpp"
#include "src/core/validate.hpp"

namespace repro::bench {

Contest::Contest() : stream_(first_stream()), context_(Context::cuda(stream())) {
  contenders_.push_back(
      {"repro", [this](const Call& call) { gemm(context_, call.x, call.w, call.y, call.options); }});
  try {
    const CublasPeers peers = load_cublas(stream());
    contenders_.insert(contenders_.end(), peers.contenders.begin(), peers.contenders.end());
    cublas_ = peers.version;
  } catch (const MissingPeer& error) {
    cublas_ = error.note();
  }
}

core::GemmShape Contest::shape_of(const Call& call) const {
  return core::shape_of(
      core::make_problem({call.x, call.w, call.y, call.options}, backend().default_arithmetic()));
}

cuda::GemmPlan Contest::chosen_plan(const Call& call) const {
  return core::choose_plan(shape_of(call), *backend().gpu(),
                           core::usable_scratch_bytes(core::kDefaultScratchBytes));
}

support::Graph Contest::capture(const Contender& contender, const Workload& workload, std::int64_t m) const {
  contender.queue(workload.call(m));  // A peer may load its kernel now.
  return support::capture(stream(), [&] {
    for (int weight = 0; weight < workload.weight_count(); ++weight) {
      contender.queue(workload.call(m, weight));
    }
  });
}

}  // namespace repro::bench
