#include "bench/power/plan.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/power/checks/bits.hpp"
#include "bench/power/limits.hpp"
#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"

namespace repro::bench::power {
namespace {

using dumps::refuse;
using Kernels = std::vector<Kernel>;
using Names = std::vector<std::string>;

bool has_name(const Names& names, const std::string& name) { return std::ranges::count(names, name) > 0; }

// In the table's order. The user's shape may make two rows the same, and then the first stays.
Kernels select_kernels(const Kernels& table, const Names& wildcards, const char* flag) {
  const auto matches = [](const std::string& wildcard, const Kernel& kernel) {
    return fnmatch(wildcard.c_str(), kernel.name.c_str(), 0) == 0;
  };
  for (const std::string& wildcard : wildcards) {
    if (std::ranges::none_of(table, std::bind_front(matches, wildcard))) {
      refuse("{}: no kernel is named {}; --list shows them", flag, dumps::in_quotes(wildcard));
    }
  }
  Kernels chosen;
  std::set<std::string> descriptions;
  for (const Kernel& kernel : table) {
    const bool named =
        std::ranges::any_of(wildcards, [&](const auto& each) { return matches(each, kernel); });
    if (named && descriptions.insert(kernel.description()).second) chosen.push_back(kernel);
  }
  return chosen;
}

Kernels chosen_kernels(const Choices& choices, Kernels table) {
  if (!choices.kernels.empty()) return select_kernels(table, choices.kernels, "--kernels");
  if (choices.quick) std::erase_if(table, [](const Kernel& kernel) { return !kernel.quick; });
  return select_kernels(table, {"*"}, "");
}

std::optional<Pattern> tensor_for(const Names& given, const Choices& choices, const std::string& key,
                                  Notes& notes) {
  if (given.empty()) return std::nullopt;
  const auto type = choices.tensor_type ? compare::element_type_named(*choices.tensor_type) : std::nullopt;
  if (choices.tensor_type && !type)
    refuse("--dtype: there is no type {}", dumps::in_quotes(*choices.tensor_type));
  const auto name = given.size() > 1 ? std::optional(given[1]) : std::nullopt;
  notes[key] = (name ? dumps::in_quotes(*name) + " in " : "") + dumps::in_quotes(given[0]);
  return load_tensor(given[0], name, type);
}

bool is_swept(const std::string& pattern, const Choices& choices) {
  if (!choices.patterns.empty()) return has_name(choices.patterns, pattern);
  return !choices.quick || has_name({"sparse", "zeros"}, pattern);
}

// Each case takes seconds, so by default only the patterns that models have go in one operand at a time.
Names operands_for(const std::string& pattern, const Choices& choices) {
  if (!choices.operands.empty()) return choices.operands;
  const bool singly =
      !choices.quick && (!choices.patterns.empty() || has_name({"sparse", "few-bits", "zeros"}, pattern));
  return singly ? Names{"a", "b", "both"} : Names{"both"};
}

void add_data_cases(const Choices& choices, const Kernels& swept, Plan& plan) {
  const std::optional<Pattern> file_a = tensor_for(choices.tensor_a, choices, "tensor_a", plan.notes);
  const std::optional<Pattern> file_b = tensor_for(choices.tensor_b, choices, "tensor_b", plan.notes);
  if (file_b && std::ranges::none_of(swept, &Kernel::takes_patterns_in_b))
    refuse("--tensor-b: no swept kernel reads a plain b");
  const Pattern& normal = pattern_named("normal");
  for (const Kernel& kernel : swept) {
    const auto add = [&](const Pattern& a, const Pattern& b, const std::string& operand) {
      plan.data_cases.push_back({kernel, (operand == "b" ? b : a).name, operand, operand == "b" ? normal : a,
                                 operand == "a" ? normal : b});
    };
    add(normal, normal, kernel.takes_patterns_in_b() ? "both" : "a");
    for (const Pattern& pattern : std::span(built_in_patterns()).subspan(1)) {
      if (!is_swept(pattern.name, choices)) continue;
      const Names operands = operands_for(pattern.name, choices);
      for (const std::string operand : {"a", "b", "both"}) {
        if (kernel.takes_patterns_in_b() ? has_name(operands, operand) : operand == "a")
          add(pattern, pattern, operand);
      }
    }
    if (file_a) add(*file_a, normal, "a");
    if (file_b && kernel.takes_patterns_in_b()) add(normal, *file_b, "b");
    if (file_a && file_b && kernel.takes_patterns_in_b()) add(*file_a, *file_b, "both");
  }
}

// Peaks come from the table's own shapes, since the user's may be too small to reach them.
void add_limits(const Kernels& chosen, support::Device device, Plan& plan) {
  plan.limits = true;
  for (const Kernel& kernel : shaped_kernels({}, device)) {
    const auto is_same_gemm_type = [&](const Kernel& other) {
      return other.is_gemm() && other.type() == kernel.type();
    };
    const bool wanted = plan.peaks.empty() || std::ranges::any_of(chosen, is_same_gemm_type);
    if (kernel.is_gemm() && wanted && std::ranges::none_of(plan.peaks, is_same_gemm_type))
      plan.peaks.push_back(kernel);
  }
  if (device == support::Device::cpu) return;
  // Small sizes mostly cost what a call does, so one of each family and mode is enough.
  std::set<std::pair<std::string, Mode>> families;
  for (const Kernel& kernel : chosen) {
    if (families.emplace(kernel.family(), kernel.mode()).second) plan.raced.push_back(kernel);
  }
}

void check_shapes_apply(const Choices& choices, const Kernels& measured) {
  const auto require = [&](bool given, const char* flag, const auto& applies, const char* kind) {
    if (given && std::ranges::none_of(measured, applies))
      refuse("{} is for {}, and none is measured", flag, kind);
  };
  const auto has_matrix = [](const Kernel& kernel) { return kernel.has_rows() && !kernel.is_attention(); };
  require(choices.m.has_value(), "-m", has_matrix, "GEMMs and reductions of matrices");
  require(choices.k.has_value(), "-k", has_matrix, "GEMMs and reductions of matrices");
  require(choices.n.has_value(), "-n", &Kernel::is_gemm, "GEMMs");
  require(choices.length.has_value(), "--length", std::not_fn(&Kernel::has_rows), "reductions of vectors");
}

void check_memory(const Kernels& measured, const Plan& plan, support::Device device, double free_bytes) {
  const auto require = [&](double bytes, const std::string& what) {
    if (bytes > free_bytes)
      refuse("{} needs {:.1f} GB, but the device has {:.1f} GB", what, bytes / 1e9, free_bytes / 1e9);
  };
  for (const Kernel& kernel : measured) {
    const InputPlan inputs{.most_rows = kernel.has_rows() ? batch_sizes_for(kernel, device).back() : 0};
    require(Inputs::bytes_needed(kernel, device, inputs, kLanes + 1),
            kernel.name + " (" + kernel.description() + ")");
  }
  for (const Kernel& kernel : plan.peaks) {
    require(Inputs::bytes_needed(kernel, device, {.rotates = false}, 1), "measuring the peak rate");
  }
  if (plan.limits) require(2 * static_cast<double>(bandwidth_bytes(device)), "measuring the bandwidth");
}

Pace pace_for(const Choices& choices) {
  Pace pace;
  pace.rounds = choices.rounds.value_or(pace.rounds);
  if (choices.window_seconds && std::isnan(*choices.window_seconds)) refuse("--window is not a number");
  pace.window_seconds = choices.window_seconds.value_or(pace.window_seconds);
  // Longer windows are for cards and coolers that are slower to settle.
  pace.settle_seconds = pace.window_seconds / 4;
  return pace;
}

}  // namespace

Kernels shaped_kernels(const Choices& choices, support::Device device) {
  Kernels table = kernel_table();
  for (Kernel& kernel : table) {
    Shape& shape = kernel.shape;
    if (device == support::Device::cpu) shape = kernel.cpu_shape;
    if (kernel.is_attention()) continue;
    if (kernel.has_rows()) shape.m = choices.m.value_or(shape.m);
    if (kernel.is_gemm()) shape.n = choices.n.value_or(shape.n);
    kernel.set_shape({shape.m, shape.n, (kernel.has_rows() ? choices.k : choices.length).value_or(shape.k)});
  }
  return table;
}

Plan make_plan(const Choices& choices, support::Device device, double free_bytes) {
  const auto has_part = [&](const char* part) {
    return choices.parts.empty() || has_name(choices.parts, part);
  };
  const bool asks_for_sweep = !choices.swept.empty() || !choices.patterns.empty() ||
                              !choices.operands.empty() || !choices.tensor_a.empty() ||
                              !choices.tensor_b.empty();
  if (asks_for_sweep && !has_part("patterns"))
    refuse("--parts leaves out the patterns that other flags ask for");
  if (has_part("repeat") && !has_part("kernels")) refuse("--parts: repeat needs kernels, to compare with");
  if (choices.tensor_type && choices.tensor_a.empty() && choices.tensor_b.empty()) {
    refuse("--dtype is the type of --tensor-a and --tensor-b, and neither is given");
  }

  Plan plan;
  plan.pace = pace_for(choices);
  const Kernels table = shaped_kernels(choices, device);
  const Kernels chosen = chosen_kernels(choices, table);
  if (has_part("kernels")) plan.kernels = chosen;
  if (has_part("repeat") && (!choices.quick || !choices.parts.empty())) plan.repeated = chosen.front();
  if (has_part("limits")) add_limits(chosen, device, plan);

  Kernels swept;
  if (!choices.swept.empty()) {
    swept = select_kernels(table, choices.swept, "--sweep");
  } else if (has_part("patterns") && (chosen.front().is_gemm() || asks_for_sweep || !choices.parts.empty())) {
    swept = {chosen.front()};
  }
  Kernels measured = plan.kernels;
  measured.insert(measured.end(), swept.begin(), swept.end());
  check_shapes_apply(choices, measured);
  check_memory(measured, plan, device, free_bytes);
  add_data_cases(choices, swept, plan);
  return plan;
}

}  // namespace repro::bench::power
