// A table's titles and comments, which may hold results: "final loss: 0.51".
#pragma once

#include <map>

#include "src/dumps/dump.hpp"

namespace repro::dumps::text {

inline constexpr std::string_view kRemarkPrefix = "remark ";
// Of a comment with no numbers, which its writer marked as no data. That a title is none is only our guess.
inline constexpr std::string_view kPlainCommentPrefix = "remark, a comment: ";
// Of a first row such as "cat,", which may be a title, a header, or data whose numbers are missing.
inline constexpr std::string_view kDoubtfulRowPrefix = "remark, or a row: ";

// Lines with the same words share one tensor of their numbers. It is named by the words, as in
// "remark final loss: #", and is empty if they have no numbers.
class Remarks {
 public:
  // Throws BadTable past a limit.
  void add(std::string_view line, bool is_comment);
  void add_doubtful_rows(std::string_view rows);
  static bool has_numbers(std::string_view line);

  std::vector<HeldTensor> tensors;

 private:
  std::map<std::string, std::size_t> places_;
};

}  // namespace repro::dumps::text
