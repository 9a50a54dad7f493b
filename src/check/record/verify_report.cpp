// What verify prints. docs/guide/run-and-record.md describes the JSON.
#include <fmt/format.h>

#include "src/check/record/verify.hpp"
#include "src/check/report/json.hpp"
#include "src/check/report/summaries.hpp"

namespace repro::check {
namespace {

using compare::count_text;
using compare::printable;

constexpr int kVerifyReportVersion = 1;
// In the order of Change.
constexpr std::array kChanges{"identical", "values_differ", "layout_differs", "missing", "new"};

std::string change_line(const VerifiedTensor& tensor) {
  const auto line = [&tensor](std::string_view kind, const std::string& detail) {
    return fmt::format("  {:7}  {}  {}\n", kind, shown_name(tensor.name), detail);
  };
  if (!tensor.now) return line("missing", describe(tensor.recorded.value()));
  const std::string now = describe(*tensor.now);
  if (!tensor.recorded) return line("new", now);
  return line("changed", tensor.change == Change::values
                             ? now + " has other values"
                             : fmt::format("was {}, is {}", describe(*tensor.recorded), now));
}

std::string circumstances_text(const VerifyResult& result) {
  Machine then = result.recorded.machine;
  Machine now = result.now.machine;
  then["library version"] = result.recorded.library_version;
  now["library version"] = result.now.library_version;
  std::string text;
  for (const auto& [key, value] : now) {
    if (then[key] == value) continue;
    text += fmt::format("The {} differs: recorded with {}, now {}\n", key,
                        then[key].empty() ? "unknown" : printable(then[key]), printable(value));
  }
  return text.empty() ? "The machine and the library version are as recorded.\n" : text;
}

Json circumstances_json(const Circumstances& circumstances) {
  return {{"library", circumstances.library_version}, {"machine", circumstances.machine}};
}

Json verified_json(const VerifiedTensor& tensor) {
  return {{"name", tensor.name},
          {"status", kChanges.at(static_cast<std::size_t>(tensor.change))},
          {"recorded", tensor.recorded ? layout_json(*tensor.recorded) : Json()},
          {"now", tensor.now ? layout_json(*tensor.now) : Json()}};
}

}  // namespace

std::string text_report(const VerifyResult& result, bool list_all) {
  constexpr std::size_t kListed = 20;
  const std::size_t same = result.count(Change::none);
  std::string text =
      result.passes() ? fmt::format("IDENTICAL: {} as recorded\n", count_text(same, "tensor"))
                      : fmt::format("DIFFERENT: {} changed, {} missing, {} new; {} as recorded\n",
                                    count_text(result.count(Change::values) + result.count(Change::layout)),
                                    count_text(result.count(Change::missing)),
                                    count_text(result.count(Change::added)), count_text(same));
  std::size_t differing = 0;
  for (const VerifiedTensor& tensor : result.tensors) {
    if (tensor.change != Change::none && (++differing <= kListed || list_all)) text += change_line(tensor);
  }
  if (differing > kListed && !list_all)
    text += fmt::format("  and {} more, which --all lists\n", count_text(differing - kListed));
  text += circumstances_text(result);
  for (const std::string& note : result.notes) text += fmt::format("Note: {}\n", printable(note));
  return text;
}

std::string json_report(const VerifyResult& result) {
  Json counts{{"tensors", result.tensors.size()}};
  for (std::size_t i = 0; i < kChanges.size(); ++i)
    counts[kChanges[i]] = result.count(static_cast<Change>(i));
  const auto first = std::ranges::find_if(
      result.tensors, [](const VerifiedTensor& tensor) { return tensor.change != Change::none; });
  const Json head{{"format", "repro-check-verify"},
                  {"version", kVerifyReportVersion},
                  {"verdict", result.passes() ? "identical" : "different"},
                  {"counts", counts},
                  {"first_difference", result.passes() ? Json() : Json(first->name)},
                  {"recorded", circumstances_json(result.recorded)},
                  {"now", circumstances_json(result.now)},
                  {"has_text", result.has_text},
                  {"notes", result.notes}};
  return json_with_tensors(head, result.tensors, verified_json);
}

}  // namespace repro::check
