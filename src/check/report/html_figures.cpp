#include "src/check/report/html_figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "src/check/report/summaries.hpp"
#include "src/compare/describe.hpp"
#include "src/compare/judgement.hpp"

namespace repro::check {
namespace {

enum class Severity : std::uint8_t { same, tolerated, noise, unclear, fault };

Severity severity_of(const TensorResult& tensor) {
  if (tensor.passes()) return tensor.agreement == Agreement::identical ? Severity::same : Severity::tolerated;
  if (tensor.agreement != Agreement::values_differ) return Severity::fault;
  const compare::Cause cause = cause_of(tensor);
  return cause == compare::Cause::fault     ? Severity::fault
         : cause == compare::Cause::unclear ? Severity::unclear
                                            : Severity::noise;
}

// Zero if there is none to plot.
double relative_gap(const TensorResult& tensor) {
  double gap = 0;
  for (const RunDifference& pair : tensor.differences) {
    if (std::isfinite(pair.difference.relative_gap())) gap = std::max(gap, pair.difference.relative_gap());
  }
  return gap;
}

struct Mark {
  std::size_t tensor;
  Severity severity;
  double gap;
};

// With more tensors than places, the gravest of each run of neighbours stands for them all.
std::vector<Mark> marks_for(const std::vector<TensorResult>& tensors, std::size_t places) {
  std::vector<Mark> marks;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Mark mark{i, severity_of(tensors[i]), relative_gap(tensors[i])};
    if (i * places / tensors.size() >= marks.size() || tensors.size() <= places) {
      marks.push_back(mark);
    } else if (std::pair(mark.severity, mark.gap) > std::pair(marks.back().severity, marks.back().gap)) {
      marks.back() = mark;
    }
  }
  return marks;
}

class GrowthPlot {
 public:
  explicit GrowthPlot(const std::vector<TensorResult>& tensors)
      : tensors_(tensors), marks_(marks_for(tensors, kMostMarks)) {
    double least = 1;
    for (const Mark& mark : marks_) {
      if (mark.gap > 0) least = std::min(least, mark.gap);
    }
    lowest_decade_ = std::clamp(static_cast<int>(std::floor(std::log10(least))), -20, -2);
  }

  [[nodiscard]] std::string svg(std::size_t linked_tensors) const {
    return fmt::format(
        R"(<svg class="growth" viewBox="0 0 {} {}" role="img" aria-label="Relative gap by tensor">{}{}{}</svg>)",
        kRight + 20, kStrip + 100, grid(), labels(), points(linked_tensors));
  }

 private:
  static constexpr std::size_t kMostMarks = 300;
  static constexpr std::size_t kMostLabels = 16;
  static constexpr double kLeft = 110;
  static constexpr double kRight = 980;
  static constexpr double kTop = 24;
  static constexpr double kBottom = 220;
  static constexpr double kStrip = 250;  // for tensors with no gap

  [[nodiscard]] double x_of(std::size_t mark) const {
    return kLeft + (kRight - kLeft) * (static_cast<double>(mark) + 0.5) / static_cast<double>(marks_.size());
  }

  [[nodiscard]] double y_of(double gap) const {
    if (gap == 0) return kStrip;
    return kTop + (kBottom - kTop) * std::min(std::log10(gap) / lowest_decade_, 1.0);
  }

  [[nodiscard]] std::string grid() const {
    const auto rule = [](double y, const std::string& label) {
      return fmt::format(
          R"(<path class="rule" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
          kLeft, y, kRight, kLeft - 8, y + 4, label);
    };
    std::string svg = rule(kStrip, "no gap");
    for (int decade = 0; decade >= lowest_decade_; decade -= lowest_decade_ < -10 ? 2 : 1) {
      svg += rule(y_of(std::pow(10.0, decade)), decade == 0 ? "1" : fmt::format("1e{}", decade));
    }
    return svg;
  }

  [[nodiscard]] std::string labels() const {
    constexpr std::size_t kLongest = 24;
    std::string svg;
    for (std::size_t mark = 0; mark < marks_.size(); mark += (marks_.size() - 1) / kMostLabels + 1) {
      const std::string& name = tensors_[marks_[mark].tensor].info.name;
      svg += fmt::format(
          R"svg(<text transform="translate({:.1f} {}) rotate(-30)" text-anchor="end">{}</text>)svg",
          x_of(mark) + 4, kStrip + 18,
          html_text(name.size() > kLongest ? "…" + name.substr(name.size() - kLongest) : name));
    }
    return svg;
  }

