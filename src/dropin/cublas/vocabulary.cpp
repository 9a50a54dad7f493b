#include "src/dropin/cublas/vocabulary.hpp"

namespace repro::dropin::cublas {

void not_offered(const char* what, std::int64_t value) {
  cannot_take(std::string("the ") + what + " " + std::to_string(value) + " is not offered");
}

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
    default: not_offered("cudaDataType", type);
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
    default: not_offered("compute type", compute);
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

bool transposes(cublasOperation_t op) {
  if (op != CUBLAS_OP_N && op != CUBLAS_OP_T && op != CUBLAS_OP_C) not_offered("operation", op);
  return op != CUBLAS_OP_N;
}

bool points_to_device(int pointer_mode) {
  if (pointer_mode != CUBLAS_POINTER_MODE_HOST && pointer_mode != CUBLAS_POINTER_MODE_DEVICE)
    not_offered("pointer mode", pointer_mode);
  return pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
}

void check_math_mode(cublasMath_t math) {
  // Two bits hold the mode. The next three allow f32 and f64 emulation, and forbid narrow sums.
  constexpr unsigned kKnownBits = 31;
  if ((static_cast<unsigned>(math) & ~kKnownBits) != 0) not_offered("math mode", math);
}

void check_algorithm(cublasGemmAlgo_t algorithm) {
  constexpr int kAutotune = 999;
  const int number = algorithm;
  const bool only_picks_a_kernel =
      (number >= CUBLAS_GEMM_DEFAULT && number <= CUBLAS_GEMM_ALGO23) ||
      (number >= CUBLAS_GEMM_DEFAULT_TENSOR_OP && number <= CUBLAS_GEMM_ALGO15_TENSOR_OP) ||
      number == kAutotune;
  if (!only_picks_a_kernel) not_offered("algorithm", number);
}

}  // namespace repro::dropin::cublas
