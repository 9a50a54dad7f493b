// From what a user asks for to the measurements to make. Every mistake in a request shows here.
#pragma once

#include "bench/power/measure.hpp"

namespace repro::bench::power {

// As the command line gives it. An empty list takes the default.
struct Choices {
  bool quick = false;
  std::vector<std::string> parts;    // of "kernels", "repeat", "patterns" and "limits"
  std::vector<std::string> kernels;  // names, with a shell's wildcards
  std::optional<std::int64_t> m, n, k, length;

  std::vector<std::string> swept;  // as `kernels`
  std::vector<std::string> patterns;
  std::vector<std::string> operands;  // of "a", "b" and "both"
  std::vector<std::string> tensor_a;  // a file, and perhaps a name in it
  std::vector<std::string> tensor_b;
  std::optional<std::string> tensor_type;

  std::optional<int> rounds;
  std::optional<double> window_seconds;
};

// One set of inputs in a sweep. The operands that it does not name are normal.
struct DataCase {
  Kernel kernel;
  std::string pattern;
  std::string operand;
  Pattern a;
  Pattern b;
};

// Each kernel has the shape to measure.
struct Plan {
  Pace pace;
  std::vector<Kernel> kernels;
  std::optional<Kernel> repeated;
  std::vector<DataCase> data_cases;
  bool limits = false;
  std::vector<Kernel> peaks;  // one for each type
  std::vector<Kernel> raced;  // against the CPU
  Notes notes;
};

// The table, with the device's shapes and the user's.
std::vector<Kernel> shaped_kernels(const Choices& choices, support::Device device);

Plan make_plan(const Choices& choices, support::Device device, double free_bytes);

}  // namespace repro::bench::power
