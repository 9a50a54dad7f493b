// cuBLAS's handles, which the real library makes only on a GPU, and one routine for calls to be passed on to.
#include <cublas_v2.h>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace {

template <class T>
cublasStatus_t assign(T& target, T value) {
  target = value;
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) { return assign(*handle, new cublasContext); }

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return assign(handle->stream, stream);
}
cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  return assign(*stream, handle->stream);
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  return assign(handle->math, math);
}
cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* math) {
  return assign(*math, handle->math);
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  return assign(handle->pointer_mode, mode);
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return assign(*mode, handle->pointer_mode);
}

// For 1 x 1 x 1, alpha 1 and beta 0.
cublasStatus_t cublasCgemm(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                           const cuComplex*, const cuComplex* a, int, const cuComplex* b, int,
                           const cuComplex*, cuComplex* c, int) {
  return assign(*c, cuCmulf(*a, *b));
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
