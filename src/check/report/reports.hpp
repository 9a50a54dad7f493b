// The reports of a comparison.
#pragma once

#include "src/check/diff/diff.hpp"

namespace repro::check {

struct TextStyle {
  bool list_all = false;
  bool colour = false;
};

std::string text_report(const DiffResult& result, const TextStyle& style);
std::string json_report(const DiffResult& result);
// One page with no script, which loads nothing.
std::string html_report(const DiffResult& result);

// Throws if the page could not be written there, or would replace something else.
void require_place_for_page(const std::filesystem::path& path);

// Writes the page if the options ask for it, and prints the JSON or the text. Returns the exit status: 0
// or 1.
int emit_reports(const DiffResult& result, const DiffOptions& options);

}  // namespace repro::check
