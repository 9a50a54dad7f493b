// Differences in words.
#pragma once

#include <string>
#include <string_view>

#include "src/compare/difference.hpp"

namespace repro::compare {

// One line, without the tensor's name: "3 of 35 elements differ (8.57%), in 2 of 5 rows".
std::string summarize(const Difference& difference);

// The summary, then a line for each finding, indented by two spaces. Every line ends in a newline. The labels
// name the two sides, and are printed as they are.
std::string describe(const Difference& difference, std::string_view a_label = "A",
                     std::string_view b_label = "B");

std::string describe(const TensorInfo& tensor);    // "f32 [8, 768]"
std::string describe(const Tolerance& tolerance);  // "4 ULPs or rtol 1e-05"

std::vector<std::int64_t> coordinates(std::int64_t index, const Shape& shape);
std::string decimal_text(ElementType type, const ElementBits& bits);
std::string hex_text(ElementType type, const ElementBits& bits);
std::string element_text(ElementType type, const ElementBits& bits);  // "1.5 (0x3fc00000)"
// "8.57%". A share that is not quite all, or not quite none, does not look it.
std::string percent_text(std::int64_t part, std::int64_t whole);
std::string count_text(std::uint64_t count);                         // "12,288"
std::string count_text(std::uint64_t count, std::string_view noun);  // "1 row", "2 rows"

// Valid UTF-8 on one line, with nothing that a terminal would act on: control characters, other unprintable
// ones and stray bytes become escapes such as \x1b.
std::string printable(std::string_view text);

}  // namespace repro::compare
