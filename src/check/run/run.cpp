#include <unistd.h>

#include <ranges>

#include "src/check/commands.hpp"
#include "src/check/diff/progress.hpp"
#include "src/check/run/process.hpp"
#include "src/check/run/run_outputs.hpp"
#include "src/compare/describe.hpp"
#include "src/compare/slice.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

constexpr std::size_t kMaxRuns = 1000;
constexpr std::size_t kDefaultRuns = 3;

struct RunRequest {
  std::string program;
  std::optional<std::size_t> repeats;
  std::optional<std::string> output;
  std::vector<std::string> varied;
  DiffOptions diff;
};

struct Run {
  std::string label;
  Variables variables;
};

void require_few_enough(std::size_t runs) {
  if (runs > kMaxRuns) dumps::refuse("that makes more than {} runs, the limit", kMaxRuns);
}

// Every combination of the values. The last variable changes fastest.
std::vector<Variables> combine(const std::vector<std::string>& varied) {
  std::vector<Variables> settings(1);
  for (const std::string& flag : varied) {
    const std::size_t equals = flag.find('=');
    const std::string name = flag.substr(0, equals);
    if (name.empty() || equals == std::string::npos || equals + 1 == flag.size())
      dumps::refuse("--vary takes NAME=a,b,c, not \"{}\"", flag);
    if (settings.front().contains(name)) dumps::refuse("--vary names {} twice", name);
    std::vector<Variables> longer;
    for (Variables& setting : settings) {
      for (const auto value : std::string_view(flag).substr(equals + 1) | std::views::split(',')) {
        setting[name].assign(value.begin(), value.end());
        longer.push_back(setting);
        require_few_enough(longer.size());
      }
    }
    settings = std::move(longer);
  }
  return settings;
}

std::vector<Run> plan_runs(const RunRequest& request) {
  const std::vector<Variables> settings = combine(request.varied);
  const std::size_t repeats = request.repeats.value_or(settings.size() > 1 ? 1 : kDefaultRuns);
  require_few_enough(settings.size() * repeats);
  if (settings.size() * repeats < 2) throw std::runtime_error("a comparison takes at least two runs");
  std::vector<Run> runs;
  for (const Variables& setting : settings) {
    std::string values;
    for (const auto& [name, value] : setting)
      values += fmt::format("{}{}={}", values.empty() ? "" : " ", name, value);
    const bool is_unique = repeats == 1 && std::ranges::count(settings, setting) == 1;
    for (std::size_t repeat = 0; repeat < repeats; ++repeat) {
      const std::string number = fmt::format("run {}", runs.size() + 1);
      runs.push_back({values.empty() ? number
                      : is_unique    ? values
                                     : fmt::format("{} ({})", number, values),
                      setting});
    }
  }
  return runs;
}

// Braces around anything but a varied name stay, and so do those within a value.
std::string fill(std::string_view text, const Variables& variables) {
  std::string filled;
  while (!text.empty()) {
    const auto named = std::ranges::find_if(variables, [text](const auto& variable) {
      return text.starts_with('{') && text.substr(1).starts_with(variable.first + '}');
    });
    const bool found = named != variables.end();
    filled += found ? named->second : text.substr(0, 1);
    text.remove_prefix(found ? named->first.size() + 2 : 1);
  }
  return filled;
}

// A mistake here should not wait for the last run to end.
std::vector<std::string> slices_for(const std::vector<Run>& runs, const std::vector<std::string>& given) {
  if (given.empty()) return {};
  std::vector<std::string> slices = slice_for_each_run(given, runs.size());
  for (std::size_t run = 0; run < runs.size(); ++run) {
    slices[run] = fill(slices[run], runs[run].variables);
    compare::parse_slice(slices[run]);
  }
  return slices;
}

