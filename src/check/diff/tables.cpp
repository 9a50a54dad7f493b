#include "src/check/diff/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "src/compare/describe.hpp"
#include "src/dumps/text/header.hpp"
#include "src/dumps/text/remarks.hpp"

namespace repro::check {
namespace {

using RemarkNames = std::set<std::string>;

std::multiset<std::string> words_of(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

class TableAsides {
 public:
  TableAsides(const Match& table, std::vector<TensorSet>& runs) : table_(table), runs_(runs) {}

  std::vector<Match> matches;
  bool has_moved_columns = false;
  bool has_uncompared_text = false;

  void match_headers(std::optional<std::size_t> fixed_run) {
    Match headers{"", {}, false, true};
    std::ranges::transform(table_.in_runs, std::back_inserter(headers.in_runs), header_of);
    const auto certainty = [](const StoredTensor* header) {
      return header == nullptr ? 0 : header->header.starts_with('#') ? 1 : 2;
    };
    const StoredTensor* reference =
        fixed_run ? headers.in_runs[*fixed_run] : std::ranges::max(headers.in_runs, {}, certainty);
    if (reference == nullptr) return;
    bool names_differ = false;
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      if (headers.in_runs[run] == nullptr || headers.in_runs[run]->header == reference->header) continue;
      const auto order = dumps::text::match_columns(reference->header, headers.in_runs[run]->header);
      names_differ |= !order;
      has_moved_columns |= order && !order->empty();
      if (order) runs_[run].order_columns(*table_.in_runs[run], *order);
    }
    headers.name = reference->info.name;
    if (names_differ) matches.push_back(std::move(headers));
  }

  void match_remarks() {
    std::set<RemarkNames> kinds_of_run;
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      if (table_.in_runs[run] != nullptr) kinds_of_run.insert(add_remarks(run));
    }
    has_uncompared_text = kinds_of_run.size() > 1;
    for (auto a = kinds_of_run.begin(); a != kinds_of_run.end(); ++a) {
      for (auto b = std::next(a); b != kinds_of_run.end(); ++b) weigh_unmatched(*a, *b);
    }
    weigh_titles_against_headers();
    match_copied_remarks();
    for (auto& [name, remark] : remarks_) {
      if (has_numbers(remark) && (remark.is_in_several_runs() || !remark.is_optional))
        matches.push_back(std::move(remark));
    }
  }

  // Such a row cannot be set aside as presentation, for it may be data.
  void match_doubtful_rows() {
    std::map<std::string, Match> rows;
    bool some_run_has_none = false;
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      if (table_.in_runs[run] == nullptr) continue;
      some_run_has_none |= std::ranges::none_of(table_.in_runs[run]->asides, is_doubtful_row);
      for (const StoredTensor& aside : table_.in_runs[run]->asides) {
        if (!is_doubtful_row(aside)) continue;
        const std::string name = aside.name_in_file();
        Match& row = rows[name.substr(0, name.rfind(kCopiedRemark))];
        if (row.in_runs.empty()) row = {aside.info.name, std::vector<const StoredTensor*>(runs_.size())};
        row.in_runs[run] = &aside;
      }
    }
    if (some_run_has_none && !rows.empty()) {
      throw std::runtime_error(compare::printable(
          fmt::format("only some runs have \"{}\" above the data{}, which may be a header, or a row whose "
                      "numbers are missing. If it is no data, pass --ignore 'remark*'",
                      rows.begin()->first.substr(dumps::text::kDoubtfulRowPrefix.size()),
                      table_.name.empty() ? "" : " in " + table_.name)));
    }
    if (rows.size() == 1) return;
    for (auto& [name, row] : rows) matches.push_back(std::move(row));
  }

 private:
  static bool is_doubtful_row(const StoredTensor& aside) {
    return aside.name_in_file().starts_with(dumps::text::kDoubtfulRowPrefix);
  }

  // A line may be read as a title in one run, and with other words as a header in another.
  void weigh_titles_against_headers() {
    const auto names_in = [this](std::size_t run) {
      const StoredTensor* header = header_of(table_.in_runs[run]);
      return header == nullptr ? std::string_view() : std::string_view(header->header);
    };
    for (auto& [name, remark] : remarks_) {
      for (std::size_t ours = 0; ours < runs_.size() && has_numbers(remark); ++ours) {
        if (remark.in_runs[ours] == nullptr || !remark.in_runs[ours]->info.is_title) continue;
        for (std::size_t theirs = 0; theirs < runs_.size(); ++theirs) {
          if (remark.in_runs[theirs] == nullptr && dumps::text::has_own_row(names_in(theirs), names_in(ours)))
            remark.is_optional = false;
        }
      }
    }
  }

  static bool has_numbers(const Match& remark) { return remark.first().info.shape != compare::Shape{0}; }

