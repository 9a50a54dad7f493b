// Small stores into another block of the cluster.
#pragma once

#include "kernels/ptx/grid.cuh"

namespace repro::ptx {

// Stores 4 or 8 bytes, and counts them at a barrier of the same block. For sm_90 and later.
template <class Value>
__device__ __forceinline__ void send(SharedAddress target, Value value, SharedAddress barrier) {
  if constexpr (sizeof(Value) == 4) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(target),
        "r"(__builtin_bit_cast(std::uint32_t, value)), "r"(barrier)
        : "memory");
  } else {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(target),
        "l"(__builtin_bit_cast(std::uint64_t, value)), "r"(barrier)
        : "memory");
  }
}

}  // namespace repro::ptx
