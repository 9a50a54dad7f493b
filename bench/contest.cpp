#include "bench/contest.hpp"

#include "bench/gpu_timing.hpp"
#include "bench/shared_library.hpp"

namespace repro::bench {

Contest::Contest(Peers peers) : stream_(first_stream()), context_(Context::cuda(stream())) {
  contenders_.push_back({"repro", [this](const Call& call) { call.queue(context_); }});
  try {
    const CublasPeers loaded = load_cublas(stream());
    std::ranges::copy(peers == Peers::usual ? loaded.contenders : loaded.ways,
                      std::back_inserter(contenders_));
    cublas_ = loaded.version;
  } catch (const MissingPeer& error) {
    cublas_ = error.note();
  }
}

core::GemmShape Contest::shape_of(const Call& call) const {
  return call.with_arguments([&](const auto&... views) {
    return core::shape_of(
        core::GemmCall({views...}, call.options, backend().tensor_core_arithmetic()).problem());
  });
}

cuda::GemmPlan Contest::chosen_plan(const Call& call) const {
  return core::choose_plan(shape_of(call), *backend().gpu(),
                           core::usable_scratch_bytes(core::kDefaultScratchBytes));
}

support::Graph Contest::capture(const Contender& contender, const Workload& workload, std::int64_t m) const {
  // A peer may load its kernel now, or make its arrays.
  for (int weight = 0; weight < (workload.call(m).routing == nullptr ? 1 : workload.weight_count());
       ++weight) {
    contender.queue(workload.call(m, weight));
  }
  return support::capture(stream(), [&] {
    for (int weight = 0; weight < workload.weight_count(); ++weight) {
      contender.queue(workload.call(m, weight));
    }
  });
}

}  // namespace repro::bench
