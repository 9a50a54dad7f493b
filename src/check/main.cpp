#include "src/check/compute.hpp"
#include "src/check/diff.hpp"
#include "src/check/record.hpp"
#include "src/check/run.hpp"
#include "src/check/selftest.hpp"
#include "src/support/command_line.hpp"

namespace repro::check {
namespace {

// The help of the flags whose meaning depends on the operation.
struct FlagHelp {
  const char* mode;
  const char* arithmetic;
  const char* split_k;
  const char* output_dtype;
};

constexpr FlagHelp kGemmHelp{
    "Default: ordered. gemm has no exact mode yet", "Default: the GPU's own, or hopper on the CPU",
    "Leaves to cut K into, a power of two. Default: 1", "The inputs' type (the default) or f32"};
constexpr FlagHelp kReductionHelp{"Default: ordered", "No effect: every device gives the same bits",
                                  "Must be 1 in ordered mode, and has no effect in exact mode",
                                  "Default: the input's type"};

struct Operation {
  const char* name;
  const char* description;
  const char* tensors;
  FlagHelp help;
  void (*compute)(const ComputeRequest&);
};

void add_operation(CLI::App& compute, const Operation& operation, ComputeRequest& request) {
  using support::add_choice;
  CLI::App& command = *compute.add_subcommand(operation.name, operation.description);
  command.add_option("input", request.input, fmt::format("A safetensors file with {}", operation.tensors))
      ->required();
  command.add_option("-o,--output", request.output, "The safetensors file to write")->required();
  add_choice<Mode, Mode>(command, "--mode", request.options.mode,
                         {{"ordered", Mode::ordered}, {"exact", Mode::exact}}, operation.help.mode);
  support::add_device(command, request.device, "Default: cpu");
  add_choice<std::optional<Arithmetic>, Arithmetic>(
      command, "--arithmetic", request.options.arithmetic,
      {{"hopper", Arithmetic::hopper}, {"ampere", Arithmetic::ampere}}, operation.help.arithmetic);
  command.add_option("--split-k", request.options.split_k, operation.help.split_k);
  add_choice<std::optional<DType>, DType>(
      command, "--out-dtype", request.output_dtype,
      {{"bf16", DType::bf16}, {"f16", DType::f16}, {"f32", DType::f32}, {"f64", DType::f64}},
      operation.help.output_dtype);
  support::add_threads(command, request.threads);
  command.callback([&request, run = operation.compute] { run(request); });
}

void add_compute(CLI::App& app, ComputeRequest& request) {
  CLI::App& compute = *app.add_subcommand("compute", "Run one operation on the tensors in a file");
  add_operation(compute,
                {"gemm", "out (M x N) = a (M x K) times b (N x K) transposed, plus bias (N) if present",
                 "a, b and perhaps bias", kGemmHelp, compute_gemm},
                request);
  add_operation(compute, {"sum", "out (1) = the sum of all of x", "x", kReductionHelp, compute_sum}, request);
  add_operation(
      compute,
      {"dot", "out (1) = the sum of all x[i] * y[i]", "x and y, of one shape", kReductionHelp, compute_dot},
      request);
  support::require_subcommand(compute);
}

int run(CLI::App& app, int count, char** arguments) {
  app.set_version_flag("--version", "repro-check " REPRO_VERSION);

  int exit_status = 0;
  add_diff_command(app, exit_status);
  add_run_command(app, exit_status);
  add_record_command(app);
  add_verify_command(app, exit_status);

  ComputeRequest request;
  add_compute(app, request);

  std::optional<support::Device> only;
  CLI::App& test = *app.add_subcommand("selftest", "Check that this machine gives the promised bits");
  support::add_device(test, only, "Test this device alone. Default: the CPU, and the GPU if there is one");
  test.callback([&] { exit_status = selftest(only) ? 0 : support::kExitDifferent; });

  support::require_subcommand(app);
  app.parse(count, arguments);
  return exit_status;
}

}  // namespace
}  // namespace repro::check

int main(int count, char** arguments) {
  return repro::support::run_program("repro-check",
                                     "Compares runs bit for bit, and replays repro's arithmetic.",
                                     [&](CLI::App& app) { return repro::check::run(app, count, arguments); });
}
