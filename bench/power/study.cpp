#include "bench/power/study.hpp"

#include <algorithm>
#include <cstdio>
#include <set>

#include "src/core/fail.hpp"

namespace repro::bench::power {
namespace {

// Without it, ExactSamples is not built.
constexpr bool kHasMpfr = REPRO_HAS_MPFR;

class Study {
 public:
  Study(const Plan& plan, const Rig& rig, const Context& cpu)
      : plan_(plan), rig_(rig), cpu_(cpu), measurer_(rig) {
    results_.notes = rig.notes;
    results_.notes.insert(plan.notes.begin(), plan.notes.end());
    results_.notes["commit"] = kCommit;
    results_.notes["error"] = kHasMpfr ? "against MPFR" : "not measured, since this build has no MPFR";
    results_.pace = plan.pace;
  }

  Results run() {
    std::vector<std::pair<std::string, Work>> steps;
    if (rig_.meter)
      steps.emplace_back("idle power",
                         [&] { results_.idle_watts = measurer_.measure_idle_watts(plan_.pace); });
    // While the device is still cool.
    if (plan_.limits) steps.emplace_back("bandwidth, peak rates and latency", [&] { measure_limits(); });
    for (const Kernel& kernel : plan_.kernels)
      steps.emplace_back(kernel.name, [&] { measure_kernel(kernel); });
    if (const auto& kernel = plan_.repeated) {
      steps.emplace_back(kernel->name + " again", [&] { results_.repeat = compare_on(*kernel, {}); });
    }
    for (const DataCase& data : plan_.data_cases) {
      steps.emplace_back(core::concatenate(data.kernel.name, " with ", data.pattern, " in ", data.operand),
                         [&] { measure_data_case(data); });
    }
    if (!plan_.raced.empty()) steps.emplace_back("the CPU against the GPU", [&] { race_the_cpu(); });

    const Stopwatch clock;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      std::fprintf(stderr, "[%2zu/%zu] %3.0f s  %s\n", i + 1, steps.size(), clock.seconds(),
                   steps[i].first.c_str());
      steps[i].second();
    }
    results_.seconds = clock.seconds();
    return std::move(results_);
  }

 private:
  // Ours comes first.
  [[nodiscard]] std::vector<Contender> contenders_for(const Kernel& kernel, int lane = 0) const {
    std::vector contenders{our_contender(kernel, rig_.context(lane))};
    for (const Contender& peer : rig_.peers(kernel, lane)) {
      if (!results_.notes.contains(refusal_key(kernel, peer))) contenders.push_back(peer);
    }
    return contenders;
  }

  static std::string refusal_key(const Kernel& kernel, const Contender& peer) {
    return peer.name + " on " + kernel.name;
  }

  // A peer that lacks a type or a shape leaves a note, and the run goes on.
  void try_peers(const Inputs& inputs) {
    const Kernel& kernel = inputs.kernel();
    for (const Contender& peer : rig_.peers(kernel, 0)) {
      const support::Buffer out(rig_.device(), inputs.output_bytes(peer, kernel.shape.m));
      try {
        inputs.bind(peer, out, kernel.shape.m)();
      } catch (const std::runtime_error& error) {
        results_.notes[refusal_key(kernel, peer)] = core::concatenate("not timed (", error.what(), ")");
      }
      rig_.wait();
    }
  }

  void measure_limits() {
    results_.bandwidth = measure_bandwidth(rig_);
    for (const Kernel& kernel : plan_.peaks) {
      try_peers(Inputs(kernel, rig_.device(), {.rotates = false}));
      results_.peaks.push_back(measure_peak(rig_, kernel, contenders_for(kernel)));
    }
    results_.latencies = measure_latency(rig_);
  }

  Comparison compare_on(const Kernel& kernel, const InputPlan& plan) {
    const Inputs inputs(kernel, rig_.device(), plan);
    try_peers(inputs);
    return compare_on(inputs, /*bursts=*/0);
  }