  [[nodiscard]] std::string points(std::size_t linked_tensors) const {
    const double radius = std::clamp(0.45 * (kRight - kLeft) / static_cast<double>(marks_.size()), 2.0, 5.0);
    std::string line;
    std::string svg;
    for (std::size_t i = 0; i < marks_.size(); ++i) {
      const Mark& mark = marks_[i];
      const TensorResult& tensor = tensors_[mark.tensor];
      if (mark.gap > 0)
        line += fmt::format("{}{:.1f} {:.1f}", line.empty() ? 'M' : 'L', x_of(i), y_of(mark.gap));
      const std::string circle =
          fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}{}</title></circle>)",
                      severity_class(tensor), x_of(i), y_of(mark.gap), radius, html_text(tensor.info.name),
                      mark.gap > 0 ? fmt::format(": {:.2g}", mark.gap) : "");
      const bool has_section = mark.severity != Severity::same && mark.tensor < linked_tensors;
      svg += has_section ? fmt::format(R"(<a href="#t{}">{}</a>)", mark.tensor, circle) : circle;
    }
    return (line.empty() ? "" : fmt::format(R"(<path class="trend" d="{}"/>)", line)) + svg;
  }

  const std::vector<TensorResult>& tensors_;
  std::vector<Mark> marks_;
  int lowest_decade_;
};

}  // namespace

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char character : compare::printable(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(character) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", static_cast<int>(character)) : std::string(1, character);
  }
  return escaped;
}

std::string_view severity_class(const TensorResult& tensor) {
  constexpr std::array kClasses{"same", "tolerated", "noise", "unclear", "fault"};
  return kClasses.at(static_cast<std::size_t>(severity_of(tensor)));
}

std::string growth_figure(const std::vector<TensorResult>& tensors, std::size_t linked_tensors) {
  return GrowthPlot(tensors).svg(linked_tensors);
}

std::string map_figure(const compare::Difference& difference) {
  const compare::DifferenceMap& map = difference.map;
  if (map.counts.empty()) return {};
  // One path for each shade keeps the page small. The lightest still shows a single element.
  constexpr int kShades = 5;
  std::array<std::string, kShades> paths;
  const auto shade_at = [&](std::int64_t row, std::int64_t column) {
    const std::int64_t count = map.counts[row * map.columns + column];
    const std::int64_t elements =
        std::min(map.rows_per_cell, difference.rows - row * map.rows_per_cell) *
        std::min(map.columns_per_cell, difference.columns - column * map.columns_per_cell);
    if (count == 0) return -1;
    return std::clamp(static_cast<int>(kShades * static_cast<double>(count) / static_cast<double>(elements)),
                      0, kShades - 1);
  };
  for (std::int64_t row = 0; row < map.rows; ++row) {
    for (std::int64_t first = 0, end = 0; first < map.columns; first = end) {
      const int shade = shade_at(row, first);
      while (end < map.columns && shade_at(row, end) == shade) ++end;
      if (shade >= 0) paths.at(shade) += fmt::format("M{} {}h{}v1H{}z", first, row, end - first, first);
    }
  }
  std::string svg = fmt::format(
      R"(<figure><svg class="map" style="height:{}px" viewBox="0 0 {} {}" preserveAspectRatio="none" role="img" aria-label="Map of the differences">)",
      std::clamp<std::int64_t>(12 * map.rows, 24, 160), map.columns, map.rows);
  for (int shade = 0; shade < kShades; ++shade) {
    if (!paths.at(shade).empty())
      svg += fmt::format(R"(<path opacity="{:.2f}" d="{}"/>)", 0.32 + 0.17 * shade, paths.at(shade));
  }
  return svg + fmt::format("</svg><figcaption>{} by {}; a cell is {}×{}</figcaption></figure>",
                           compare::count_text(difference.rows, "row"),
                           compare::count_text(difference.columns, "column"),
                           compare::count_text(map.rows_per_cell), compare::count_text(map.columns_per_cell));
}

}  // namespace repro::check
