// The values that an operand is filled with.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "repro/dtype.hpp"
#include "src/compare/element_type.hpp"

namespace repro::bench::power {

struct RunRequest {
  DType dtype;
  std::int64_t row_length;
  std::int64_t elements;  // of the operand: more would go unused
  std::uint64_t seed;
};

struct Pattern {
  std::string name;
  // Elements that repeat until the operand is full, since drawing gigabytes takes longer than measuring them.
  std::function<std::vector<std::byte>(const RunRequest&)> make_run;
};

// "normal" comes first.
const std::vector<Pattern>& built_in_patterns();

// Throws if there is none.
const Pattern& pattern_named(const std::string& name);

// The pattern "file": a tensor's values in row-major order, rounded to the operand's type. The name may be
// left out if the file has one tensor. `type` is for files that do not give it. Reads the tensor now, and
// throws if it is missing, damaged, empty or not of real numbers.
Pattern load_tensor(const std::filesystem::path& path, const std::optional<std::string>& name,
                    std::optional<compare::ElementType> type);

// Elements from their values, rounded, and back.
std::vector<std::byte> encode(std::span<const double> values, DType dtype);
std::vector<double> decode(std::span<const std::byte> elements, DType dtype);

}  // namespace repro::bench::power
