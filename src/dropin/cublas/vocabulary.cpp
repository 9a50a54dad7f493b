#include "src/dropin/cublas/vocabulary.hpp"

namespace repro::dropin::cublas {

DType dtype_for(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F: return DType::f16;
    case CUDA_R_16BF: return DType::bf16;
    case CUDA_R_32F: return DType::f32;
    case CUDA_R_64F: return DType::f64;
    case CUDA_R_8F_E4M3: return DType::e4m3;
    case CUDA_R_8F_E5M2: return DType::e5m2;
    case CUDA_R_8I: return DType::i8;
    case CUDA_R_32I: return DType::i32;
    case CUDA_C_32F:
    case CUDA_C_64F: cannot_take("complex numbers are not offered");
    default: cannot_take("the cudaDataType " + std::to_string(type) + " is not offered");
  }
}

DType scalar_type_for(cublasComputeType_t compute) {
  // As numbers, because the headers of CUDA 12.8 lack them.
  constexpr int kEmulated32F = 78;
  constexpr int kEmulated64F = 79;
  switch (static_cast<int>(compute)) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC: return DType::f16;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case kEmulated32F: return DType::f32;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case kEmulated64F: return DType::f64;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC: return DType::i32;
    default: cannot_take("the compute type " + std::to_string(compute) + " is not offered");
  }
}

bool allows_tf32(cublasComputeType_t compute, cublasMath_t math) {
  static const bool is_forbidden = environment("NVIDIA_TF32_OVERRIDE") == "0";
  const int math_mode = math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  if (is_forbidden || math_mode == CUBLAS_PEDANTIC_MATH) return false;
  if (compute == CUBLAS_COMPUTE_32F) return math_mode == CUBLAS_TF32_TENSOR_OP_MATH;
  return compute == CUBLAS_COMPUTE_32F_FAST_TF32 || compute == CUBLAS_COMPUTE_32F_FAST_16F ||
         compute == CUBLAS_COMPUTE_32F_FAST_16BF;
}

void check_inputs(cublasComputeType_t compute, DType input) {
  const DType scalar = scalar_type_for(compute);
  const bool fits = scalar == DType::f32   ? input != DType::f64
                    : scalar == DType::i32 ? input == DType::i8
                                           : input == scalar;
  if (fits) return;
  cannot_take("the compute type " + std::to_string(compute) + " is not offered for " +
              std::string(name(input)));
}

bool is_known(cublasOperation_t op) { return op == CUBLAS_OP_N || op == CUBLAS_OP_T || op == CUBLAS_OP_C; }

}  // namespace repro::dropin::cublas
