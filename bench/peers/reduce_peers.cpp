#include "bench/peers/reduce_peers.hpp"

#include "bench/peers/cub_peer.hpp"
#include "bench/peers/cublas_library.hpp"
#include "src/support/cuda_handles.hpp"

namespace repro::bench {
namespace {

using cases::Reduction;

class CublasReductions : public CublasHandle {
 public:
  using CublasHandle::CublasHandle;

  [[nodiscard]] bool queue(const ReduceArguments& arguments) const {
    const auto& [operation, x, y, out] = arguments;
    REPRO_CUBLAS(cublasSetPointerMode_v2, handle_,
                 takes_matrix(arguments.operation) ? CUBLAS_POINTER_MODE_HOST : CUBLAS_POINTER_MODE_DEVICE);
    const auto length = static_cast<int>(x.cols);
    const cudaDataType type = type_of(x.dtype);
    const cudaDataType wide = x.dtype == DType::f64 ? CUDA_R_64F : CUDA_R_32F;
    if (takes_matrix(arguments.operation)) {
      queue_gemv(arguments);
    } else if (operation == Reduction::dot) {
      REPRO_CUBLAS(cublasDotEx, handle_, length, x.data, type, 1, y.data, type, 1, out.data, type, wide);
    } else if (operation == Reduction::nrm2) {
      REPRO_CUBLAS(cublasNrm2Ex, handle_, length, x.data, type, 1, out.data, type, wide);
    } else if (type == wide) {
      REPRO_CUBLAS(cublasAsumEx, handle_, length, x.data, type, 1, out.data, type, wide);
    } else {
      return false;
    }
    return true;
  }

 private:
  void queue_gemv(const ReduceArguments& arguments) const {
    const auto& [operation, x, y, out] = arguments;
    const bool by_rows = x.col_stride == 1;
    const cublasOperation_t turn = by_rows ? CUBLAS_OP_T : CUBLAS_OP_N;
    const auto results = static_cast<int>(x.rows);
    const auto length = static_cast<int>(x.cols);
    const int pitch = by_rows ? length : results;
    const auto typed = [&]<class Real>(const char* name, Real one) {
      using Gemv = cublasStatus_t(cublasHandle_t, cublasOperation_t, int, int, const Real*, const void*, int,
                                  const void*, int, const Real*, void*, int);
      const Real zero = 0;
      check_cublas(name, library_.find<Gemv>(name)(handle_, turn, pitch, by_rows ? results : length, &one,
                                                   arguments.x.data, pitch, arguments.y.data, 1, &zero,
                                                   arguments.out.data, 1));
    };
    if (x.dtype == DType::f64) return typed("cublasDgemv_v2", 1.0);
    if (x.dtype == DType::f32) return typed("cublasSgemv_v2", 1.0F);
    const float one = 1;
    const float zero = 0;
    const cudaDataType type = type_of(x.dtype);
    check_cublas("cublasGemmEx", gemm_(handle_, turn, CUBLAS_OP_N, results, 1, length, &one, x.data, type,
                                       pitch, y.data, type, length, &zero, out.data, type, results,
                                       CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }
};

}  // namespace

ReducePeer cub_peer(cudaStream_t stream) {
  const auto scratch = std::make_shared<support::Buffer>(support::Device::cuda, std::size_t{1} << 20);
  return {"CUB", [scratch, stream](const ReduceArguments& arguments) {
            if (takes_matrix(arguments.operation)) return false;
            support::check_cuda(cub_reduce(support::first_row(arguments.x),
                                           arguments.operation == Reduction::dot ? arguments.y.data : nullptr,
                                           arguments.out.data, scratch->data(), scratch->size(), stream));
            return true;
          }};
}

std::string load_cublas_reductions(std::optional<ReducePeer>& peer, cudaStream_t stream) {
  return version_or_note([&] {
    const auto cublas = std::make_shared<CublasReductions>(stream);
    peer =
        ReducePeer{"cuBLAS", [cublas](const ReduceArguments& arguments) { return cublas->queue(arguments); }};
    return cublas->version();
  });
}

}  // namespace repro::bench
