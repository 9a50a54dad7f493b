#include <fmt/format.h>

#include "bench/contest.hpp"
#include "bench/gpu_bench.hpp"
#include "bench/gpu_timing.hpp"
#include "bench/timing.hpp"
#include "src/core/cost_model.hpp"
#include "src/support/output_file.hpp"

namespace repro::bench {
namespace {

using cuda::GemmPlan;

double time_call(const Contest& contest, const Contender& contender, const Workload& workload, std::int64_t m) {
  std::vector<support::Graph> graph;
  graph.push_back(contest.capture(contender, workload, m));
  return median_microseconds(graph, contest.stream(), 1).front() / workload.weight_count();
}

void sweep_case(const Contest& contest, const Layer& layer, const Workload& workload, std::int64_t m, double seconds, std::string& csv) {
  core::Backend& backend = contest.backend();
  const core::Gpu& gpu = *backend.gpu();
  const core::GemmShape shape = contest.shape_of(workload.call(m));
  std::vector<std::pair<double, GemmPlan>> plans;
  core::for_each_candidate(shape, gpu, core::kernel_for(shape, gpu), [&](const GemmPlan& plan) {
    if (plan.scratch_bytes(m * layer.n) < core::kDefaultScratchBytes) plans.emplace_back(core::estimated_ns(shape, gpu, plan), plan);
  });
  std::ranges::stable_sort(plans, {}, &std::pair<double, GemmPlan>::first);
  const double peer = time_call(contest, contest.contenders()[1], workload, m);
  const auto measure = [&](const GemmPlan& plan, int phase) {
    backend.tuning.plan = plan;
    const double us = time_call(contest, contest.contenders()[0], workload, m);
    const auto& t = cuda::kWgmmaTiles[plan.tile];
    csv += fmt::format("{},{},{},{},{},{},{:.2f},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{:.0f},{:.3f}\n", m, layer.n, layer.k, int(layer.weights_k_by_n), size_of(layer.output), layer.split_k, peer,
      phase, int(plan.swap), t.warpgroups, plan.rows, plan.width, t.slabs, plan.stages, plan.cluster_down, plan.cluster_across, plan.parts, plan.spilled_levels, plan.blocks, cuda::wgmma_shared_bytes(plan),
      plan.prefetch_stages, plan.trigger, plan.evict, plan.group, plan.staging_bytes, core::estimated_ns(shape, gpu, plan), us);
    return us;
  };
  std::vector<std::pair<double, GemmPlan>> timed;
  double spent = 0;
  for (const auto& entry : plans) {
    spent += wall_microseconds([&] { timed.emplace_back(measure(entry.second, 0), entry.second); });
    if (spent > seconds * 1e6 && timed.size() >= 8) break;
  }
  std::ranges::stable_sort(timed, {}, &std::pair<double, GemmPlan>::first);
  fmt::print("{:<34} cuBLAS {:8.2f} best {:8.2f} ({:.2f}) {}/{} {}\n", layer.name(m), peer, timed[0].first, peer / timed[0].first, timed.size(), plans.size(), core::describe(timed[0].second));
  if (std::getenv("KNOBS") != nullptr && timed[0].first < 110) {
    for (const bool small : {false, true}) {
      for (auto [us, plan] : timed) {
        if ((cuda::wgmma_shared_bytes(plan) < 120000) != small) continue;
        const int streamed = plan.swap == (layer.n >= m) ? plan.rows : plan.width;
        const int readers = (plan.swap == (layer.n >= m) ? (std::min(m, layer.n) + plan.width - 1) / plan.width : (std::min(m, layer.n) + plan.rows - 1) / plan.rows);
        for (int kb : {0, 32, 64, 128}) for (int trigger : {0, 1, 3, 7}) for (int evict : {0, 1}) {
          plan.prefetch_stages = readers * kb * 1024 / (streamed * 128 * cuda::kWgmmaTiles[plan.tile].slabs);
          plan.trigger = trigger;
          plan.evict = evict;
          measure(plan, 1000 + kb);
        }
        break;
      }
    }
  }
  backend.tuning.plan.reset();
}

}  // namespace

void sweep_plans(const std::vector<Layer>& layers, double seconds_per_case, const std::filesystem::path& path) {
  const Contest contest;
  const auto& gpu = *contest.backend().gpu();
  fmt::print("{} {} {}\n", gpu.name, gpu.dram_bytes_per_ns, fmt::join(gpu.resident_clusters, ","));
  std::string csv = "m,n,k,kxn,ob,split,peer,phase,swap,wg,rows,width,slabs,stages,cd,ca,parts,spill,blocks,smem,pf,trigger,evict,group,staging,est,us\n";
  for (const Layer& layer : layers) {
    const Workload workload(layer, std::ranges::max(layer.batch_sizes));
    for (const std::int64_t m : layer.batch_sizes) sweep_case(contest, layer, workload, m, seconds_per_case, csv);
  }
  support::write_file(path, {std::as_bytes(std::span(csv))});
}

}  // namespace repro::bench
