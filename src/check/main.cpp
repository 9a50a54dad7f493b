#include "kernels/arith/float_environment.hpp"
#include "src/check/commands.hpp"
#include "src/check/replay/audit.hpp"
#include "src/check/replay/compute.hpp"
#include "src/check/replay/selftest.hpp"
#include "src/compare/describe.hpp"
#include "src/support/output_file.hpp"

namespace repro::check {
namespace {

// The help of the flags whose meaning depends on the operation. It is null for one that the operation lacks.
struct FlagHelp {
  const char* mode;
  const char* arithmetic;
  const char* split_k;
  const char* output_dtype;
};

constexpr FlagHelp kGemmHelp{
    "Default: ordered. In exact mode --arithmetic and --split-k have no effect",
    "Default: ieee with f32 or f64, integer for i8 and GGUF's weights, else the GPU's own, or hopper on the "
    "CPU. "
    "With f32 inputs, hopper and ampere mean tf32",
    "Leaves to cut K into, a power of two. Default: 1",
    "Default: the inputs' type; i32 for plain i8; f32 for other 8-bit or mixed inputs"};
constexpr FlagHelp kReductionHelp{"Default: ordered", "No effect: every device gives the same bits",
                                  "Must be 1 in ordered mode, and has no effect in exact mode",
                                  "Default: the input's type"};

constexpr FlagHelp kAttentionHelp{nullptr,
                                  "Default: ieee with f32 or f64, else the GPU's own, or hopper on the CPU",
                                  nullptr, "The queries' type, which is the default, or f32"};

struct Operation {
  const char* name;
  const char* description;
  const char* tensors;
  FlagHelp help;
  void (*compute)(const ComputeRequest&);
};

CLI::App& add_operation(CLI::App& compute, const Operation& operation, ComputeRequest& request) {
  using support::add_choice;
  CLI::App& command = *compute.add_subcommand(operation.name, operation.description);
  add_path(command, "input", "PATH", request.input,
           fmt::format("A file or folder with {}", operation.tensors));
  add_path(command, "-o,--output", "FILE", request.output, "The safetensors file to write");
  if (operation.help.mode != nullptr) {
    add_choice(command, "--mode", request.options.mode, {Mode::ordered, Mode::exact}, operation.help.mode);
  }
  support::add_device(command, request.device, "Default: cpu");
  add_choice(command, "--arithmetic", request.options.arithmetic,
             {Arithmetic::hopper, Arithmetic::ampere, Arithmetic::ieee, Arithmetic::integer,
              Arithmetic::hopper_f16, Arithmetic::ampere_f16},
             operation.help.arithmetic);
  if (operation.help.split_k != nullptr) {
    command.add_option("--split-k", request.options.split_k, operation.help.split_k);
  }
  add_choice(command, "--out-dtype", request.output_dtype,
             {DType::bf16, DType::f16, DType::f32, DType::f64, DType::i32}, operation.help.output_dtype);
  support::add_threads(command, request.threads);
  command.callback([&request, run = operation.compute] { run(request); });
  return command;
}

void add_scaling(CLI::App& command, const std::string& operand, std::optional<Scaling>& kind) {
  using enum Scaling;
  support::add_choice(
      command, "--scale-" + operand, kind, {tensor, row, block_1x128, block_128x128},
      fmt::format("What one factor of scale_{} covers. Default: what its shape says", operand));
}

void add_operand_flags(CLI::App& command, OperandFlags& flags) {
  add_scaling(command, "a", flags.scale_a);
  add_scaling(command, "b", flags.scale_b);
  CLI::Option* weights = command
                             .add_option("--weights", flags.weights.kind,
                                         "In place of b, the quantised tensors of this kind of checkpoint")
                             ->transform(CLI::IsMember(LoadedWeights::kinds(), CLI::ignore_case));
  command
      .add_option("--group-size", flags.weights.group,
                  "The weights of a row that share a scale. Default: what the scales' shape says")
      ->needs(weights);
}

void add_attention(CLI::App& compute, ComputeRequest& request) {
  CLI::App& command = add_operation(compute,
                                    {"attention", "out = softmax(scale * queries * keys transposed) * values",
                                     "queries, keys and values, and perhaps mask, bias, page_table and more",
                                     kAttentionHelp, compute_attention},
                                    request);
  AttentionOptions& options = request.attention;
  // Either order fits the shapes of the other, so a default could give a wrong result unnoticed.
  support::add_choice(command, "--layout", request.axis_order,
                      {AxisOrder::tokens_first, AxisOrder::heads_first},
                      "[batch, tokens, heads, width], or PyTorch's [batch, heads, tokens, width]")
      ->required();
  command.add_option("--scale", options.scale, "Multiplies each score. Default: 1 / sqrt(width)");
  command.add_flag("--causal", options.causal, "A query sees no key after its own");
  support::add_choice(
      command, "--alignment", options.alignment, {QueryAlignment::last, QueryAlignment::first},
      "Whether the last query has the last key, which is the default, or the first the first");
  command.add_option("--window", options.window, "A query sees only keys less than this far from its own");
  command.add_option("--soft-cap", options.soft_cap, "A score s becomes cap * tanh(s / cap)");
  command.add_option("--key-scale", options.key_scale, "What the keys stand multiplied by. Default: 1");
  command.add_option("--value-scale", options.value_scale, "The same for the values");
  command.add_flag("--any-order", options.any_order, "The result does not depend on the order of the keys");
  command.add_flag("--logsumexp", request.logsumexp, "Also write the log of each softmax's denominator");
}

void add_compute(CLI::App& app, ComputeRequest& request) {
  CLI::App& compute = *app.add_subcommand("compute", "Run one operation on the tensors in a file");
  CLI::App& gemm =
      add_operation(compute,
                    {"gemm", "out (M x N) = a (M x K) times b (N x K) transposed, plus bias (N) if present",
                     "a and b, which may be batches, and perhaps bias, scale_a, scale_b and group_ends",
                     kGemmHelp, compute_gemm},
                    request);
  add_operand_flags(gemm, request.operands);
  add_operation(compute, {"sum", "out (1) = the sum of all of x", "x", kReductionHelp, compute_sum}, request);
  add_operation(
      compute,
      {"dot", "out (1) = the sum of all x[i] * y[i]", "x and y, of one shape", kReductionHelp, compute_dot},
      request);
  add_attention(compute, request);
  support::require_subcommand(compute);
}

void add_audit(CLI::App& app, int& exit_status) {
  const auto request = std::make_shared<AuditRequest>();
  CLI::App& command = *app.add_subcommand(
      "audit", "Measure a GEMM's output against the exact result, and find what gives its bits");
  add_path(command, "input", "PATH", request->input,
           "A file or folder with a (M x K), b (N x K), out (M x N), and whatever else compute gemm reads");
  support::add_device(command, request->device, "Default: cpu. What a GPU lacks runs on the CPU");
  support::add_threads(command, request->threads);
  add_operand_flags(command, request->operands);
  command.add_flag("--json", request->json, "Print the report as JSON");
  command.footer(
      "Exit status: 0 if exact mode or some arithmetic gives out's bits, 1 if none does, 2 on bad input.");
  command.callback([request, &exit_status] {
    const AuditResult result = audit(*request);
    support::print_report(request->json ? json_report(result) : text_report(result));
    exit_status = result.differing == 0 ? 0 : support::kExitDifferent;
  });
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
  add_audit(app, exit_status);
  add_tensor_cores_command(app, exit_status);

  std::optional<support::Device> only;
  CLI::App& test = *app.add_subcommand("selftest", "Check that this machine gives the promised bits");
  support::add_device(test, only, "Test this device alone. Default: the CPU, and the GPU if there is one");
  test.callback([&] { exit_status = selftest(only) ? 0 : support::kExitDifferent; });

  support::require_subcommand(app);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError&) {
    throw;
  } catch (const std::runtime_error& error) {
    // Errors name files and tensors, and a name can hold anything.
    throw std::runtime_error(compare::printable(error.what()));
  }
  return exit_status;
}

}  // namespace
}  // namespace repro::check

int main(int count, char** arguments) {
  // A program linked with -ffast-math takes subnormal numbers for zero.
  const repro::cpu::DefaultFloatEnvironment environment;
  return repro::support::run_program("repro-check",
                                     "Compares runs bit for bit, and replays repro's arithmetic.",
                                     [&](CLI::App& app) { return repro::check::run(app, count, arguments); });
}
