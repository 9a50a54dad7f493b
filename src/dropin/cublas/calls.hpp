// cuBLAS's routines, for any type and integer width. Each throws if it cannot take the call.
#pragma once

#include <cublasLt.h>

#include "src/dropin/operands.hpp"

namespace repro::dropin::cublas {

struct Operand {
  const void* data;  // or an array of pointers
  cudaDataType type;
  std::int64_t step;  // a matrix's leading dimension, or a vector's increment
  std::int64_t batch_stride = 0;
};

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, std::int64_t m,
                    std::int64_t n, std::int64_t k, const void* alpha, const void* beta, const Operand& a,
                    const Operand& b, const Operand& c, cublasComputeType_t compute, std::int64_t count = 1,
                    bool by_pointers = false, cublasGemmAlgo_t algorithm = CUBLAS_GEMM_DEFAULT);

cublasStatus_t gemv(cublasHandle_t handle, cublasOperation_t op, std::int64_t m, std::int64_t n,
                    const void* alpha, const void* beta, const Operand& a, const Operand& x,
                    const Operand& y);

cublasStatus_t dot(cublasHandle_t handle, std::int64_t n, const Operand& x, const Operand& y, void* result,
                   cudaDataType result_type, cudaDataType execution_type);

struct LtMatrix {
  const void* data;
  cublasLtMatrixLayout_t layout;
};

cublasStatus_t lt_matmul(cublasLtMatmulDesc_t description, const void* alpha, const void* beta,
                         const LtMatrix& a, const LtMatrix& b, const LtMatrix& c, const LtMatrix& d,
                         cudaStream_t stream);

}  // namespace repro::dropin::cublas
