#pragma once

#include "repro/testing/host_tensor.hpp"
#include "src/compare/tensor.hpp"

namespace repro::detail {

inline compare::TensorInfo info_of(const HostTensor& tensor, std::string_view name = {}) {
  return {std::string(name), compare::element_type_named(tensor.type()).value(), tensor.shape()};
}

}  // namespace repro::detail
