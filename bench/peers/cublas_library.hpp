// cuBLAS, loaded at run time. Handles live as long as the library does: until the process ends.
#pragma once

#include <cublas_v2.h>
#include <fmt/format.h>

#include <array>

#include "bench/peers/shared_library.hpp"
#include "repro/dtype.hpp"
#include "src/support/buffer.hpp"

// Calls a function of `library_` by its declaration in the header, and checks its status.
#define REPRO_CUBLAS(function, ...) \
  check_cublas(#function, library_.find<decltype(function)>(#function)(__VA_ARGS__))

namespace repro::bench {

inline void check_cublas(const char* function, cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(fmt::format("{} failed with status {}", function, static_cast<int>(status)));
  }
}

inline cudaDataType type_of(DType dtype) {
  constexpr std::array kTypes{CUDA_R_16F,     CUDA_R_16BF,    CUDA_R_32F, CUDA_R_64F,
                              CUDA_R_8F_E4M3, CUDA_R_8F_E5M2, CUDA_R_8I,  CUDA_R_32I};
  return kTypes.at(static_cast<std::size_t>(dtype));
}

class CublasHandle {
 public:
  explicit CublasHandle(cudaStream_t stream) {
    REPRO_CUBLAS(cublasCreate_v2, &handle_);
    REPRO_CUBLAS(cublasSetStream_v2, handle_, stream);
    REPRO_CUBLAS(cublasSetWorkspace_v2, handle_, workspace_.data(), workspace_.size());
  }

  [[nodiscard]] std::string version() const {
    int version = 0;
    REPRO_CUBLAS(cublasGetVersion_v2, handle_, &version);
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

 protected:
  // Spelled out, since the header overloads the name.
  using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                                const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

  SharedLibrary library_{fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR)};
  GemmEx* gemm_ = library_.find<GemmEx>("cublasGemmEx");  // found once, since its host time is measured
  support::Buffer workspace_{support::Device::cuda, std::size_t{32} << 20};
  cublasHandle_t handle_ = nullptr;
};

}  // namespace repro::bench
