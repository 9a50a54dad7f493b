#include <fmt/color.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "src/check/report/reports.hpp"
#include "src/check/report/summaries.hpp"
#include "src/compare/describe.hpp"

namespace repro::check {
namespace {

using compare::Cause;
using compare::count_text;
using compare::printable;

// Unless all is asked for:
constexpr std::size_t kMostInFull = 5;
constexpr std::size_t kMostTableRows = 16;
constexpr std::size_t kMostListed = 5;

bool changes_argmax(const TensorResult& tensor) {
  return std::ranges::any_of(tensor.differences, [](const RunDifference& pair) {
    return pair.difference.argmax && pair.difference.argmax->rows > 0;
  });
}

class TextReport {
 public:
  TextReport(const DiffResult& result, const TextStyle& style) : result_(result), style_(style) {
    // If all pass, those that needed the tolerance are of interest.
    const bool failed = result.first_failure() != nullptr;
    for (const TensorResult& tensor : result.tensors) {
      if (failed ? !tensor.passes() : tensor.agreement != Agreement::identical) differing_.push_back(&tensor);
    }
    line("{}",
         paint(verdict_line(result), fmt::emphasis::bold | fmt::fg(failed ? fmt::terminal_color::red
                                                                          : fmt::terminal_color::green)));
    add_causes();
    add_runs();
    if (!differing_.empty()) add_tensors();
    if (!result.differing_lines.empty()) text += '\n';
    for (const std::string& shown : result.differing_lines) line("{}", printable(shown));
    add_notes();
  }

  std::string text;

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  [[nodiscard]] std::string paint(const std::string& words, fmt::text_style style) const {
    return style_.colour ? fmt::format(style, "{}", words) : words;
  }

  [[nodiscard]] std::size_t limit(std::size_t count, std::size_t most) const {
    return style_.list_all ? count : std::min(count, most);
  }

  [[nodiscard]] std::string label(std::size_t run) const { return printable(result_.runs[run].label); }

  [[nodiscard]] std::string labels(const std::vector<std::size_t>& runs) const {
    return printable(labels_text(result_, runs));
  }

  void add_causes() {
    std::map<Cause, std::size_t> counts;
    for (const TensorResult* tensor : differing_) ++counts[cause_of(*tensor)];
    counts.erase(Cause::none);
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [cause, count] : counts) {
      parts.push_back(fmt::format("{} in {}", phrase(cause), count_text(count, "tensor")));
    }
    if (!parts.empty() && result_.tensors.size() > 1) line("It looks like {}.", fmt::join(parts, "; "));
  }

  void add_runs() {
    std::size_t width = 0;
    for (std::size_t run = 0; run < result_.runs.size(); ++run) width = std::max(width, label(run).size());
    for (std::size_t run = 0; run < result_.runs.size(); ++run) {
      const RunSummary& summary = result_.runs[run];
      line("  {:<{}}  {}  ({}{})", label(run), width, printable(summary.path),
           count_text(summary.tensors, "tensor"), summary.slice.empty() ? "" : ", slice " + summary.slice);
    }
    if (const auto agreement = agreement_line(result_)) line("{}", printable(*agreement));
  }

  void add_tensors() {
    const auto first_where = [this](const auto& predicate) {
      const auto found =
          std::ranges::find_if(differing_, [&](const auto* tensor) { return predicate(*tensor); });
      return found == differing_.end() ? nullptr : *found;
    };
    // Where noise gives way to something graver.
    const TensorResult* fault =
        *std::ranges::max_element(differing_, {}, [](const auto* tensor) { return cause_of(*tensor); });
    if (cause_of(*fault) <= Cause::noise) fault = nullptr;
    const TensorResult* logits = first_where(changes_argmax);
    if (logits == nullptr) {
      logits = first_where([](const auto& tensor) {
        return !tensor.differences.empty() && tensor.differences[0].difference.argmax.has_value();
      });
    }

    const bool all_in_full = limit(differing_.size(), kMostInFull) == differing_.size();
    for (const TensorResult* tensor : differing_) {
      if (tensor == differing_[0]) {
        add_tensor("First difference", *tensor);
      } else if (tensor == fault) {
        add_tensor(cause_of(*fault) == Cause::fault ? "First likely fault" : "First beyond noise", *tensor);
      } else if (tensor == logits) {
        add_tensor("Logits", *tensor);
      } else if (all_in_full) {
        add_tensor("Also", *tensor);
      }
    }
    if (!all_in_full) add_table(fault);
  }

