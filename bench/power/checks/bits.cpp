#include "bench/power/checks/bits.hpp"

#include <algorithm>
#include <future>
#include <latch>
#include <set>
#include <utility>

#include "bench/harness/fill.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench::power {
namespace {

constexpr int kRuns = 8;
constexpr int kCallsInLane = 3;

// Fingerprints of outputs.
class Outcomes {
 public:
  // Each trial starts from other bytes, so a call that leaves some unwritten cannot seem to repeat itself.
  void poison(support::Buffer& out, std::size_t bytes) {
    const std::vector run(4096, static_cast<std::byte>(++poison_));
    repeat_into(out, 0, bytes, run);
  }

  void add(const support::Buffer& out, std::size_t bytes) {
    on_host_.resize(bytes);
    out.read(on_host_);
    seen_.insert(support::fingerprint(on_host_));
    ++trials_;
  }

  Variety take() { return {std::exchange(seen_, {}).size(), std::exchange(trials_, 0)}; }

 private:
  std::vector<std::byte> on_host_;
  std::set<std::uint64_t> seen_;
  std::size_t trials_ = 0;
  std::uint8_t poison_ = 0;
};

void run_at_once(const std::vector<Work>& calls) {
  std::latch ready(std::ssize(calls));
  std::vector<std::future<void>> lanes;
  lanes.reserve(calls.size());
  for (const Work& call : calls) {
    lanes.push_back(std::async(std::launch::async, [&] {
      ready.arrive_and_wait();
      for (int i = 0; i < kCallsInLane; ++i) call();
    }));
  }
  for (auto& lane : lanes) lane.get();
}

}  // namespace

std::vector<std::int64_t> batch_sizes_for(const Kernel& kernel, support::Device device) {
  if (!kernel.has_rows()) return {};
  // cuBLASLt takes block scales only for a multiple of four rows.
  const std::int64_t unit = kernel.product().scale_b > Scaling::row ? 4 : 1;
  std::set<std::int64_t> sizes{3 * unit, kernel.shape.m};
  constexpr std::int64_t kMostElements = 1 << 28;
  // Attention's rows are whole sequences.
  const std::int64_t largest =
      kernel.is_attention()
          ? kernel.shape.m
          : std::min<std::int64_t>(device == support::Device::cuda ? 4096 : 64,
                                   kMostElements / kernel.all_rows(std::max(kernel.shape.n, kernel.shape.k)));
  for (std::int64_t m = unit; m <= largest; m *= 2) sizes.insert(m);
  return {sizes.begin(), sizes.end()};
}

BitChecks check_bits(const Rig& rig, const Inputs& inputs, std::span<const Contender> by_lane) {
  const Contender& contender = by_lane.front();
  const std::int64_t m = inputs.kernel().shape.m;
  const std::vector<std::int64_t> batch_sizes = batch_sizes_for(inputs.kernel(), rig.device());
  const std::size_t whole_bytes = inputs.output_bytes(contender, m);
  support::Buffer out(rig.device(),
                      inputs.output_bytes(contender, batch_sizes.empty() ? m : batch_sizes.back()));
  Outcomes outcomes;
  const auto run_alone = [&](std::int64_t rows, std::size_t compared_bytes) {
    outcomes.poison(out, compared_bytes);
    inputs.bind(contender, out, rows)();
    rig.wait();
    outcomes.add(out, compared_bytes);
  };

  BitChecks checks{};
  for (int run = 0; run < kRuns; ++run) run_alone(m, whole_bytes);
  checks.runs = outcomes.take();

  outcomes.add(out, whole_bytes);
  std::vector<support::Buffer> outs;
  std::vector<Work> calls;
  for (const Contender& in_lane : by_lane) {
    outcomes.poison(outs.emplace_back(rig.device(), whole_bytes), whole_bytes);
    calls.push_back(inputs.bind(in_lane, outs.back(), m));
  }
  run_at_once(calls);
  rig.wait();
  for (const support::Buffer& each : outs) outcomes.add(each, whole_bytes);
  checks.streams = outcomes.take();

  for (const std::int64_t rows : batch_sizes)
    run_alone(rows, inputs.kernel().output_cols() * size_of(inputs.output_type(contender)));
  if (!batch_sizes.empty()) checks.batch_sizes = outcomes.take();
  return checks;
}

}  // namespace repro::bench::power