  RemarkNames add_remarks(std::size_t run) {
    RemarkNames names;
    for (const StoredTensor& aside : table_.in_runs[run]->asides) {
      if (aside.info.role != compare::Role::remark || is_doubtful_row(aside)) continue;
      Match& remark = remarks_[*names.insert(aside.name_in_file()).first];
      if (remark.in_runs.empty())
        remark = {aside.info.name, std::vector<const StoredTensor*>(runs_.size()), false, true};
      remark.in_runs[run] = &aside;
    }
    return names;
  }

  // A run that has no such copy is compared by its only one.
  void match_copied_remarks() {
    for (auto& [name, copy] : remarks_) {
      const auto original = remarks_.find(name.substr(0, name.rfind(kCopiedRemark)));
      if (original == remarks_.end()) continue;
      for (std::size_t run = 0; run < runs_.size(); ++run) {
        if (copy.in_runs[run] == nullptr) copy.in_runs[run] = original->second.in_runs[run];
      }
    }
  }

  // A line that only one side has is presentation. Where each has one that the other lacks, the line has
  // changed, and any number in it counts.
  void weigh_unmatched(const RemarkNames& a, const RemarkNames& b) {
    std::vector<std::string> only_a;
    std::vector<std::string> only_b;
    std::ranges::set_difference(a, b, std::back_inserter(only_a));
    std::ranges::set_difference(b, a, std::back_inserter(only_b));
    if (only_a.empty() || only_b.empty()) return;
    bool numbers_differ = false;
    for (const std::vector<std::string>* side : {&only_a, &only_b}) {
      for (const std::string& name : *side) {
        remarks_[name].is_optional = false;
        numbers_differ |= has_numbers(remarks_[name]);
      }
    }
    if (!numbers_differ) require_plain_presentation(only_a, only_b);
  }

  // Changed words may be a result if they stand in a title, or names of columns if they only moved.
  void require_plain_presentation(const std::vector<std::string>& a,
                                  const std::vector<std::string>& b) const {
    using dumps::text::kPlainCommentPrefix;
    const auto is_title = [](const std::string& name) { return !name.starts_with(kPlainCommentPrefix); };
    const auto text_of = [&](const std::string& name) {
      return name.substr((is_title(name) ? dumps::text::kRemarkPrefix : kPlainCommentPrefix).size());
    };
    const auto refuse = [&](const std::string& ours, const std::string& theirs, std::string_view doubt) {
      throw std::runtime_error(compare::printable(fmt::format(
          "the lines \"{}\" and \"{}\"{} {}. If they are no data, pass --ignore 'remark*'", text_of(ours),
          text_of(theirs), table_.name.empty() ? "" : " in " + table_.name, doubt)));
    };
    std::map<std::multiset<std::string>, const std::string*> by_words;
    for (const std::string& name : a) by_words[words_of(text_of(name))] = &name;
    for (const std::string& name : b) {
      const auto moved = by_words.find(words_of(text_of(name)));
      if (moved != by_words.end() && text_of(*moved->second) != text_of(name))
        refuse(*moved->second, name,
               "have the same words in another order, and may name the columns, but lack a field for each");
    }
    const auto our_title = std::ranges::find_if(a, is_title);
    const auto their_title = std::ranges::find_if(b, is_title);
    if (our_title != a.end() && their_title != b.end())
      refuse(*our_title, *their_title, "differ, and may be titles or results");
  }

  const Match& table_;
  std::vector<TensorSet>& runs_;
  std::map<std::string, Match> remarks_;
};

}  // namespace

const StoredTensor* header_of(const StoredTensor* table) {
  if (table == nullptr) return nullptr;
  const auto found = std::ranges::find(table->asides, compare::Role::header,
                                       [](const StoredTensor& aside) { return aside.info.role; });
  return found == table->asides.end() ? nullptr : &*found;
}

std::vector<Match> match_asides(std::vector<Match> matches, std::vector<TensorSet>& runs,
                                std::optional<std::size_t> fixed_run, std::vector<std::string>& notes) {
  const auto has_asides = [](const StoredTensor* tensor) {
    return tensor != nullptr && !tensor->asides.empty();
  };
  std::vector<Match> all;
  bool has_moved_columns = false;
  bool has_uncompared_text = false;
  for (Match& match : matches) {
    all.push_back(std::move(match));
    if (std::ranges::none_of(all.back().in_runs, has_asides)) continue;
    TableAsides asides(all.back(), runs);
    asides.match_headers(fixed_run);
    asides.match_doubtful_rows();
    asides.match_remarks();
    has_moved_columns |= asides.has_moved_columns;
    has_uncompared_text |= asides.has_uncompared_text;
    std::ranges::move(asides.matches, std::back_inserter(all));
  }
  if (has_moved_columns) notes.emplace_back("columns are in another order, and are matched by their names");
  if (has_uncompared_text)
    notes.emplace_back(
        "titles or comments differ; those that only one side has, and comments with no number, are "
        "presentation");
  return all;
}

}  // namespace repro::check
