#include "bench/power/limits.hpp"

#include "bench/harness/fill.hpp"
#include "bench/power/measure.hpp"
#include "repro/reduce.hpp"

namespace repro::bench::power {
namespace {

using support::Device;

constexpr int kLimitBursts = 7;

// Of the medians of several rounds, since one call in hundreds meets an interrupt.
Spread wall_time_of(const Work& work) {
  constexpr int kRounds = 5;
  constexpr double kRoundSeconds = 0.003;
  work();
  std::vector<double> medians(kRounds);
  for (double& round : medians) {
    std::vector<double> microseconds;
    for (const Stopwatch clock; microseconds.empty() || clock.seconds() < kRoundSeconds;) {
      microseconds.push_back(wall_microseconds(work));
    }
    round = median(microseconds);
  }
  return *spread_of(medians);
}

std::vector<double> bursts_of(const Rig& rig, const Work& work) {
  const std::array loop{rig.make_loop({work})};
  return time_bursts(loop, kLimitBursts).front();
}

Spread rate_of(double billions, const std::vector<double>& seconds) {
  return *figures_of(seconds, {}, billions, std::nullopt).burst_rate;
}

Latency latency_of(const Rig& rig, const std::string& what, const Work& work) {
  std::vector<double> in_graph = bursts_of(rig, work);
  for (double& time : in_graph) time *= 1e6;
  const Spread launch_and_wait = wall_time_of([&] {
    work();
    rig.wait();
  });
  return {what, launch_and_wait, *spread_of(in_graph)};
}

// The time, and the result.
std::pair<Spread, std::vector<std::byte>> answer_of(const Kernel& kernel, const Context& context,
                                                    Device device, const Work& wait) {
  const Inputs inputs(kernel, device, {.rotates = false});
  const Contender ours = our_contender(kernel, context);
  std::vector<std::byte> answer(inputs.output_bytes(ours, kernel.shape.m));
  const support::Buffer out(device, answer.size());
  const Work call = inputs.bind(ours, out, kernel.shape.m);
  const Spread time = wall_time_of([&] {
    call();
    wait();
  });
  out.read(answer);
  return {time, answer};
}

}  // namespace

std::size_t bandwidth_bytes(Device device) {
  return std::size_t{device == Device::cuda ? 1024U : 256U} << 20;
}

Bandwidth measure_bandwidth(const Rig& rig) {
  support::Buffer x(rig.device(), bandwidth_bytes(rig.device()));
  const support::Buffer y(rig.device(), x.size());
  fill(x, {DType::f32, 1});
  const auto* from = reinterpret_cast<const float*>(x.data());
  auto* to = reinterpret_cast<float*>(y.data());
  const auto count = static_cast<std::int64_t>(x.size() / sizeof(float));
  const double gigabytes = 1e-9 * static_cast<double>(x.size());
  return {rate_of(2 * gigabytes, bursts_of(rig, rig.copy(from, to, count))),
          rate_of(3 * gigabytes, bursts_of(rig, rig.axpy(from, to, count)))};
}

Peak measure_peak(const Rig& rig, const Kernel& kernel, std::span<const Contender> contenders) {
  const Pattern& zeros = pattern_named("zeros");
  const Inputs inputs(kernel, rig.device(), {.a = &zeros, .b = &zeros, .rotates = false});
  const Loops loops(rig, inputs, contenders, kernel.shape.m);
  const auto seconds = time_bursts(loops.each, kLimitBursts);
  Peak peak{kernel.type(), {}, {}};
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    const Spread gflops = rate_of(billions_in(kernel), seconds[i]);
    if (gflops.median > peak.gflops.median) peak = {kernel.type(), contenders[i].name, gflops};
  }
  return peak;
}

std::vector<Latency> measure_latency(const Rig& rig) {
  const Work empty = rig.empty_launch();
  if (!empty) return {};
  const std::array<float, 2> values{1, 0};
  const support::Buffer buffer(rig.device(), std::as_bytes(std::span(values)));
  auto* data = reinterpret_cast<float*>(buffer.data());
  return {latency_of(rig, "an empty kernel", empty), latency_of(rig, "our sum of one element", [&] {
            sum(rig.context(0), vector_view(data, 1), data + 1);
          })};
}

std::optional<std::int64_t> Crossover::gpu_wins_from() const {
  std::optional<std::int64_t> size;
  for (const Race& race : races) {
    const bool gpu_wins = race.gpu_microseconds.median < race.cpu_microseconds.median;
    size = gpu_wins ? std::optional(size.value_or(race.size)) : std::nullopt;
  }
  return size;
}

Crossover find_crossover(const Rig& gpu, const Context& cpu, Kernel kernel) {
  constexpr double kWellAhead = 4;
  if (auto* gemm = std::get_if<cases::SampleSpec>(&kernel.spec); gemm != nullptr && !gemm->arithmetic) {
    gemm->arithmetic = gpu.context(0).default_arithmetic(kernel.input());
  }
  if (auto* layer = std::get_if<AttentionLayer>(&kernel.spec))
    layer->arithmetic = gpu.context(0).default_arithmetic(kernel.input());
  Crossover crossover{kernel.name, {}};
  for (std::int64_t size = 8; size <= (kernel.has_rows() ? 1 << 12 : 1 << 24); size *= 2) {
    kernel.set_shape(kernel.is_attention()
                         ? Shape{1, size, kernel.shape.k}
                         : Shape{kernel.has_rows() ? size : 1, kernel.is_gemm() ? size : 1, size});
    const auto [cpu_time, cpu_answer] = answer_of(kernel, cpu, Device::cpu, [] {});
    const auto [gpu_time, gpu_answer] = answer_of(kernel, gpu.context(0), Device::cuda, [&] { gpu.wait(); });
    crossover.races.push_back({size, cpu_time, gpu_time, cpu_answer == gpu_answer});
    if (cpu_time.median > kWellAhead * gpu_time.median) break;
  }
  return crossover;
}

}  // namespace repro::bench::power