  Comparison compare_on(const Inputs& inputs, int bursts) {
    Comparison comparison{inputs.kernel(),
                          measurer_.measure(inputs, contenders_for(inputs.kernel()), plan_.pace, bursts)};
    for (const Measurement& measurement : comparison.entries) {
      for (const Turn& turn : measurement.turns) {
        if (turn.ran_dry)
          results_.notes["host"] = "too slow at times to keep the GPU busy, so some figures are low";
        if (rig_.meter && !turn.window.joules)
          results_.notes["counter"] = "stood still in some turns, which have no energy";
      }
    }
    return comparison;
  }

  void measure_kernel(const Kernel& kernel) {
    const std::vector<std::int64_t> batch_sizes = batch_sizes_for(kernel, rig_.device());
    const Inputs inputs(kernel, rig_.device(), {.most_rows = batch_sizes.empty() ? 0 : batch_sizes.back()});
    try_peers(inputs);
    const std::vector<Contender> contenders = contenders_for(kernel);

    std::vector<BitChecks> bits;
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      std::vector<Contender> by_lane(kLanes);
      for (int lane = 0; lane < kLanes; ++lane) by_lane[lane] = contenders_for(kernel, lane)[i];
      bits.push_back(check_bits(rig_, inputs, by_lane));
    }
    measurer_.rest();
    if (kernel.is_gemm()) add_batch_curve(inputs, contenders, batch_sizes);

    Comparison comparison = compare_on(inputs, /*bursts=*/5);
    for (std::size_t i = 0; i < contenders.size(); ++i) comparison.entries[i].bits = bits[i];
    if constexpr (kHasMpfr) {
      const ExactSamples exact(inputs);
      for (std::size_t i = 0; i < contenders.size(); ++i)
        comparison.entries[i].accuracy = exact.accuracy_of(rig_, contenders[i]);
    }
    results_.kernels.push_back(std::move(comparison));
  }

  void add_batch_curve(const Inputs& inputs, const std::vector<Contender>& contenders,
                       const std::vector<std::int64_t>& batch_sizes) {
    Kernel layer = inputs.kernel();
    layer.shape.m = 1;
    if (!layers_with_curves_.insert(layer.description()).second) return;
    BatchCurve curve{inputs.kernel(), {}, {}};
    for (const Contender& contender : contenders) curve.contenders.push_back(contender.name);
    for (const std::int64_t m : batch_sizes) {
      const Loops loops(rig_, inputs, contenders, m);
      std::vector<Spread> microseconds;
      for (std::vector<double>& times : time_bursts(loops.each, 3)) {
        for (double& time : times) time *= 1e6;
        microseconds.push_back(*spread_of(times));
      }
      curve.points.emplace_back(m, microseconds);
    }
    results_.batch_curves.push_back(std::move(curve));
  }

  void measure_data_case(const DataCase& data) {
    Comparison comparison = compare_on(data.kernel, {.a = &data.a, .b = &data.b});
    comparison.pattern = data.pattern;
    comparison.operand = data.operand;
    results_.patterns.push_back(std::move(comparison));
  }

  void race_the_cpu() {
    results_.notes["cpu"] = cpu_.description();
    for (const Kernel& kernel : plan_.raced)
      results_.crossovers.push_back(find_crossover(rig_, cpu_, kernel));
  }

  const Plan& plan_;
  const Rig& rig_;
  const Context& cpu_;
  Measurer measurer_;
  Results results_;
  std::set<std::string> layers_with_curves_;
};

}  // namespace

bool Results::bits_held() const {
  const auto ours_held = [](const Comparison& comparison) { return comparison.entries.front().bits->held(); };
  const auto cpu_agreed = [](const Crossover& crossover) {
    return std::ranges::all_of(crossover.races, &Race::same_bits);
  };
  return std::ranges::all_of(kernels, ours_held) && std::ranges::all_of(crossovers, cpu_agreed);
}

Results run_study(const Plan& plan, const Rig& rig, const Context& cpu) {
  return Study(plan, rig, cpu).run();
}

}  // namespace repro::bench::power
