// Reading a large tensor takes as long as measuring it, so each side is read on a thread of its own.
#pragma once

#include <memory>

#include "src/compare/tensor.hpp"

namespace repro::check {

// The same elements and errors. For a small tensor, or with one core, it is `stream` itself.
std::unique_ptr<compare::ElementStream> read_ahead(std::unique_ptr<compare::ElementStream> stream,
                                                   const compare::TensorInfo& tensor);

}  // namespace repro::check
