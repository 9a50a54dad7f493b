// The phrases that several reports share. Labels and paths in them are raw: escape them where they are shown.
#pragma once

#include "src/check/diff/diff.hpp"
#include "src/compare/judgement.hpp"

namespace repro::check {

// "DIFFERENT: 3 of 80 tensors differ; 77 are identical"
std::string verdict_line(const DiffResult& result);

// The gravest among its differences whose elements could be compared.
compare::Cause cause_of(const TensorResult& tensor);

std::string labels_text(const DiffResult& result, const std::vector<std::size_t>& runs);  // "A, C"
std::string groups_text(const DiffResult& result, const RunGroups& groups);               // "{A, C} {B}"

// Which runs agree throughout. Nothing if there are only two, or if all agree.
std::optional<std::string> agreement_line(const DiffResult& result);

std::vector<std::string> lines_and_notes(const DiffResult& result);

// "a, b, ...": the first `most` of them.
std::string some_of(const std::vector<std::string>& names, std::size_t most);
std::string skipped_note(const std::vector<std::string>& files, std::size_t most);

// The readers' notes, and one on the files that were skipped.
std::vector<std::string> notes_on_reading(const TensorSet& set);

// Printable, and never empty.
std::string shown_name(const std::string& name);

}  // namespace repro::check
