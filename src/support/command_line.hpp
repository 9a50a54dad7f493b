// What the programs' command lines share.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "src/support/buffer.hpp"

namespace repro::support {

inline constexpr int kExitDifferent = 1;
inline constexpr int kExitError = 2;

// An option that takes one of a few names, in any letter case.
template <class Target, class Value>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Target& target,
                        const std::vector<std::pair<std::string, Value>>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto assign = [&target, choices](const std::string& chosen) {
    target = std::ranges::find(choices, chosen, &std::pair<std::string, Value>::first)->second;
  };
  return command.add_option_function<std::string>(flag, assign, help)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

template <class Target>
CLI::Option* add_device(CLI::App& command, Target& device, const std::string& help) {
  return add_choice<Target, Device>(command, "--device", device,
                                    {{"cpu", Device::cpu}, {"cuda", Device::cuda}}, help);
}

// Parses the arguments, which runs the chosen command's callback. Any failure is one line and exit status 2.
inline int run_command_line(CLI::App& app, int count, char** arguments) {
  try {
    app.parse(count, arguments);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitError;
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "{}: out of memory\n", app.get_name());
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", app.get_name(), error.what());
  }
  return kExitError;
}

}  // namespace repro::support
