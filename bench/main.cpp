#include <unistd.h>

#include <climits>
#include <cstring>
#include <optional>

#include "bench/cpu_bench.hpp"
#include "bench/gpu_bench.hpp"
#include "bench/power/study.hpp"
#include "bench/ranks_bench.hpp"
#include "bench/shared_library.hpp"
#include "src/support/command_line.hpp"
#include "src/support/output_file.hpp"

namespace repro::bench {
namespace {

using support::Device;

struct Request {
  std::optional<Device> device;
  std::vector<std::string> suites;
  std::optional<std::filesystem::path> json;
  Layer layer{.n = 4096, .k = 4096, .batch_sizes = {}};
  int threads = 0;
  bool no_overlap = false;
  int random_count = 40;
  std::uint64_t seed = 1;
  power::Choices power;
  bool list_kernels = false;
  bool traces = false;
  std::string launcher = "mpirun";
  int ranks = 0;

  [[nodiscard]] bool uses_gpu() const { return device ? device == Device::cuda : support::has_gpu(); }
  [[nodiscard]] GpuSettings gpu_settings() const { return {.overlap_launches = !no_overlap}; }

  void check_device(const std::string& suite, Device needed) const {
    if (device && device != needed)
      throw std::runtime_error(fmt::format("the {} suite does not run on that --device", suite));
  }
};

std::vector<Layer> layers_of(const std::string& suite, const Request& request) {
  std::vector<Layer> layers = suite_layers(suite, request.random_count, request.seed);
  for (Layer& layer : layers) layer.split_k = request.layer.split_k;
  return layers;
}

void run_suite(const std::string& suite, const Request& request, Report& report) {
  if (suite == "cpu") {
    report.begin_suite(suite, "CPU replay, beside SGEMM");
    bench_on_cpu({{.n = 1024, .k = 1024, .batch_sizes = {1024}}}, request.threads, report);
  } else if (suite == "host") {
    report.begin_suite(suite, "Host time of one call");
    bench_host_time(
        {{.n = 4096, .k = 4096, .batch_sizes = {1, 64, 512}}, {.n = 256, .k = 7168, .batch_sizes = {1}}},
        Shapes::repeated, report);
  } else if (suite == "first-call") {
    report.begin_suite(suite, "Host time of the first call with a shape");
    bench_host_time({{.n = 4096, .k = 4096, .batch_sizes = {1}}, {.n = 1280, .k = 8192, .batch_sizes = {1}}},
                    Shapes::each_new, report);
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
    request.check_device(suite, suite == "cpu" ? Device::cpu : Device::cuda);
  }
  for (const std::string& suite : request.suites) run_suite(suite, request, report);
}

void run_reduce(const Request& request, Report& report) {
  const auto is_named = [&](const ReduceSuite& suite) {
    return std::ranges::count(request.suites, suite.name) > 0;
  };
  std::vector<ReduceSuite> suites = reduce_suites();
  if (request.suites.empty()) {
    const bool gpu = request.uses_gpu();
    if (!gpu) report.note("gpu", "none used, so only the CPU is timed");
    std::erase_if(suites, [&](const ReduceSuite& suite) {
      return suite.device == Device::cuda ? !gpu : request.device == Device::cuda;
    });
  } else {
    std::erase_if(suites, std::not_fn(is_named));
  }
  for (const ReduceSuite& suite : suites) request.check_device(suite.name, suite.device);
  for (const ReduceSuite& suite : suites) {
    report.begin_suite(suite.name, suite.title);
    if (suite.device == Device::cuda) {
      bench_reductions_on_gpu(suite.cases, request.gpu_settings(), report);
    } else {
      bench_reductions_on_cpu(suite.cases, request.threads, report);
    }
    report.end_suite();
  }
}

void run_types(std::vector<TypeSuite> suites, const Request& request, Report& report) {
  const bool gpu = request.uses_gpu();
  if (request.suites.empty() && !gpu) report.note("gpu", "none used, so only the CPU is timed");
  std::erase_if(suites, [&](const TypeSuite& suite) {
    if (!request.suites.empty()) return std::ranges::count(request.suites, suite.name) == 0;
    return suite.on_cpu ? request.device == Device::cuda : !gpu;
  });
  for (const TypeSuite& suite : suites)
    request.check_device(suite.name, suite.on_cpu ? Device::cpu : Device::cuda);
  for (const TypeSuite& suite : suites) {
    report.begin_suite(suite.name, suite.title);
    if (suite.on_cpu) {
      bench_on_cpu(suite.layers, request.threads, report);
    } else if (suite.name == "combine") {
      bench_combine_experts(request.gpu_settings(), report);
    } else {
      bench_on_gpu(suite.layers, {.overlap_launches = !request.no_overlap, .against_every_way = true},
                   report);
    }
    report.end_suite();
  }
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

// Better to learn now than after the run.
void check_writable(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  const auto refuse = [&](const char* cause) {
    throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), cause));
  };
  if (path.empty()) throw std::runtime_error("--json: the file's name is empty");
  const fs::path folder = fs::absolute(path).parent_path();
  if (!fs::is_directory(folder)) refuse("its folder does not exist");
  if (fs::is_directory(path)) refuse("it is a folder");
  // A link or a device is written through, wherever it lies.
  if (!fs::is_symlink(path) && !fs::is_other(path) && access(folder.c_str(), W_OK) != 0)
    refuse(std::strerror(errno));
}

