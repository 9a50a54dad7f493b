#include "src/check/compute.hpp"
#include "src/check/selftest.hpp"
#include "src/support/command_line.hpp"

namespace repro::check {
namespace {

void add_compute(CLI::App& app, ComputeRequest& request) {
  using support::add_choice;
  CLI::App* compute = app.add_subcommand("compute", "Run one operation on the tensors in a file");
  CLI::App& gemm = *compute->add_subcommand(
      "gemm", "out (M x N) = a (M x K) times b (N x K) transposed, plus bias (N) if present");
  gemm.add_option("input", request.input, "A safetensors file with a, b and perhaps bias")->required();
  gemm.add_option("-o,--output", request.output, "The safetensors file to write")->required();
  add_choice<Mode, Mode>(gemm, "--mode", request.options.mode, {{"ordered", Mode::ordered}},
                         "Default: ordered");
  support::add_device(gemm, request.device, "Default: cpu");
  add_choice<std::optional<Arithmetic>, Arithmetic>(
      gemm, "--arithmetic", request.options.arithmetic,
      {{"hopper", Arithmetic::hopper}, {"ampere", Arithmetic::ampere}},
      "Default: the GPU's own, or hopper on the CPU");
  gemm.add_option("--split-k", request.options.split_k, "Leaves to cut K into, a power of two. Default: 1");
  add_choice<std::optional<DType>, DType>(gemm, "--out-dtype", request.output_dtype,
                                          {{"bf16", DType::bf16}, {"f16", DType::f16}, {"f32", DType::f32}},
                                          "The inputs' type (the default) or f32");
  support::add_threads(gemm, request.threads);
  gemm.callback([&request] { compute_gemm(request); });
  support::require_subcommand(*compute);
}

int run(CLI::App& app, int count, char** arguments) {
  app.set_version_flag("--version", "repro-check " REPRO_VERSION);

  ComputeRequest request;
  add_compute(app, request);

  std::optional<support::Device> only;
  bool passed = true;
  CLI::App& test = *app.add_subcommand("selftest", "Check that this machine gives the promised bits");
  support::add_device(test, only, "Test this device alone. Default: the CPU, and the GPU if there is one");
  test.callback([&] { passed = selftest(only); });

  support::require_subcommand(app);
  app.parse(count, arguments);
  return passed ? 0 : support::kExitDifferent;
}

}  // namespace
}  // namespace repro::check

int main(int count, char** arguments) {
  return repro::support::run_program("repro-check", "Checks and replays repro's bit-reproducible arithmetic.",
                                     [&](CLI::App& app) { return repro::check::run(app, count, arguments); });
}
