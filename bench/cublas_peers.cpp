#include "bench/cublas_peers.hpp"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <fmt/format.h>

#include <memory>

#include "bench/shared_library.hpp"

// Calls a function of `library_` by its declaration in the header, and checks its status.
#define REPRO_CUBLAS(function, ...) \
  check(#function, library_.find<decltype(function)>(#function)(__VA_ARGS__))

namespace repro::bench {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

void check(const char* function, cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(fmt::format("{} failed with status {}", function, static_cast<int>(status)));
  }
}

cudaDataType type_of(DType dtype) {
  return dtype == DType::bf16 ? CUDA_R_16BF : dtype == DType::f16 ? CUDA_R_16F : CUDA_R_32F;
}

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

// Handles live as long as the libraries do: until the process ends.
class Cublas {
 public:
  explicit Cublas(cudaStream_t stream) {
    REPRO_CUBLAS(cublasCreate_v2, &handle_);
    REPRO_CUBLAS(cublasSetStream_v2, handle_, stream);
    REPRO_CUBLAS(cublasSetWorkspace_v2, handle_, workspace_.data(), workspace_.size());
  }

  [[nodiscard]] std::string version() const {
    int version = 0;
    REPRO_CUBLAS(cublasGetVersion_v2, handle_, &version);
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  void queue(const Call& call) const {
    const ColumnMajor shape(call);
    check("cublasGemmEx", gemm_(handle_, shape.operation(), CUBLAS_OP_N, shape.m, shape.n, shape.k, &kOne,
                                call.w.data, type_of(call.w.dtype), shape.weight_stride, call.x.data,
                                type_of(call.x.dtype), shape.k, &kZero, call.y.data, type_of(call.y.dtype),
                                shape.m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

 private:
  // Spelled out, since the header overloads the name.
  using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                                const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

  SharedLibrary library_{fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR)};
  GemmEx* gemm_ = library_.find<GemmEx>("cublasGemmEx");  // found once, since its host time is measured
  support::Buffer workspace_{support::Device::cuda, std::size_t{32} << 20};
  cublasHandle_t handle_ = nullptr;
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
