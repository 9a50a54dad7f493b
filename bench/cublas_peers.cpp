#include "bench/cublas_peers.hpp"

#include <cublasLt.h>

#include <memory>

#include "bench/cublas_library.hpp"

namespace repro::bench {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

// cuBLAS is column-major, so it computes y transposed: the weights are its first operand.
struct ColumnMajor {
  explicit ColumnMajor(const Call& call)
      : m(static_cast<int>(call.y.cols)),
        n(static_cast<int>(call.y.rows)),
        k(static_cast<int>(call.x.cols)),
        transposed(call.w.col_stride != 1),
        weight_stride(transposed ? k : m) {}

  [[nodiscard]] cublasOperation_t operation() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

  int m, n, k;
  bool transposed;
  int weight_stride;
};

class Cublas : public CublasHandle {
 public:
  using CublasHandle::CublasHandle;

  void queue(const Call& call) const {
    const ColumnMajor shape(call);
    check_cublas(
        "cublasGemmEx",
        gemm_(handle_, shape.operation(), CUBLAS_OP_N, shape.m, shape.n, shape.k, &kOne, call.w.data,
              type_of(call.w.dtype), shape.weight_stride, call.x.data, type_of(call.x.dtype), shape.k, &kZero,
              call.y.data, type_of(call.y.dtype), shape.m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }
};

class CublasLt {
 public:
  explicit CublasLt(cudaStream_t stream) : stream_(stream) { REPRO_CUBLAS(cublasLtCreate, &handle_); }

  void queue(const Call& call) const {
    const ColumnMajor shape(call);
    const cublasOperation_t operation = shape.operation();
    cublasLtMatmulDescOpaque_t product{};
    REPRO_CUBLAS(cublasLtMatmulDescInit_internal, &product, sizeof product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    REPRO_CUBLAS(cublasLtMatmulDescSetAttribute, &product, CUBLASLT_MATMUL_DESC_TRANSA, &operation,
                 sizeof operation);
    auto w = layout(call.w.dtype, shape.weight_stride, shape.transposed ? shape.m : shape.k);
    auto x = layout(call.x.dtype, shape.k, shape.n);
    auto y = layout(call.y.dtype, shape.m, shape.n);
    REPRO_CUBLAS(cublasLtMatmul, handle_, &product, &kOne, call.w.data, &w, call.x.data, &x, &kZero,
                 call.y.data, &y, call.y.data, &y, nullptr, nullptr, 0, stream_);
  }

 private:
  [[nodiscard]] cublasLtMatrixLayoutOpaque_t layout(DType dtype, int rows, int cols) const {
    cublasLtMatrixLayoutOpaque_t dense{};
    REPRO_CUBLAS(cublasLtMatrixLayoutInit_internal, &dense, sizeof dense, type_of(dtype), rows, cols, rows);
    return dense;
  }

  SharedLibrary library_{fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)};
  cudaStream_t stream_;
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

CublasPeers load_cublas(cudaStream_t stream) {
  const auto lt = std::make_shared<CublasLt>(stream);
  const auto cublas = std::make_shared<Cublas>(stream);
  return {cublas->version(),
          {{"cuBLAS", [cublas](const Call& call) { cublas->queue(call); }},
           {"cuBLASLt", [lt](const Call& call) { lt->queue(call); }}}};
}

}  // namespace repro::bench
