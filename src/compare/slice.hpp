// Part of a tensor, chosen as in NumPy: "5", "0:4", ":,-1". There are no steps.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "src/compare/tensor.hpp"

namespace repro::compare {

struct AxisSlice {
  std::optional<std::int64_t> begin = std::nullopt;  // a negative one counts from the end
  std::optional<std::int64_t> end = std::nullopt;
  bool is_index = false;  // takes `begin` alone, and drops the axis
};

using Slice = std::vector<AxisSlice>;  // of the leading axes

// These throw std::runtime_error, for bad text or a slice that does not fit the shape.
Slice parse_slice(std::string_view text);
Shape sliced_shape(const Shape& shape, const Slice& slice);
// It still reads `whole` to its end.
std::unique_ptr<ElementStream> slice_stream(std::unique_ptr<ElementStream> whole, const TensorInfo& info,
                                            const Slice& slice);

}  // namespace repro::compare
