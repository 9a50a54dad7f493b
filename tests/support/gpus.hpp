// Descriptions of GPUs, which is all that planning needs.
#pragma once

#include "src/core/gpu.hpp"

namespace repro::tests {

inline core::Gpu h100() { return {"H100", 90, 132, 233472, 3352, {132, 66, 30, 15}}; }
inline core::Gpu h200() { return {"H200", 90, 132, 233472, 4814, {132, 66, 30, 15}}; }
inline core::Gpu hopper_slice() { return {"H100 MIG 1g", 90, 16, 233472, 400, {16, 8, 4, 0}}; }
inline core::Gpu a10() { return {"A10", 86, 72, 102400, 600}; }
inline core::Gpu t4() { return {"T4", 75, 40, 65536, 320}; }
inline core::Gpu rtx_5090() { return {"RTX 5090", 120, 170, 102400, 1792}; }

}  // namespace repro::tests
