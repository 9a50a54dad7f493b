// repro-tune: the maintainers' tool for the cost model (docs/internals/tuning.md). It is not installed.
#include "bench/tune/tune.hpp"
#include "src/support/command_line.hpp"
#include "src/support/output_file.hpp"

namespace repro::bench {
namespace {

struct SweepRequest {
  std::vector<std::string> suites;
  int count = 40;
  std::uint64_t seed = 1;
  std::int64_t split_k = 1;
  bool odd_k = false;
  bool weights_k_by_n = false;
  bool adds_to_y = false;
  bool portable = false;
  double seconds = 0.25;
  std::filesystem::path output;
};

std::map<std::string, std::vector<Layer>> layers_by_suite(const SweepRequest& request) {
  std::map<std::string, std::vector<Layer>> suites;
  for (const auto& list : {gemm_suites(request.count, request.seed), type_suites()}) {
    for (const TypeSuite& suite : list) suites[suite.name] = suite.layers;
  }
  return suites;
}

void sweep(const SweepRequest& request) {
  check_writable(request.output, "--output");
  std::vector<Layer> layers;
  for (const std::string& suite : request.suites)
    std::ranges::copy(layers_by_suite(request).at(suite), std::back_inserter(layers));
  for (Layer& layer : layers) {
    layer.spec.split_k = request.split_k;
    layer.spec.k += request.odd_k ? 1 : 0;
    if (request.weights_k_by_n) layer.spec.b = support::Storage::rows;
    if (request.adds_to_y) layer.spec.beta = 1;
  }
  write_timings(request.output, sweep_plans(layers, request.seconds, request.portable));
}

struct FitRequest {
  std::vector<std::filesystem::path> inputs;
  int steps = 0;
  std::vector<std::string> terms;
  std::size_t shown = 10;
  std::filesystem::path output;
};

void fit(const FitRequest& request) {
  std::vector<TimedCase> cases;
  for (const auto& input : request.inputs) std::ranges::move(read_timings(input), std::back_inserter(cases));
  const core::Costs costs = fit_costs(cases, request.steps, request.terms);
  print_regrets(cases, costs, request.shown);
  const std::string text = format_costs(costs);
  if (!request.output.empty()) support::write_file(request.output, {std::as_bytes(std::span(text))});
}

int run(CLI::App& app, int count, char** arguments) {
  app.option_defaults()->always_capture_default();

  SweepRequest sweeping;
  CLI::App* command =
      app.add_subcommand("sweep", "Time many plans for each case")->callback([&] { sweep(sweeping); });
  command->add_option("suites", sweeping.suites)->required()->check(CLI::IsMember(layers_by_suite({})));
  command->add_option("-o,--output", sweeping.output, "The timings to write")->required();
  command->add_option("--count", sweeping.count, "Random shapes")->check(CLI::PositiveNumber);
  command->add_option("--seed", sweeping.seed);
  command->add_option("--split-k", sweeping.split_k);
  command->add_flag("--odd-k", sweeping.odd_k, "Add 1 to K, which misaligns the rows");
  command->add_flag("--k-by-n", sweeping.weights_k_by_n, "Store the weights K x N");
  command->add_flag("--residual", sweeping.adds_to_y, "Add to the output: beta is 1");
  command->add_flag("--portable", sweeping.portable, "On Hopper, take the kernel of the other generations");
  command->add_option("--seconds", sweeping.seconds, "For each case")->check(CLI::PositiveNumber);

  FitRequest fitting;
  command = app.add_subcommand("fit", "Judge the model by timings, and improve it")->callback([&] {
    fit(fitting);
  });
  command->add_option("timings", fitting.inputs)->required()->check(CLI::ExistingFile);
  command->add_option("--steps", fitting.steps, "Of the descent");
  command->add_option("--terms", fitting.terms, "Move these coefficients alone")->delimiter(',');
  command->add_option("--show", fitting.shown, "Of the worst choices");
  command->add_option("-o,--output", fitting.output,
                      "Where to write the coefficients: src/core/gemm/plan/cost_terms.inc");

  support::require_subcommand(app);
  app.parse(count, arguments);
  return 0;
}

}  // namespace
}  // namespace repro::bench

int main(int count, char** arguments) {
  return repro::support::run_program("repro-tune",
                                     "Measures GPU plans, and fits the cost model that chooses among them.",
                                     [&](CLI::App& app) { return repro::bench::run(app, count, arguments); });
}
