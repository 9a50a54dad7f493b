#include "bench/peers/openblas.hpp"

#include "kernels/cpu/thread_pool.hpp"

namespace repro::bench {
namespace {

constexpr int kCblasRowMajor = 101;
constexpr int kCblasAsStored = 111;
constexpr int kCblasTransposed = 112;

template <class Real>
std::string cblas_name(std::string_view operation) {
  return (sizeof(Real) == 8 ? "cblas_d" : "cblas_s") + std::string(operation);
}

template <class Real>
std::function<void()> cblas_gemm(const SharedLibrary& library, const Call& call) {
  using Gemm = void(int, int, int, int, int, int, Real, const void*, int, const void*, int, Real, void*, int);
  const auto m = static_cast<int>(call.y.rows);
  const auto n = static_cast<int>(call.y.cols);
  const auto k = static_cast<int>(call.x.cols);
  const bool k_by_n = call.w.col_stride == 1;
  return [=, gemm = library.find<Gemm>(cblas_name<Real>("gemm").c_str())] {
    gemm(kCblasRowMajor, kCblasAsStored, k_by_n ? kCblasAsStored : kCblasTransposed, m, n, k, 1, call.x.data,
         k, call.w.data, k_by_n ? n : k, 0, call.y.data, n);
  };
}

template <class Real>
std::function<void()> cblas_reduction(const SharedLibrary& library, const ReduceArguments& arguments) {
  const ConstMatrixView x = arguments.x;
  const void* y = arguments.y.data;
  auto* out = static_cast<Real*>(arguments.out.data);
  const auto length = static_cast<int>(x.cols);
  if (takes_matrix(arguments.operation)) {
    using Gemv = void(int, int, int, int, Real, const void*, int, const void*, int, Real, void*, int);
    const bool by_rows = x.col_stride == 1;
    const auto results = static_cast<int>(x.rows);
    const int pitch = by_rows ? length : results;
    return [=, gemv = library.find<Gemv>(cblas_name<Real>("gemv").c_str())] {
      gemv(kCblasRowMajor, by_rows ? kCblasAsStored : kCblasTransposed, by_rows ? results : length, pitch, 1,
           x.data, pitch, y, 1, 0, out, 1);
    };
  }
  const std::string name = cblas_name<Real>(cases::name(arguments.operation));
  if (arguments.operation == cases::Reduction::dot) {
    return [=, dot = library.find<Real(int, const void*, int, const void*, int)>(name.c_str())] {
      *out = dot(length, x.data, 1, y, 1);
    };
  }
  return [=, reduce = library.find<Real(int, const void*, int)>(name.c_str())] {
    *out = reduce(length, x.data, 1);
  };
}

}  // namespace

OpenBlas::OpenBlas(int threads) {
  library_.find<void(int)>("openblas_set_num_threads")(threads > 0 ? threads : cpu::available_cores());
}

std::string OpenBlas::configuration() const { return library_.find<char*()>("openblas_get_config")(); }

std::function<void()> OpenBlas::gemm(const Call& call) const {
  return (call.x.dtype == DType::f64 ? cblas_gemm<double> : cblas_gemm<float>)(library_, call);
}

std::function<void()> OpenBlas::reduction(const ReduceArguments& arguments) const {
  return (arguments.x.dtype == DType::f64 ? cblas_reduction<double> : cblas_reduction<float>)(library_,
                                                                                              arguments);
}

}  // namespace repro::bench
