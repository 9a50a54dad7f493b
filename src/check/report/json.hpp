// What the JSON reports share. Each has a format and a version, which the manual describes. Fields may be
// added within a version; any other change takes a new one.
#pragma once

#include <nlohmann/json.hpp>

#include "src/compare/describe.hpp"

namespace repro::check {

using Json = nlohmann::ordered_json;

// On one line, in ASCII. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_line(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

inline Json layout_json(const compare::TensorInfo& tensor) {
  return {{"dtype", tensor.type_name()}, {"shape", tensor.shape}};
}

inline Json element_json(compare::ElementType type, const compare::ElementBits& bits) {
  return {{"value", decimal_text(type, bits)}, {"bits", hex_text(type, bits)}};
}

// `overview` with one more field, "tensors". They are written one at a time, each on its own line: a tree of
// them all would take ten times the memory.
template <class Tensor, class ToJson>
std::string json_with_tensors(const Json& overview, const std::vector<Tensor>& tensors,
                              const ToJson& to_json) {
  std::string text = json_line(overview);
  text.back() = ',';
  text += "\"tensors\":[";
  for (const Tensor& tensor : tensors)
    text += (&tensor == tensors.data() ? "\n" : ",\n") + json_line(to_json(tensor));
  return text + "\n]}\n";
}

}  // namespace repro::check
