#include "kernels/gemm/cpu/kernels.hpp"

namespace repro::cpu {

// Out of line, so that it is compiled for any CPU.
float general_block(const float* a, const float* b, float c, const arith::TensorCore& core) {
  return arith::tensor_core_block(core, a, b, kStripRows, c);
}

}  // namespace repro::cpu
