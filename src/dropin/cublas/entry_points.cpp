// The exported symbols. The complex and grouped ones are here only so that they do not reach cuBLAS
// unreported.
#include <cublas_v2.h>

#include "src/dropin/cublas/calls.hpp"
#include "src/dropin/routine.hpp"

// NOLINTBEGIN(readability-*-name*,readability-identifier-naming,bugprone-macro-*,bugprone-multi-level-*)
namespace repro::dropin::cublas {
namespace {

template <class Call, class... Args>
cublasStatus_t serve(Routine& routine, const Call& call, Args... args) {
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
  switch (routine.attempt([&] { status = call(); })) {
    case Routine::Outcome::taken: return status;
    case Routine::Outcome::forward: return routine.forward<cublasStatus_t>(args...);
    case Routine::Outcome::refused: return CUBLAS_STATUS_NOT_SUPPORTED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

constexpr cublasComputeType_t compute_for(cudaDataType type) {
  return type == CUDA_R_16F   ? CUBLAS_COMPUTE_16F
         : type == CUDA_R_64F ? CUBLAS_COMPUTE_64F
                              : CUBLAS_COMPUTE_32F;
}

cublasStatus_t grouped_gemm() { cannot_take("grouped batches are not offered"); }

using Op = cublasOperation_t;
using Type = cudaDataType;
using Stride = long long;

}  // namespace

// `call` is ours, and the rest are the arguments for the real library.
#define REPRO_BODY(symbol, call, ...)                                                   \
  static_assert(std::is_same_v<decltype(symbol(handle, __VA_ARGS__)), cublasStatus_t>); \
  static Routine routine(#symbol);                                                      \
  return serve(routine, [&] { return call; }, handle, __VA_ARGS__);

// How every gemm starts.
#define REPRO_FIRST ta, tb, m, n, k, alpha

// In these, I is the integer type, and `type` is T's cudaDataType.
#define REPRO_GEMM(symbol, I, T, type)                                                                      \
  cublasStatus_t symbol(cublasHandle_t handle, Op ta, Op tb, I m, I n, I k, const T* alpha, const T* a,     \
                        I lda, const T* b, I ldb, const T* beta, T* c, I ldc) {                             \
    REPRO_BODY(                                                                                             \
        symbol,                                                                                             \
        gemm(handle, REPRO_FIRST, beta, {a, type, lda}, {b, type, ldb}, {c, type, ldc}, compute_for(type)), \
        REPRO_FIRST, a, lda, b, ldb, beta, c, ldc)                                                          \
  }

#define REPRO_GEMM_STRIDED(symbol, I, T, type)                                                             \
  cublasStatus_t symbol(cublasHandle_t handle, Op ta, Op tb, I m, I n, I k, const T* alpha, const T* a,    \
                        I lda, Stride sa, const T* b, I ldb, Stride sb, const T* beta, T* c, I ldc,        \
                        Stride sc, I count) {                                                              \
    REPRO_BODY(symbol,                                                                                     \
               gemm(handle, REPRO_FIRST, beta, {a, type, lda, sa}, {b, type, ldb, sb}, {c, type, ldc, sc}, \
                    compute_for(type), count),                                                             \
               REPRO_FIRST, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, count)                               \
  }

#define REPRO_GEMM_BATCHED(symbol, I, T, type)                                                             \
  cublasStatus_t symbol(cublasHandle_t handle, Op ta, Op tb, I m, I n, I k, const T* alpha,                \
                        const T* const a[], I lda, const T* const b[], I ldb, const T* beta, T* const c[], \
                        I ldc, I count) {                                                                  \
    REPRO_BODY(symbol,                                                                                     \
               gemm(handle, REPRO_FIRST, beta, {a, type, lda}, {b, type, ldb}, {c, type, ldc},             \
                    compute_for(type), count, true),                                                       \
               REPRO_FIRST, a, lda, b, ldb, beta, c, ldc, count)                                           \
  }

#define REPRO_SGEMM_EX(symbol, I, compute)                                                                 \
  cublasStatus_t symbol(cublasHandle_t handle, Op ta, Op tb, I m, I n, I k, const float* alpha,            \
                        const void* a, Type at, I lda, const void* b, Type bt, I ldb, const float* beta,   \
                        void* c, Type ct, I ldc) {                                                         \
    REPRO_BODY(symbol, gemm(handle, REPRO_FIRST, beta, {a, at, lda}, {b, bt, ldb}, {c, ct, ldc}, compute), \
               REPRO_FIRST, a, at, lda, b, bt, ldb, beta, c, ct, ldc)                                      \
  }

#define REPRO_GEMM_EX(symbol, I, Algo)                                                                      \
  cublasStatus_t symbol(cublasHandle_t handle, Op ta, Op tb, I m, I n, I k, const void* alpha,              \
                        const void* a, Type at, I lda, const void* b, Type bt, I ldb, const void* beta,     \
                        void* c, Type ct, I ldc, cublasComputeType_t compute, Algo algo) {                  \
    REPRO_BODY(                                                                                             \
        symbol,                                                                                             \
        gemm(handle, REPRO_FIRST, beta, {a, at, lda}, {b, bt, ldb}, {c, ct, ldc}, compute, 1, false, algo), \
        REPRO_FIRST, a, at, lda, b, bt, ldb, beta, c, ct, ldc, compute, algo)                               \
  }

#define REPRO_GEMM_STRIDED_EX(symbol, I, Algo)                                                              \
  cublasStatus_t symbol(cublasHandle_t handle, Op ta, Op tb, I m, I n, I k, const void* alpha,              \
                        const void* a, Type at, I lda, Stride sa, const void* b, Type bt, I ldb, Stride sb, \
                        const void* beta, void* c, Type ct, I ldc, Stride sc, I count,                      \
                        cublasComputeType_t compute, Algo algo) {                                           \
    REPRO_BODY(symbol,                                                                                      \
               gemm(handle, REPRO_FIRST, beta, {a, at, lda, sa}, {b, bt, ldb, sb}, {c, ct, ldc, sc},        \
                    compute, count, false, algo),                                                           \
               REPRO_FIRST, a, at, lda, sa, b, bt, ldb, sb, beta, c, ct, ldc, sc, count, compute, algo)     \
  }

#define REPRO_GEMM_BATCHED_EX(symbol, I, Algo)                                                           \
  cublasStatus_t symbol(cublasHandle_t handle, Op ta, Op tb, I m, I n, I k, const void* alpha,           \
                        const void* const a[], Type at, I lda, const void* const b[], Type bt, I ldb,    \
                        const void* beta, void* const c[], Type ct, I ldc, I count,                      \
                        cublasComputeType_t compute, Algo algo) {                                        \
    REPRO_BODY(symbol,                                                                                   \
               gemm(handle, REPRO_FIRST, beta, {a, at, lda}, {b, bt, ldb}, {c, ct, ldc}, compute, count, \
                    true, algo),                                                                         \
               REPRO_FIRST, a, at, lda, b, bt, ldb, beta, c, ct, ldc, count, compute, algo)              \
  }

#define REPRO_GEMV(symbol, I, T, type)                                                                       \
  cublasStatus_t symbol(cublasHandle_t handle, Op op, I m, I n, const T* alpha, const T* a, I lda,           \
                        const T* x, I incx, const T* beta, T* y, I incy) {                                   \
    REPRO_BODY(symbol,                                                                                       \
               gemv(handle, op, m, n, alpha, beta, {a, type, lda}, {x, type, incx}, {y, type, incy}), op, m, \
               n, alpha, a, lda, x, incx, beta, y, incy)                                                     \
  }

#define REPRO_DOT(symbol, I, T, type)                                                                       \
  cublasStatus_t symbol(cublasHandle_t handle, I n, const T* x, I incx, const T* y, I incy, T* result) {    \
    REPRO_BODY(symbol, dot(handle, n, {x, type, incx}, {y, type, incy}, result, type, type), n, x, incx, y, \
               incy, result)                                                                                \
  }

#define REPRO_DOT_EX(symbol, I, Result)                                                                     \
  cublasStatus_t symbol(cublasHandle_t handle, I n, const void* x, Type xt, I incx, const void* y, Type yt, \
                        I incy, Result* result, Type rt, Type execution) {                                  \
    REPRO_BODY(symbol, dot(handle, n, {x, xt, incx}, {y, yt, incy}, result, rt, execution), n, x, xt, incx, \
               y, yt, incy, result, rt, execution)                                                          \
  }

#define REPRO_GROUPED(symbol, I, T)                                                                          \
  cublasStatus_t symbol(cublasHandle_t handle, const Op* ta, const Op* tb, const I* m, const I* n,           \
                        const I* k, const T* alpha, const T* const a[], const I* lda, const T* const b[],    \
                        const I* ldb, const T* beta, T* const c[], const I* ldc, I groups, const I* sizes) { \
    REPRO_BODY(symbol, grouped_gemm(), REPRO_FIRST, a, lda, b, ldb, beta, c, ldc, groups, sizes)             \
  }

#define REPRO_GROUPED_EX(symbol, I, Compute)                                                                 \
  cublasStatus_t symbol(cublasHandle_t handle, const Op* ta, const Op* tb, const I* m, const I* n,           \
                        const I* k, const void* alpha, const void* const a[], Type at, const I* lda,         \
                        const void* const b[], Type bt, const I* ldb, const void* beta, void* const c[],     \
                        Type ct, const I* ldc, I groups, const I* sizes, Compute compute) {                  \
    REPRO_BODY(symbol, grouped_gemm(), REPRO_FIRST, a, at, lda, b, bt, ldb, beta, c, ct, ldc, groups, sizes, \
               compute)                                                                                      \
  }

#define REPRO_BOTH_WIDTHS(Kind, symbol, ...) \
  Kind(symbol, int, __VA_ARGS__) Kind(symbol##_64, std::int64_t, __VA_ARGS__)

#define REPRO_ROUTINES_OF_TYPE(P, T, type)                                      \
  REPRO_BOTH_WIDTHS(REPRO_GEMM, cublas##P##gemm_v2, T, type)                    \
  REPRO_BOTH_WIDTHS(REPRO_GEMM_STRIDED, cublas##P##gemmStridedBatched, T, type) \
  REPRO_BOTH_WIDTHS(REPRO_GEMM_BATCHED, cublas##P##gemmBatched, T, type)        \
  REPRO_BOTH_WIDTHS(REPRO_GEMV, cublas##P##gemv_v2, T, type)

extern "C" {
// clang-format off
REPRO_ROUTINES_OF_TYPE(S, float, CUDA_R_32F)
REPRO_ROUTINES_OF_TYPE(D, double, CUDA_R_64F)
REPRO_ROUTINES_OF_TYPE(C, cuComplex, CUDA_C_32F)
REPRO_ROUTINES_OF_TYPE(Z, cuDoubleComplex, CUDA_C_64F)
REPRO_BOTH_WIDTHS(REPRO_GEMM, cublasHgemm, __half, CUDA_R_16F)
REPRO_BOTH_WIDTHS(REPRO_GEMM_STRIDED, cublasHgemmStridedBatched, __half, CUDA_R_16F)
REPRO_BOTH_WIDTHS(REPRO_GEMM_BATCHED, cublasHgemmBatched, __half, CUDA_R_16F)
REPRO_BOTH_WIDTHS(REPRO_SGEMM_EX, cublasSgemmEx, CUBLAS_COMPUTE_32F)
REPRO_BOTH_WIDTHS(REPRO_GEMM_EX, cublasGemmEx, cublasGemmAlgo_t)
REPRO_BOTH_WIDTHS(REPRO_GEMM_STRIDED_EX, cublasGemmStridedBatchedEx, cublasGemmAlgo_t)
REPRO_BOTH_WIDTHS(REPRO_GEMM_BATCHED_EX, cublasGemmBatchedEx, cublasGemmAlgo_t)
REPRO_BOTH_WIDTHS(REPRO_GROUPED, cublasSgemmGroupedBatched, float)
REPRO_BOTH_WIDTHS(REPRO_GROUPED, cublasDgemmGroupedBatched, double)
REPRO_BOTH_WIDTHS(REPRO_GROUPED_EX, cublasGemmGroupedBatchedEx, cublasComputeType_t)
REPRO_BOTH_WIDTHS(REPRO_DOT, cublasSdot_v2, float, CUDA_R_32F)
REPRO_BOTH_WIDTHS(REPRO_DOT, cublasDdot_v2, double, CUDA_R_64F)
REPRO_BOTH_WIDTHS(REPRO_DOT_EX, cublasDotEx, void)
// clang-format on

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algo, void* workspace, std::size_t workspace_bytes,
                              cudaStream_t stream) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  REPRO_BODY(
      cublasLtMatmul,
      lt_matmul(description, alpha, beta, {a, a_layout}, {b, b_layout}, {c, c_layout}, {d, d_layout}, stream),
      description, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algo, workspace,
      workspace_bytes, stream)
}
}

}  // namespace repro::dropin::cublas
// NOLINTEND(readability-*-name*,readability-identifier-naming,bugprone-macro-*,bugprone-multi-level-*)
