#pragma once

#include "src/check/diff.hpp"

namespace repro::check {

// One page with no script, which loads nothing.
std::string html_report(const DiffResult& result);

}  // namespace repro::check
