// What the programs' command lines share.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "src/support/buffer.hpp"
#include "src/support/ending_signals.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::support {

inline constexpr int kExitDifferent = 1;
inline constexpr int kExitError = 2;

inline std::string_view name(Device device) { return device == Device::cuda ? "cuda" : "cpu"; }

// An option that takes the name of one of a few values, in any letter case.
template <class Value>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, auto& target,
                        std::initializer_list<Value> choices, const std::string& help) {
  std::vector<std::string> names;
  for (const Value choice : choices) names.emplace_back(name(choice));
  const auto assign = [&target, names, values = std::vector(choices)](const std::string& chosen) {
    target = values[std::ranges::find(names, chosen) - names.begin()];
  };
  return command.add_option_function<std::string>(flag, assign, help)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

void add_device(CLI::App& command, auto& device, const std::string& help) {
  add_choice(command, "--device", device, {Device::cpu, Device::cuda}, help);
}

inline void add_threads(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "CPU threads. Default: one for each core")
      ->check(CLI::Range(0, 1024));
}

// CLI11 would only say that a subcommand is required. Call this last: subcommands inherit its settings.
inline void require_subcommand(CLI::App& command) {
  command.require_subcommand(0, 1)->prefix_command()->parse_complete_callback([&command] {
    const std::vector<std::string> given = command.remaining();
    if (given.empty() && !command.get_subcommands().empty()) return;
    std::vector<std::string> names;
    for (const CLI::App* offered : command.get_subcommands({})) names.push_back(offered->get_name());
    throw std::runtime_error(fmt::format(
        "{}; the choices are {} (see --help)",
        given.empty() ? "a command is missing" : fmt::format("there is no command \"{}\"", given[0]),
        fmt::join(names, ", ")));
  });
}

// Runs a program's body, which declares its commands on the App and then calls `parse`. Any failure is a
// message and exit status 2.
template <class Body>
int run_program(const char* name, const char* description, const Body& body) noexcept {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the file size limit then fails like any other.
  clean_up_on_ending_signals();
  try {
    CLI::App app(description, name);
    try {
      return body(app);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : kExitError;
    }
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "%s: out of memory\n", name);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name, error.what());
  }
  return kExitError;
}

}  // namespace repro::support