// Returns the copy of its output. Errors say what the command did.
std::filesystem::path perform(const Run& run, std::vector<std::string> command, const RunRequest& request,
                              const std::filesystem::path& folder) {
  for (std::string& argument : command) argument = fill(argument, run.variables);
  std::optional<WatchedOutput> watched;
  std::optional<std::filesystem::path> captured;
  if (request.output) {
    watched.emplace(fill(*request.output, run.variables), request.diff.filter.ignore);
  } else {
    captured = folder / "stdout";
  }
  if (const auto failure = run_process(command, run.variables, captured)) throw std::runtime_error(*failure);
  std::filesystem::path output = watched ? watched->copy_into(folder) : *captured;
  require_content(output);
  return output;
}

int run_and_compare(const std::vector<Run>& runs, const std::vector<std::string>& command,
                    const RunRequest& request, const KeptOutputs& kept) {
  std::vector<LabelledPath> outputs;
  for (const Run& run : runs) {
    const std::string label = compare::printable(run.label);
    if (is_terminal(STDERR_FILENO))
      fmt::print(stderr, "[{}/{}] {}\n", outputs.size() + 1, runs.size(), label);
    try {
      outputs.push_back({run.label, perform(run, command, request, kept.folder_for(outputs.size()))});
    } catch (const std::runtime_error& error) {
      dumps::refuse("{}: {} {}", label, command.front(), error.what());
    }
  }
  return report_outputs(outputs, request.diff);
}

int run_command(RunRequest request, std::vector<std::string> command) {
  // CLI11 leaves us the "--" and what follows the program. As a list of its own, it would split "[a,b]".
  if (request.program.empty() || command.empty() || command.front() != "--") {
    const bool is_flag = !command.empty() && command.front().starts_with('-') && command.front() != "--";
    dumps::refuse("{}the command goes after --, as in: repro-check run -n 5 -- python model.py",
                  is_flag ? fmt::format("run has no option {}; ", command.front()) : "");
  }
  command.front() = request.program;
  const std::vector<Run> runs = plan_runs(request);
  request.diff.slices = slices_for(runs, request.diff.slices);

  const KeptOutputs kept;
  const std::string whereabouts =
      fmt::format("Each run's output is kept in {}\n", compare::printable(kept.root().string()));
  support::clean_up_on_ending_signals("repro-check: interrupted. " + whereabouts);
  const auto leave = [&](bool passed) {
    if (passed || !kept.holds_data()) return kept.discard();
    std::fputs(whereabouts.c_str(), stderr);
  };
  int status = 0;
  try {
    status = run_and_compare(runs, command, request, kept);
  } catch (...) {
    leave(false);
    throw;
  }
  leave(status == 0);
  return status;
}

}  // namespace

void add_run_command(CLI::App& app, int& exit_status) {
  const auto request = std::make_shared<RunRequest>();
  CLI::App& command = *app.add_subcommand("run", "Run a command several times, and compare what it writes");
  command.add_option("command", request->program,
                     "After --: the program and its arguments. No shell reads them");
  command
      .add_option("-n,--runs", request->repeats,
                  "How often to run each setting. Default: 3, or 1 if values vary")
      ->check(CLI::Range(std::size_t{1}, kMaxRuns));
  command.add_option("-o,--output", request->output,
                     "The file or folder that it writes. Default: its standard output");
  command
      .add_option(
          "--vary", request->varied,
          "NAME=a,b,c: run with each value in the environment variable NAME, and in place of {NAME} in "
          "the arguments, --output and --slice. Repeat it for every combination")
      ->allow_extra_args(false);
  add_diff_options(command, request->diff);
  command.footer(
      "Example: repro-check run -n 5 --output dumps -- python forward.py\n"
      "Exit status: 0 if the runs agree, 1 if they differ, 2 if one fails or they cannot be compared.");
  command.prefix_command();
  command.callback(
      [request, &command, &exit_status] { exit_status = run_command(*request, command.remaining()); });
}

}  // namespace repro::check
