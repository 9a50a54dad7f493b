// Products with quantised weights beside products with bf16 weights, on either device.
#pragma once

#include "bench/gemm/call.hpp"
#include "bench/weights/suites.hpp"

namespace repro::bench {

struct WeightsContest {
  struct Peer {
    std::string name;
    std::function<void(const Call&)> queue;
  };
  struct Entrant {
    std::string name;
    std::function<void(int copy)> queue;
  };

  support::Device device;
  const Context& context;
  std::vector<Peer> peers;  // the first is the one that ratios are about
  // Each one's time for a call, when they take turns at `calls` calls. It is brief if there are many.
  std::function<std::vector<Timing>(const std::vector<Entrant>&, int calls, bool is_brief)> time;
};

// With `every_plan`, a row has the time of one plan or SIMD target, and no peers.
void bench_weights(const WeightsSuite& suite, bool every_plan, const WeightsContest& contest, Report& report);

}  // namespace repro::bench
