// The command line of repro-bench.
#include <climits>

#include "bench/commands.hpp"
#include "src/support/command_line.hpp"

namespace repro::bench {
namespace {

template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& all) {
  std::vector<std::string> names(all.size());
  std::ranges::transform(all, names.begin(), &Named::name);
  return names;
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

  add_list("--sweep", choices.swept, "The kernels to run on each pattern. Default: the first GEMM");
  add_list("--patterns", choices.patterns, "Besides normal. Default: all")
      ->check(CLI::IsMember(names_of(power::built_in_patterns())));
  add_list("--operands", choices.operands, "Those that get each pattern; b is a GEMM's weights")
      ->check(CLI::IsMember({"a", "b", "both"}));
  command.add_option("--tensor-a", choices.tensor_a, "Also sweep your own values in a")
      ->expected(1, 2)
      ->type_name("FILE [NAME]");
  command.add_option("--tensor-b", choices.tensor_b, "The same in b")
      ->expected(1, 2)
      ->type_name("FILE [NAME]");
  command.add_option("--dtype", choices.tensor_type, "Their type, where a file does not give it");

  command.add_option("--rounds", choices.rounds, "Turns for each contender. Default: 2")
      ->check(CLI::Range(2, 1000));
  command
      .add_option("--window", choices.window_seconds,
                  "Seconds measured in each turn. Default: 0.4, or 1 at the power limit")
      ->check(CLI::Range(0.01, 600.0));
  command.add_flag("--traces", request.traces, "Put every reading of the energy counter in the record")
      ->needs("--json");
}

void add_weights_options(CLI::App& command, WeightsChoices& choices) {
  std::vector<std::string> formats(cases::kWeightFormats.size());
  std::ranges::transform(cases::kWeightFormats, formats.begin(),
                         [](WeightFormat format) { return name(format); });
  command.add_option("--formats", choices.formats, "Default: all")
      ->delimiter(',')
      ->check(CLI::IsMember(formats));
  const CLI::Range size(1, 1 << 24);
  command.add_option("-m,--batch", choices.batch_sizes, "Batch sizes, such as 1,8,64")
      ->delimiter(',')
      ->check(size);
  command.add_option("-n", choices.n, "Output features of one layer, in place of the suites' layers")
      ->check(size);
  command.add_option("-k", choices.k, "Its input features. Each is 4096 unless it is given")->check(size);
  command.add_flag("--every-plan", choices.every_plan,
                   "Time each of our GPU plans or SIMD targets briefly, and no peer");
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
      if (request.json) check_writable(*request.json, "--json");
      work();
      if (request.json) report.write_json(*request.json);
    });
  };
  const auto add_cpu_options = [&](CLI::App* command) {
    support::add_device(*command, request.device, "Default: the GPU if there is one");
    support::add_threads(*command, request.threads);
  };
  const auto add_suites = [&](const char* name, const char* help, const std::vector<std::string>& suites,
                              const std::function<void()>& work) {
    CLI::App* command = add_command(name, help, work);
    add_cpu_options(command);
    command->add_option("--suite", request.suites, "Run these suites alone")
        ->delimiter(',')
        ->check(CLI::IsMember(suites));
    return command;
  };

  CLI::App* gemm = add_suites("gemm", "The grid, other real shapes, host time and the CPU replay",
                              names_of(gemm_suites()), [&] { run_gemm(request, report); });
  gemm->add_option("--count", request.random_count, "Shapes in the random suite. Default: 40")
      ->check(CLI::Range(1, 10000));
  gemm->add_option("--seed", request.seed, "Of the random suite. Default: 1");
  gemm->add_flag("--portable", request.portable, "On Hopper, take the kernel of the other generations");

  add_command("split", "The grid with split_k 8", [&] {
    request.layer.spec.split_k = 8;
    request.suites = {"grid"};
    run_gemm(request, report);
  });

  add_suites("types", "fp8, int8, f32, f64, tf32, batched, grouped and residual products",
             names_of(type_suites()), [&] { run_layers(type_suites(), request, report, true); });
  add_suites("exact-gemm", "Correctly rounded products", names_of(exact_gemm_suites()),
             [&] { run_layers(exact_gemm_suites(), request, report, true); });
  add_suites("reduce", "Sums, dots, norms and exact gemv", names_of(reduce_suites()),
             [&] { run_reduce(request, report); });
  CLI::App* weights =
      add_suites("weights", "Products with quantised weights, beside bf16 weights",
                 names_of(weights_suites({}, support::Device::cuda)), [&] { run_weights(request, report); });
  add_weights_options(*weights, request.weights);

  CLI::App* layer =
      add_command("layer", "One layer at several batch sizes: the speed, and whether the bits agree",
                  [&] { run_layer(request, report); });
  add_cpu_options(layer);
  layer->add_option("--split-k", request.layer.spec.split_k, "A power of two");
  const CLI::Range size(1, 1 << 24);
  layer->add_option("-m,--batch", request.layer.batch_sizes, "Batch sizes, such as 1,8,64")
      ->delimiter(',')
      ->check(size);
  layer->add_option("-n", request.layer.spec.n, "Output features. Default: 4096")->check(size);
  layer->add_option("-k", request.layer.spec.k, "Input features. Default: 4096")->check(size);
  layer->add_flag_callback(
      "--f16", [&] { request.layer.spec.input = request.layer.spec.output = DType::f16; }, "Instead of bf16");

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