// Returns whether our bits held.
bool run_power(const Request& request) {
  const Device device = request.uses_gpu() ? Device::cuda : Device::cpu;
  if (request.list_kernels) {
    for (const power::Kernel& kernel : power::shaped_kernels(request.power, device)) {
      fmt::print("{:<24}{}\n", kernel.name, kernel.description());
    }
    return true;
  }
  if (request.json) check_writable(*request.json);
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

void add_power_options(CLI::App& command, Request& request) {
  power::Choices& choices = request.power;
  const auto add_list = [&](const char* flag, std::vector<std::string>& list, const char* help) {
    return command.add_option(flag, list, help)->delimiter(',');
  };
  command.add_flag("--quick", choices.quick, "A few kernels, in under a minute");
  command.add_flag("--list", request.list_kernels, "Name the kernels, and measure nothing");
  add_list("--parts", choices.parts, "Run these parts alone")
      ->check(CLI::IsMember({"kernels", "repeat", "patterns", "limits"}));
  add_list("--kernels", choices.kernels, "Names or wildcards, such as 'gemm-bf16,dot-*'. Default: all");

  const CLI::Range size(1, 1 << 24);
  command.add_option("-m,--batch", choices.m, "Rows of a GEMM's output, or of a reduced matrix")->check(size);
  command.add_option("-n", choices.n, "Columns of a GEMM's output")->check(size);
  command.add_option("-k", choices.k, "Terms in each of their results")->check(size);
  command.add_option("--length", choices.length, "Of a reduced vector")->check(CLI::Range(1, INT_MAX));

  std::vector<std::string> patterns;
  for (const power::Pattern& pattern : power::built_in_patterns()) patterns.push_back(pattern.name);
  add_list("--sweep", choices.swept, "The kernels to run on each pattern. Default: the first GEMM");
  add_list("--patterns", choices.patterns, "Besides normal. Default: all")->check(CLI::IsMember(patterns));
  add_list("--operands", choices.operands, "Those that get each pattern; b is a GEMM's weights")
      ->check(CLI::IsMember({"a", "b", "both"}));
  command.add_option("--tensor-a", choices.tensor_a, "Also sweep your own values in a")
      ->expected(1, 2)
      ->type_name("FILE [NAME]");
  command.add_option("--tensor-b", choices.tensor_b, "The same in b")
      ->expected(1, 2)
      ->type_name("FILE [NAME]");
  command.add_option("--dtype", choices.tensor_type, "Their type, where a file does not give it");

  command.add_option("--rounds", choices.rounds, "Turns for each contender. Default: 2 or 3")
      ->check(CLI::Range(2, 1000));
  command
      .add_option("--window", choices.window_seconds,
                  "Seconds measured in each turn. Default: 0.4, or 1 at the power limit")
      ->check(CLI::Range(0.01, 600.0));
  command.add_flag("--traces", request.traces, "Put every reading of the energy counter in the record")
      ->needs("--json");
}

int run(CLI::App& app, int count, char** arguments) {
  app.set_version_flag("--version", "repro-bench " REPRO_VERSION);
  Request request;
  Report report;
  bool power_bits_held = true;

  const auto add_bare_command = [&](const char* name, const char* help) {
    CLI::App* command = app.add_subcommand(name, help);
    command->add_option("--json", request.json, "Also write the results to this file");
    command->add_flag("--no-overlap", request.no_overlap,
                      "Start each of our kernels only when the one before has ended");
    return command;
  };
  const auto add_command = [&](const char* name, const char* help, const std::function<void()>& work) {
    return add_bare_command(name, help)->callback([&request, &report, work] {
      if (request.json) check_writable(*request.json);
      work();
      if (request.json) report.write_json(*request.json);
    });
  };
  const auto add_cpu_options = [&](CLI::App* command) {
    support::add_device(*command, request.device, "Default: the GPU if there is one");
    support::add_threads(*command, request.threads);
  };

  CLI::App* gemm = add_command("gemm", "The grid, other real shapes, host time and the CPU replay",
                               [&] { run_gemm(request, report); });
  add_cpu_options(gemm);
  gemm->add_option("--suite", request.suites, "Run these suites alone")
      ->delimiter(',')
      ->check(CLI::IsMember({"grid", "other", "random", "host", "first-call", "cpu"}));
  gemm->add_option("--count", request.random_count, "Shapes in the random suite. Default: 40")
      ->check(CLI::Range(1, 10000));
  gemm->add_option("--seed", request.seed, "Of the random suite. Default: 1");

  add_command("split", "The grid with split_k 8", [&] {
    request.layer.split_k = 8;
    run_suite("grid", request, report);
  });

  const auto add_typed_command = [&](const char* name, const char* help,
                                     const std::vector<TypeSuite>& suites) {
    CLI::App* command =
        add_command(name, help, [&request, &report, suites] { run_types(suites, request, report); });
    add_cpu_options(command);
    std::vector<std::string> names(suites.size());
    std::ranges::transform(suites, names.begin(), &TypeSuite::name);
    command->add_option("--suite", request.suites, "Run these suites alone")
        ->delimiter(',')
        ->check(CLI::IsMember(names));
  };
  add_typed_command("types", "fp8, int8, f32, f64, tf32, batched and grouped products", type_suites());
  add_typed_command("exact-gemm", "Correctly rounded products", exact_gemm_suites());

  CLI::App* reduce =
      add_command("reduce", "Sums, dots, norms and exact gemv", [&] { run_reduce(request, report); });
  add_cpu_options(reduce);
  std::vector<std::string> reduce_names;
  for (const ReduceSuite& suite : reduce_suites()) reduce_names.push_back(suite.name);
  reduce->add_option("--suite", request.suites, "Run these suites alone")
      ->delimiter(',')
      ->check(CLI::IsMember(reduce_names));

  CLI::App* layer =
      add_command("layer", "One layer at several batch sizes: the speed, and whether the bits agree",
                  [&] { run_layer(request, report); });
  add_cpu_options(layer);
  layer->add_option("--split-k", request.layer.split_k, "A power of two");
  const CLI::Range size(1, 1 << 24);
  layer->add_option("-m,--batch", request.layer.batch_sizes, "Batch sizes, such as 1,8,64")
      ->delimiter(',')
      ->check(size);
  layer->add_option("-n", request.layer.n, "Output features. Default: 4096")->check(size);
  layer->add_option("-k", request.layer.k, "Input features. Default: 4096")->check(size);
  layer->add_flag_callback(
      "--f16", [&] { request.layer.input = request.layer.output = DType::f16; }, "Instead of bf16");

  CLI::App* ranks = add_command("ranks", "All-reduce over MPI, and the GPU's combine step",
                                [&] { run_ranks(request, report); });
  support::add_device(*ranks, request.device, "Time this device alone");
  ranks->add_option("--ranks", request.ranks, "Default: one for each core")->check(CLI::Range(1, 1 << 16));
  ranks->add_option("--launcher", request.launcher, "With its flags, for the shell. Default: mpirun");

  CLI::App* price_list =
      add_bare_command("power", "Throughput, energy, error and bits of every kernel")->callback([&] {
        power_bits_held = run_power(request);
      });
  add_cpu_options(price_list);
  add_power_options(*price_list, request);

  support::require_subcommand(app);
  app.parse(count, arguments);
  return report.bits_held() && power_bits_held ? 0 : support::kExitDifferent;
}

}  // namespace
}  // namespace repro::bench

int main(int count, char** arguments) {
  return repro::support::run_program(
      "repro-bench",
      "Times repro beside its peers. A ratio is the peer's time over ours: above 1, ours is faster.",
      [&](CLI::App& app) { return repro::bench::run(app, count, arguments); });
}
