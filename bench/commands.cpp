#include "bench/commands.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/peers/shared_library.hpp"
#include "bench/power/study.hpp"
#include "src/support/output_file.hpp"

namespace repro::bench {
namespace {

using support::Device;

void check_device(const Request& request, const std::string& suite, Device needed) {
  if (request.device && request.device != needed)
    throw std::runtime_error(fmt::format("the {} suite does not run on that --device", suite));
}

std::vector<Layer> layers_of(const std::string& suite, const Request& request) {
  std::vector<Layer> layers = suite_layers(suite, request.random_count, request.seed);
  for (Layer& layer : layers) layer.spec.split_k = std::max(layer.spec.split_k, request.layer.spec.split_k);
  return layers;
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
  for (const Suite& suite : suites) check_device(request, suite.name, suite.device);
  for (const Suite& suite : suites) {
    report.begin_suite(suite.name, suite.title);
    run(suite);
    report.end_suite();
  }
}

}  // namespace

void run_suite(const std::string& suite, const Request& request, Report& report) {
  if (suite == "cpu") {
    report.begin_suite(suite, "CPU replay, beside SGEMM");
    bench_on_cpu({{linear(1024, 1024), {1024}}}, request.threads, report);
  } else if (suite == "host") {
    report.begin_suite(suite, "Host time of one call");
    bench_host_time({{linear(4096, 4096), {1, 64, 512}}, {linear(256, 7168), {1}}}, Shapes::repeated,
                    request.gpu_settings(), report);
  } else if (suite == "first-call") {
    report.begin_suite(suite, "Host time of the first call with a shape");
    bench_host_time({{linear(4096, 4096), {1}}, {linear(1280, 8192), {1}}}, Shapes::each_new,
                    request.gpu_settings(), report);
  } else {
    report.begin_suite(suite, fmt::format("GPU time, {} shapes", suite));
    bench_on_gpu(layers_of(suite, request), request.gpu_settings(), report);
  }
  report.end_suite();
}

void run_gemm(Request request, Report& report) {
  if (request.suites.empty()) {
    if (request.uses_gpu()) {
      request.suites = {"grid", "other", "host"};
    } else {
      report.note("gpu", "none used, so only the CPU is timed");
    }
    if (request.device != Device::cuda) request.suites.emplace_back("cpu");
  }
  for (const std::string& suite : request.suites) {
    check_device(request, suite, suite == "cpu" ? Device::cpu : Device::cuda);
  }
  for (const std::string& suite : request.suites) run_suite(suite, request, report);
}

void run_reduce(const Request& request, Report& report) {
  run_chosen(reduce_suites(), request, report, [&](const ReduceSuite& suite) {
    if (suite.device == Device::cpu) return bench_reductions_on_cpu(suite.cases, request.threads, report);
    bench_reductions_on_gpu(suite.cases, request.gpu_settings(), report);
  });
}

void run_types(const std::vector<TypeSuite>& suites, const Request& request, Report& report) {
  run_chosen(suites, request, report, [&](const TypeSuite& suite) {
    if (suite.device == Device::cpu) return bench_on_cpu(suite.layers, request.threads, report);
    if (suite.name == "combine") return bench_combine_experts(request.gpu_settings(), report);
    bench_on_gpu(suite.layers, {.overlap_launches = !request.no_overlap, .against_every_way = true}, report);
  });
}

void run_layer(Request request, Report& report) {
  const bool gpu = request.uses_gpu();
  Layer& layer = request.layer;
  if (layer.batch_sizes.empty()) {
    layer.batch_sizes = gpu ? Layer().batch_sizes : std::vector<std::int64_t>{1, 8, 32, 128};
  }
  report.begin_suite("layer", "One layer at several batch sizes");
  if (gpu) {
    bench_on_gpu({layer}, request.gpu_settings(), report);
  } else {
    bench_on_cpu({layer}, request.threads, report);
  }
  report.end_suite();
}

void run_ranks(const Request& request, Report& report) {
  if (request.uses_gpu()) {
    report.begin_suite("combine", "The combine step, beside a copy that moves as many bytes");
    bench_combine_partials(request.gpu_settings(), report);
    report.end_suite();
  }
  if (request.device == Device::cuda) return;
  report.begin_suite("all-reduce", "All-reduce over MPI, beside MPI_Allreduce");
  try {
    bench_all_reduce_over_mpi(request.launcher, request.ranks, report);
  } catch (const MissingPeer& missing) {
    report.note("mpi", missing.note());
  }
  report.end_suite();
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
  const auto rig = device == Device::cuda ? power::make_gpu_rig(!request.no_overlap)
                                          : power::make_cpu_rig(request.threads);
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
