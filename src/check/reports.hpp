// What diff prints.
#pragma once

#include "src/check/diff.hpp"
#include "src/compare/judgement.hpp"

namespace repro::check {

struct TextStyle {
  bool list_all = false;
  bool colour = false;
};

std::string text_report(const DiffResult& result, const TextStyle& style);
std::string json_report(const DiffResult& result);

// The gravest among its differences whose elements could be compared.
compare::Cause cause_of(const TensorResult& tensor);

}  // namespace repro::check