  void add_tensor(const char* heading, const TensorResult& tensor) {
    const std::string place =
        result_.tensors.size() == 1
            ? ""
            : fmt::format("  (tensor {} of {}{})", count_text(&tensor - result_.tensors.data() + 1),
                          count_text(result_.tensors.size()),
                          &tensor != differing_[0]    ? ""
                          : result_.order_is_recorded ? " in recorded order"
                                                      : " in natural order");
    line("\n{}: {}  {}{}", heading, paint(shown_name(tensor.info.name), fmt::emphasis::bold),
         describe(tensor.info), place);
    if (!tensor.missing_from.empty()) line("  missing from {}", labels(tensor.missing_from));
    const bool many_runs = result_.runs.size() > 2;
    if (many_runs) line("  runs    {}", printable(groups_text(result_, tensor.groups)));
    const std::size_t in_full = is_text_or_file(tensor.info) ? 0 : limit(tensor.differences.size(), 2);
    for (std::size_t i = 0; i < tensor.differences.size(); ++i) {
      const auto& [a, b, difference] = tensor.differences[i];
      text += many_runs ? fmt::format("  {} against {}: ", label(a), label(b)) : "  ";
      text += i < in_full ? describe(difference, label(a), label(b)) : summarize(difference) + '\n';
    }
  }

  // A long table is thinned evenly, so that it still shows how the gap grows from layer to layer.
  void add_table(const TensorResult* fault) {
    const std::size_t rows = limit(differing_.size(), kMostTableRows);
    std::vector<const TensorResult*> shown;
    std::size_t width = std::string_view("tensor").size();
    const std::size_t last = differing_.size() - 1;
    for (std::size_t i = 0, row = 0; i <= last; ++i) {
      const bool on_step = i == row * last / (rows - 1);
      if (on_step) ++row;
      if (!on_step && differing_[i] != fault) continue;
      shown.push_back(differing_[i]);
      width = std::clamp<std::size_t>(shown_name(differing_[i]->info.name).size(), width, 60);
    }
    line("\n{}:", shown.size() == differing_.size()
                      ? "All that differ"
                      : fmt::format("{} of the {} that differ, evenly spaced (--all shows each in full)",
                                    shown.size(), count_text(differing_.size())));
    if (std::ranges::any_of(shown, [](const auto* tensor) { return cause_of(*tensor) != Cause::none; })) {
      line("  {:<{}}  {:>11}  {:>9}  {:>9}  {:>11}  {}", "tensor", width, "elements", "rows", "worst gap",
           "gap / scale", "looks like");
    }
    for (const TensorResult* tensor : shown)
      line("  {:<{}}  {}", shown_name(tensor->info.name), width, table_cells(*tensor));
  }

  [[nodiscard]] std::string table_cells(const TensorResult& tensor) const {
    if (!tensor.missing_from.empty()) return "missing from " + labels(tensor.missing_from);
    const compare::Difference& worst =
        std::ranges::max_element(tensor.differences, {}, [](const auto& pair) {
          return std::pair(judge(pair.difference).cause, pair.difference.relative_gap());
        })->difference;
    if (!worst.compared_as || is_text_or_file(tensor.info)) return summarize(worst);
    const Cause cause = judge(worst).cause;
    return fmt::format(
        "{:>11}  {:>9}  {:>9.1e}  {:>11.1e}  {}{}", count_text(worst.differing),
        count_text(worst.differing_rows), worst.max_gap, worst.relative_gap(),
        paint(std::string(name(cause)),
              cause == Cause::fault ? fmt::fg(fmt::terminal_color::red) : fmt::text_style()),
        worst.same_layout() ? "" : fmt::format("; {} against {}", name(worst.a.type), name(worst.b.type)));
  }

  void add_notes() {
    std::vector<std::string> notes = result_.notes;
    // A note that several runs give is shown once.
    std::vector<std::string> order;
    std::map<std::string, std::vector<std::size_t>> givers;
    for (std::size_t run = 0; run < result_.runs.size(); ++run) {
      for (const std::string& note : notes_of(result_.runs[run])) {
        if (givers[note].empty()) order.push_back(note);
        givers[note].push_back(run);
      }
    }
    for (const std::string& note : order) notes.push_back(labels(givers[note]) + ": " + note);
    if (!notes.empty()) text += '\n';
    for (const std::string& note : notes) line("Note: {}", printable(note));
  }

  [[nodiscard]] std::vector<std::string> notes_of(const RunSummary& run) const {
    const auto listed = std::span(run.notes).first(limit(run.notes.size(), kMostListed));
    std::vector<std::string> notes(listed.begin(), listed.end());
    if (listed.size() < run.notes.size()) {
      notes.push_back(count_text(run.notes.size() - listed.size(), "more note") + " (--all shows each)");
    }
    if (!run.skipped_files.empty())
      notes.push_back(skipped_note(run.skipped_files, limit(run.skipped_files.size(), kMostListed)));
    return notes;
  }

  const DiffResult& result_;
  TextStyle style_;
  std::vector<const TensorResult*> differing_;
};

}  // namespace

std::string text_report(const DiffResult& result, const TextStyle& style) {
  return TextReport(result, style).text;
}

}  // namespace repro::check
