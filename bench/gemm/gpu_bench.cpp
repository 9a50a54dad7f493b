#include <set>

#include "bench/benchmarks.hpp"
#include "bench/gemm/contest.hpp"
#include "bench/harness/recomputed.hpp"
#include "src/core/gemm/plan/exact_plan.hpp"

namespace repro::bench {
namespace {

constexpr std::int64_t kEveryBatchUpTo = 256;

std::uint64_t first_row_by(const Contender& contender, Workload& workload, std::int64_t m) {
  workload.poison_first_row();
  contender.queue(workload.call(m));
  return workload.first_row_fingerprint();
}

Row time_case(const Contest& contest, const Layer& layer, Workload& workload, std::int64_t m,
              bool by_fastest) {
  Row row = layer.row(m, contest.time(contest.contenders, workload, m));
  row.plan = contest.describe_plan(workload.call(m));
  row.first_row_fingerprint = first_row_by(contest.contenders.front(), workload, m);
  if (layer.spec.mode == Mode::exact) {
    row.recomputed = count_recomputed(contest.context, support::Device::cuda,
                                      [&] { workload.call(m).queue(contest.context); });
  }
  row.by_fastest = by_fastest;
  return row;
}

DistinctResults count_results(const Contest& contest, const Layer& layer, Workload& workload) {
  std::set<std::int64_t> batch_sizes(layer.batch_sizes.begin(), layer.batch_sizes.end());
  for (std::int64_t m = 1; m <= std::min(kEveryBatchUpTo, *batch_sizes.rbegin()); ++m) batch_sizes.insert(m);
  DistinctResults results{layer.spec.n, layer.spec.k, batch_sizes.size(), {}};
  for (const Contender& contender : contest.contenders) {
    if (!contender.takes(workload.call(1))) continue;
    std::set<std::uint64_t> seen;
    for (const std::int64_t m : batch_sizes) seen.insert(first_row_by(contender, workload, m));
    results.counts.emplace_back(contender.name, seen.size());
  }
  return results;
}

}  // namespace

void bench_on_gpu(const std::vector<Layer>& layers, const GpuSettings& settings, Report& report) {
  const bool is_exact = layers.front().spec.mode == Mode::exact;
  const Contest contest({settings.overlap_launches, &report,
                         is_exact ? core::kMostExactScratchBytes : core::kDefaultScratchBytes},
                        settings.against_every_way ? CublasWays::all : CublasWays::usual);
  report.note("cublas", contest.cublas);
  if (settings.portable) {
    contest.forgo_wgmma();
    report.note("kernel", "portable");
  }
  for (Layer layer : layers) {
    // A layer's tf32 is that of this GPU.
    if (layer.spec.arithmetic == Arithmetic::hopper)
      layer.spec.arithmetic = contest.backend().tensor_core_arithmetic();
    Workload workload(layer, std::ranges::max(layer.batch_sizes));
    for (const std::int64_t m : layer.batch_sizes)
      report.add(time_case(contest, layer, workload, m, settings.against_every_way));
    if (layer.batch_sizes.size() > 1 && !is_grouped(layer.spec.form))
      report.add(count_results(contest, layer, workload));
  }
}

void bench_host_time(const std::vector<Layer>& layers, Shapes shapes, const GpuSettings& settings,
                     Report& report) {
  // Few enough that the stream's queue never fills.
  constexpr int kCalls = 50;
  constexpr int kRounds = 21;
  const Contest contest({settings.overlap_launches, &report});
  report.note("cublas", contest.cublas);
  // cuBLASLt is left out: its time here would be mostly that of building its descriptors.
  const std::size_t contenders = std::min<std::size_t>(contest.contenders.size(), 2);
  for (const Layer& layer : layers) {
    const Workload workload(layer, std::ranges::max(layer.batch_sizes) + std::int64_t{kRounds} * kCalls);
    for (const std::int64_t m : layer.batch_sizes) {
      std::vector<std::vector<double>> times(contenders);
      for (std::size_t turn = 0; turn < kRounds * contenders; ++turn) {
        const Contender& contender = contest.contenders[turn % contenders];
        const auto first_new = m + static_cast<std::int64_t>(turn / contenders) * kCalls;
        times[turn % contenders].push_back(wall_microseconds([&] {
          for (int call = 0; call < kCalls; ++call) {
            contender.queue(workload.call(shapes == Shapes::repeated ? m : first_new + call,
                                          call % workload.weight_count()));
          }
        }));
        support::check_cuda(cudaStreamSynchronize(contest.stream.get()));
      }
      Row row = layer.row(m, median_timings(contest.contenders, times, kCalls));
      row.name.insert(0, shapes == Shapes::repeated ? "host " : "host, from ");
      report.add(row);
    }
  }
}

}  // namespace repro::bench
