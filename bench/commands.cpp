#include "bench/commands.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/peers/shared_library.hpp"
#include "bench/power/study.hpp"
#include "src/support/output_file.hpp"

namespace repro::bench {
namespace {

using support::Device;

// Without it, the GPU's benchmarks are not built.
constexpr bool kHasCuda = REPRO_HAS_CUDA;

[[noreturn]] void refuse_gpu() {
  throw std::runtime_error("no GPU can be used: this build of repro has no CUDA");
}

// The suites that the request names, or else all that its devices can run.
template <class Suite, class Run>
void run_chosen(std::vector<Suite> suites, const Request& request, Report& report, const Run& run) {
  const bool gpu = request.suites.empty() && request.uses_gpu();
  if (request.suites.empty() && !gpu) report.note("gpu", "none used, so only the CPU is timed");
  std::erase_if(suites, [&](const Suite& suite) {
    if (!request.suites.empty()) return std::ranges::count(request.suites, suite.name) == 0;
    return suite.device == Device::cpu ? request.device == Device::cuda : !gpu;
  });
  for (const Suite& suite : suites) {
    if (request.device && request.device != suite.device)
      throw std::runtime_error(fmt::format("the {} suite does not run on that --device", suite.name));
  }
  for (const Suite& suite : suites) report.run_suite(suite.name, suite.title, [&] { run(suite); });
}

std::unique_ptr<power::Rig> make_rig(Device device, const Request& request) {
  if (device == Device::cpu) return power::make_cpu_rig(request.threads);
  if constexpr (kHasCuda) return power::make_gpu_rig(!request.no_overlap);
  refuse_gpu();
}

}  // namespace

void run_layers(const std::vector<TypeSuite>& suites, const Request& request, Report& report,
                bool against_every_way) {
  run_chosen(suites, request, report, [&](const TypeSuite& suite) {
    if (suite.device == Device::cpu) return bench_on_cpu(suite.layers, request.threads, report);
    if constexpr (kHasCuda) {
      const GpuSettings settings{!request.no_overlap, against_every_way, request.portable};
      if (suite.name == "combine") return bench_combine_experts(settings, report);
      if (suite.name == "host") return bench_host_time(suite.layers, Shapes::repeated, settings, report);
      if (suite.name == "first-call")
        return bench_host_time(suite.layers, Shapes::each_new, settings, report);
      return bench_on_gpu(suite.layers, settings, report);
    }
    refuse_gpu();
  });
}

void run_gemm(const Request& request, Report& report) {
  std::vector<TypeSuite> suites = gemm_suites(request.random_count, request.seed);
  if (request.suites.empty())
    std::erase_if(
        suites, [](const TypeSuite& suite) { return suite.name == "random" || suite.name == "first-call"; });
  for (Layer& layer : suites.front().layers) layer.spec.split_k = request.layer.spec.split_k;  // for `split`
  run_layers(suites, request, report);
}

void run_reduce(const Request& request, Report& report) {
  run_chosen(reduce_suites(), request, report, [&](const ReduceSuite& suite) {
    if (suite.device == Device::cpu) return bench_reductions_on_cpu(suite.cases, request.threads, report);
    if constexpr (kHasCuda) return bench_reductions_on_gpu(suite.cases, {!request.no_overlap}, report);
    refuse_gpu();
  });
}

void run_layer(Request request, Report& report) {
  const Device device = request.uses_gpu() ? Device::cuda : Device::cpu;
  Layer& layer = request.layer;
  if (layer.batch_sizes.empty())
    layer.batch_sizes =
        device == Device::cuda ? Layer().batch_sizes : std::vector<std::int64_t>{1, 8, 32, 128};
  request.suites = {"layer"};
  run_layers({{"layer", "One layer at several batch sizes", {layer}, device}}, request, report);
}

void run_weights(const Request& request, Report& report) {
  const Device device = request.uses_gpu() ? Device::cuda : Device::cpu;
  std::vector<WeightsSuite> suites = weights_suites(request.weights, device);
  std::erase_if(suites, [&](const WeightsSuite& suite) {
    return suite.weights.empty() ||
           (!request.suites.empty() && std::ranges::count(request.suites, suite.name) == 0);
  });
  if (suites.empty()) throw std::runtime_error("that --suite has none of those --formats");
  const bool every_plan = request.weights.every_plan;
  for (const WeightsSuite& suite : suites) {
    report.run_suite(suite.name, suite.title, [&] {
      if (device == Device::cpu) return bench_weights_on_cpu(suite, every_plan, request.threads, report);
      if constexpr (kHasCuda) return bench_weights_on_gpu(suite, every_plan, {!request.no_overlap}, report);
      refuse_gpu();
    });
  }
}

void run_ranks(const Request& request, Report& report) {
  if (request.uses_gpu()) {
    report.run_suite("combine", "The combine step, beside a copy that moves as many bytes", [&] {
      if constexpr (kHasCuda) return bench_combine_partials({!request.no_overlap}, report);
      refuse_gpu();
    });
  }
  if (request.device == Device::cuda) return;
  try {
    report.run_suite("all-reduce", "All-reduce over MPI, beside MPI_Allreduce",
                     [&] { bench_all_reduce_over_mpi(request.launcher, request.ranks, report); });
  } catch (const MissingPeer& missing) {
    report.note("mpi", missing.note());
  }
}

bool run_power(const Request& request) {
  const Device device = request.uses_gpu() ? Device::cuda : Device::cpu;
  if (request.list_kernels) {
    for (const power::Kernel& kernel : power::shaped_kernels(request.power, device)) {
      fmt::print("{:<24}{}\n", kernel.name, kernel.description());
    }
    return true;
  }
  if (request.json) check_writable(*request.json, "--json");
  const auto rig = make_rig(device, request);
  rig->notes["repro"] = REPRO_VERSION;
  const power::Plan plan = power::make_plan(request.power, device, rig->free_bytes());
  fmt::print(stderr, "{}; energy: {}\n", rig->notes["device"], rig->notes["energy"]);
  const power::Results results = power::run_study(plan, *rig, Context::cpu({.threads = request.threads}));
  fmt::print("{}", power::tables_of(results));
  std::fflush(stdout);
  if (request.json) {
    const std::string record = power::record_of(results, request.traces);
    support::write_file(*request.json, {std::as_bytes(std::span(record))});
  }
  return results.bits_held();
}

}  // namespace repro::bench
