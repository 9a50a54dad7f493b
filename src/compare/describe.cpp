#include "src/compare/describe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "src/compare/judgement.hpp"
#include "src/compare/number_formats.hpp"
#include "src/compare/numbers.hpp"

namespace repro::compare {
namespace {

std::string index_text(std::int64_t index, const Shape& shape) {
  return fmt::format("[{}]", fmt::join(coordinates(index, shape), ", "));
}

std::string row_text(std::int64_t row, const Shape& shape) {
  return shape.size() > 2 ? index_text(row, Shape(shape.begin(), shape.end() - 1)) : fmt::to_string(row);
}

std::string rows_text(const Difference& difference) {
  constexpr std::size_t kMostRanges = 4;
  std::vector<std::string> ranges;
  std::int64_t unlisted = difference.differing_rows;
  for (const auto [first, last] : difference.row_ranges) {
    if (ranges.size() == kMostRanges) break;
    ranges.push_back(row_text(first, difference.a.shape));
    if (last > first) ranges.back() += " to " + row_text(last, difference.a.shape);
    unlisted -= last - first + 1;
  }
  if (unlisted > 0) ranges.push_back(fmt::format("and {} more", count_text(unlisted)));
  return fmt::to_string(fmt::join(ranges, ", "));
}

class Findings {
 public:
  Findings(const Difference& difference, std::string_view a_label, std::string_view b_label)
      : difference_(difference), type_(*difference.compared_as), a_label_(a_label), b_label_(b_label) {
    if (difference.rows > 1 && difference.differing_rows < difference.rows)
      add("rows", rows_text(difference));
    add_columns();
    const bool first_is_worst = difference.worst && difference.worst->index == difference.first->index;
    add_pair("first", difference.first, first_is_worst && difference.differing > 1 ? ", also the worst" : "");
    if (!first_is_worst) add_pair("worst", difference.worst, "");
    add_pair("beyond", difference.first_beyond_tolerance, ", the first beyond the tolerance");
    if (difference.worst && difference.differing > 1 && kind_of(type_) != NumberKind::integer) {
      add("gaps", fmt::format("RMS {:.3g}, in values of RMS {:.3g}; at most {}", difference.rms_gap,
                              difference.rms_value, count_text(difference.max_ulps, "ULP")));
    }
    add_specials();
    if (difference.argmax) add_argmax(*difference.argmax);
    const Judgement judgement = judge(difference);
    add("cause", fmt::format("looks like {}: {}", phrase(judgement.cause), judgement.reason));
  }

  std::string text;

 private:
  void add(std::string_view topic, const std::string& finding) {
    text += fmt::format("  {:<8}{}\n", topic, finding);
  }

  void add_pair(std::string_view topic, const std::optional<ElementPair>& pair, std::string_view remark) {
    if (!pair) return;
    const auto side = [this](std::string_view label, const ElementBits& bits) {
      return fmt::format("{} {}", label, element_text(type_, bits));
    };
    std::string distance;
    if (const std::optional<Gap> gap = gap_between(type_, *pair); gap && gap->ulps > 0) {
      distance = kind_of(type_) == NumberKind::integer
                     ? fmt::format("  gap {}", count_text(gap->ulps))
                     : fmt::format("  gap {:.3g}, {}", gap->size, count_text(gap->ulps, "ULP"));
    }
    add(topic, fmt::format("{}  {}  {}{}{}", index_text(pair->index, difference_.a.shape),
                           side(a_label_, pair->a), side(b_label_, pair->b), distance, remark));
  }

  // A faulty tile shows as a narrow band of the map.
  void add_columns() {
    const DifferenceMap& map = difference_.map;
    std::int64_t first = map.columns;
    std::int64_t end = 0;
    for (std::int64_t cell = 0; cell < std::ssize(map.counts); ++cell) {
      if (map.counts[cell] == 0) continue;
      first = std::min(first, cell % map.columns);
      end = std::max(end, cell % map.columns + 1);
    }
    if (difference_.differing == 1 || end == 0 || (end - first) * 2 > map.columns) return;
    add("columns", fmt::format("all within {} to {}", first * map.columns_per_cell,
                               std::min(difference_.columns, end * map.columns_per_cell) - 1));
  }

  void add_specials() {
    std::vector<std::string> parts;
    const auto mention = [&parts](std::int64_t count, std::string_view noun, const std::string& rest) {
      if (count > 0) parts.push_back(count_text(count, noun) + rest);
    };
    const SpecialCounts& specials = difference_.specials;
    mention(specials.nan_in_a, "NaN", fmt::format(" only in {}", a_label_));
    mention(specials.nan_in_b, "NaN", fmt::format(" only in {}", b_label_));
    mention(specials.nan_bits, "NaN", " with another sign or payload");
    mention(specials.infinities, "unmatched infinite value", "");
    mention(specials.signed_zeros, "zero", " of the other sign");
    if (!parts.empty()) add("special", fmt::to_string(fmt::join(parts, "; ")));
  }

  void add_argmax(const ArgmaxChange& change) {
    if (change.rows == 0) {
      add("argmax", "the same in every row");
      return;
    }
    add("argmax",
        fmt::format("changes in {} of {}, first in row {}: {} picks {}, {} picks {}", count_text(change.rows),
                    count_text(difference_.rows, "row"), row_text(change.first_row, difference_.a.shape),
                    a_label_, change.column_in_a, b_label_, change.column_in_b));
  }

