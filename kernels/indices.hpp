// The elements of an index view.
#pragma once

#include "kernels/arith/host_device.hpp"
#include "repro/indices.hpp"

namespace repro {

REPRO_HOST_DEVICE std::int64_t load_index(const ConstIndexView& indices, std::int64_t place) {
  place *= indices.stride;
  return indices.type == IndexType::i32 ? static_cast<const std::int32_t*>(indices.data)[place]
                                        : static_cast<const std::int64_t*>(indices.data)[place];
}

REPRO_HOST_DEVICE void store_index(const IndexView& indices, std::int64_t place, int value) {
  place *= indices.stride;
  if (indices.type == IndexType::i32) {
    static_cast<std::int32_t*>(indices.data)[place] = value;
  } else {
    static_cast<std::int64_t*>(indices.data)[place] = value;
  }
}

}  // namespace repro
