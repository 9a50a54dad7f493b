// repro-check verify: which tensors have changed since a manifest was recorded.
#pragma once

#include "src/check/record/manifest.hpp"

namespace repro::check {

enum class Change : std::uint8_t { none, values, layout, missing, added };

struct VerifiedTensor {
  std::string name;
  Change change = Change::none;
  std::optional<compare::TensorInfo> recorded;
  std::optional<compare::TensorInfo> now;
};

struct Circumstances {
  std::string library_version;
  Machine machine;
};

// All its text is raw: escape it wherever it is shown.
struct VerifyResult {
  std::vector<VerifiedTensor> tensors;  // all that the filters chose, in order; never empty
  Circumstances recorded;
  Circumstances now;
  bool has_text = false;
  std::vector<std::string> notes;

  [[nodiscard]] std::size_t count(Change change) const;
  [[nodiscard]] bool passes() const { return count(Change::none) == tensors.size(); }
};

std::string text_report(const VerifyResult& result, bool list_all);
std::string json_report(const VerifyResult& result);

}  // namespace repro::check
