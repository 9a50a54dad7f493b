#include <charconv>
#include <cmath>
#include <sstream>

#include "src/check/commands.hpp"
#include "src/check/report/reports.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

// CLI11 would take -1 for a huge count, 010 for eight, and nan for a tolerance.
template <class Number>
Number parse_amount(const std::string& flag, std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || text[0] == '-' || !std::isfinite(number)) {
    dumps::refuse("{}: \"{}\" is not a {} number from 0", flag, text,
                  std::is_integral_v<Number> ? "whole" : "finite");
  }
  return number;
}

template <class Number>
void add_amount(CLI::App& command, const std::string& flag, std::optional<Number>& amount, const char* help) {
  const auto assign = [&amount, flag](const std::string& text) { amount = parse_amount<Number>(flag, text); };
  command.add_option_function<std::string>(flag, assign, help)->type_name("NUMBER");
}

// Each use takes one value, so that paths may follow it.
void add_repeatable(CLI::App& command, const char* flag, const char* type, std::vector<std::string>& values,
                    const char* help) {
  command.add_option(flag, values, help)->allow_extra_args(false)->type_name(type);
}

compare::Shape parse_shape(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return std::string_view("x,()[]").find(c) != std::string_view::npos; }, ' ');
  std::istringstream sizes(text);
  compare::Shape shape;
  for (std::string size; sizes >> size;) shape.push_back(parse_amount<std::int64_t>("--shape", size));
  return shape;
}

std::string run_label(std::size_t run, std::size_t runs) {
  return runs <= 26 ? std::string(1, static_cast<char>('A' + run)) : fmt::format("#{}", run + 1);
}

}  // namespace

void add_reading_options(CLI::App& command, dumps::ReadOptions& read, NameFilter& filter) {
  const auto set_type = [&read](const std::string& text) {
    read.type = compare::element_type_named(text);
    if (read.type) return;
    dumps::refuse("--dtype: there is no type \"{}\"; try f32, bf16, f16, f64, e4m3, i32 or u8", text);
  };
  command
      .add_option_function<std::string>("--dtype", set_type,
                                        "The type of raw binary and text, such as f32 or bf16")
      ->type_name("TYPE");
  command
      .add_option_function<std::string>(
          "--shape", [&read](const std::string& text) { read.shape = parse_shape(text); },
          "The shape of raw binary and text, such as 8,768")
      ->type_name("SIZES");
  add_repeatable(command, "--only", "PATTERN", filter.only,
                 "Take only tensors or files that match, such as '*attn*'");
  add_repeatable(command, "--ignore", "PATTERN", filter.ignore,
                 "Leave out tensors, values or files that match");
}

void add_diff_options(CLI::App& command, DiffOptions& options) {
  add_reading_options(command, options.read, options.filter);
  add_repeatable(command, "--slice", "SLICE", options.slices,
                 "Part of each tensor, as in NumPy: 5, 0:4 or :,-1. Give it once, or once for each run");
  add_amount(command, "--ulp", options.tolerance.ulp, "Accept gaps of this many units in the last place");
  add_amount(command, "--rtol", options.tolerance.rtol,
             "Accept |a - b| <= atol + rtol * |b| in floats. Default: 0");
  add_amount(command, "--atol", options.tolerance.atol, "See --rtol. Default: 0");
  add_repeatable(command, "--logits", "PATTERN", options.logits,
                 "Tensors whose argmax to follow. Default: those named like logits or lm_head");
  command.add_flag("--all", options.list_all, "Describe every tensor that differs in full");
  command.add_flag("--json", options.json, "Print the report as JSON");
  // A mistake here should not wait for the last run to end.
  const auto set_page = [&options](const std::string& path) {
    require_place_for_page(options.html.emplace(path));
  };
  command
      .add_option_function<std::string>("--html", set_page,
                                        "Also write the report to this page, with maps and a plot by layer")
      ->type_name("FILE");
}

void add_diff_command(CLI::App& app, int& exit_status) {
  struct Request {
    std::vector<std::string> paths;
    std::vector<std::string> joins;
    DiffOptions options;
  };
  const auto request = std::make_shared<Request>();
  CLI::App& command =
      *app.add_subcommand("diff", "Compare the tensors of runs bit for bit, and find where they part");
  // As a list that takes any number, CLI11 would read a path such as [1] as a list of its own.
  constexpr int kMostRuns = 1 << 20;
  command
      .add_option(
          "runs", request->paths,
          "Two or more files or folders: safetensors, npy, npz, pt, GGUF, ONNX, JSON, text or any other")
      ->required()
      ->take_all()
      ->expected(kMostRuns, -1)
      ->allow_extra_args(false)
      ->option_text("PATH ...");
  add_diff_options(command, request->options);
  add_repeatable(
      command, "--join", "[PATTERN=]AXIS", request->joins,
      "Join the shards that a quoted path such as 'rank*.pt' names. For AXIS, `copy` compares each");
  command.footer("Exit status: 0 if the runs agree, 1 if they differ, 2 if they cannot be compared.");
  command.callback([request, &exit_status] {
    for (const std::string& text : request->joins) request->options.joins.push_back(parse_join_rule(text));
    request->options.accepts_empty_files = true;
    std::vector<LabelledPath> runs;
    for (const std::string& path : request->paths)
      runs.push_back({run_label(runs.size(), request->paths.size()), path});
    exit_status = emit_reports(diff_runs(runs, request->options), request->options);
  });
}

}  // namespace repro::check