  const Difference& difference_;
  ElementType type_;
  std::string_view a_label_;
  std::string_view b_label_;
};

std::string summarize_elements(const Difference& difference) {
  std::string text = fmt::format("{} of {} {} ({})", count_text(difference.differing),
                                 count_text(difference.elements, "element"),
                                 difference.differing == 1 ? "differs" : "differ",
                                 percent_text(difference.differing, difference.elements));
  if (difference.rows > 1) {
    text +=
        fmt::format(", in {} of {} rows", count_text(difference.differing_rows), count_text(difference.rows));
  }
  if (difference.tolerance.given()) {
    text += fmt::format("; {} beyond {}",
                        difference.beyond_tolerance == 0 ? "none" : count_text(difference.beyond_tolerance),
                        describe(difference.tolerance));
  }
  return text;
}

}  // namespace

std::string summarize(const Difference& difference) {
  if (difference.identical()) return "identical";
  if (difference.same_layout()) return summarize_elements(difference);
  const char* what = difference.a.shape == difference.b.shape               ? "types"
                     : difference.a.type_name() == difference.b.type_name() ? "shapes"
                                                                            : "types and shapes";
  std::string text =
      fmt::format("the {} differ: {} against {}", what, describe(difference.a), describe(difference.b));
  if (!difference.compared_as) return text;
  return fmt::format("{}; as {}, {}", text, name(*difference.compared_as),
                     difference.differing == 0 ? "the values are equal" : summarize_elements(difference));
}

std::string describe(const Difference& difference, std::string_view a_label, std::string_view b_label) {
  std::string text = summarize(difference) + '\n';
  if (difference.differing > 0) text += Findings(difference, a_label, b_label).text;
  return text;
}

std::string describe(const TensorInfo& tensor) {
  return fmt::format("{} [{}]", printable(tensor.type_name()), fmt::join(tensor.shape, ", "));
}

std::string describe(const Tolerance& tolerance) {
  std::vector<std::string> terms;
  if (tolerance.atol) terms.push_back(fmt::format("atol {}", *tolerance.atol));
  if (tolerance.rtol) terms.push_back(fmt::format("rtol {}", *tolerance.rtol));
  std::string sum = fmt::to_string(fmt::join(terms, " + "));
  if (!tolerance.ulp) return sum;
  return count_text(*tolerance.ulp, "ULP") + (sum.empty() ? "" : " or " + sum);
}

std::vector<std::int64_t> coordinates(std::int64_t index, const Shape& shape) {
  std::vector<std::int64_t> place(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0 && index > 0; index /= shape[axis])
    place[axis] = index % shape[axis];
  return place;
}

std::string decimal_text(ElementType type, const ElementBits& bits) {
  if (type == ElementType::i64) return fmt::to_string(load<std::int64_t>(bits.data(), 0));
  if (type == ElementType::u64) return fmt::to_string(load<std::uint64_t>(bits.data(), 0));
  if (kind_of(type) == NumberKind::bits_alone) return hex_text(type, bits);
  // The shortest digits that give back the number, as f32 for all the types that fit in it.
  const auto part = [&](std::size_t index) {
    const double value = value_at(type, bits.data(), index);
    const bool fits_f32 = kind_of(type) != NumberKind::integer && significand_bits(type) <= 24;
    return fits_f32 ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
  };
  if (!is_complex(type)) return part(0);
  const std::string imaginary = part(1);
  return fmt::format("{}{}{}j", part(0), imaginary.starts_with('-') ? "" : "+", imaginary);
}

std::string hex_text(ElementType type, const ElementBits& bits) {
  const auto hex = [&bits](std::size_t begin, std::size_t end) {
    std::string text = "0x";
    while (end-- > begin) text += fmt::format("{:02x}", std::to_integer<unsigned>(bits[end]));
    return text;
  };
  const std::size_t bytes = size_of(type);
  return is_complex(type) ? hex(0, bytes / 2) + ' ' + hex(bytes / 2, bytes) : hex(0, bytes);
}

std::string element_text(ElementType type, const ElementBits& bits) {
  if (kind_of(type) == NumberKind::bits_alone) return hex_text(type, bits);
  return fmt::format("{} ({})", decimal_text(type, bits), hex_text(type, bits));
}

std::string percent_text(std::int64_t part, std::int64_t whole) {
  if (part == whole) return "100%";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (part > 0 && percent < 0.01) return "under 0.01%";
  return percent > 99.9 ? "over 99.9%" : fmt::format("{:.3g}%", percent);
}

std::string count_text(std::uint64_t count) { return fmt::to_string(fmt::group_digits(count)); }

std::string count_text(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count_text(count), noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  // Quotes and backslashes pass through, so that escaping a message twice does no harm.
  std::string shown;
  while (true) {
    const std::size_t end = std::min(text.size(), text.find_first_of("\"\\"));
    const std::string quoted = fmt::format("{:?}", text.substr(0, end));
    shown.append(quoted, 1, quoted.size() - 2);
    if (end == text.size()) return shown;
    shown += text[end];
    text.remove_prefix(end + 1);
  }
}

}  // namespace repro::compare
