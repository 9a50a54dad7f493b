#include "bench/openblas.hpp"

#include "kernels/cpu/thread_pool.hpp"

namespace repro::bench {
namespace {

constexpr int kCblasRowMajor = 101;
constexpr int kCblasAsStored = 111;
constexpr int kCblasTransposed = 112;

// `prefix` is "cblas_s" or "cblas_d".
template <class Real>
std::function<void()> openblas_call(const SharedLibrary& library, const std::string& prefix,
                                    const ReduceArguments& arguments) {
  const ConstMatrixView x = arguments.x;
  const void* y = arguments.y.data;
  auto* out = static_cast<Real*>(arguments.out.data);
  const auto length = static_cast<int>(x.cols);
  if (arguments.is_matrix()) {
    using Gemv = void(int, int, int, int, Real, const void*, int, const void*, int, Real, Real*, int);
    const bool by_rows = x.col_stride == 1;
    const auto results = static_cast<int>(x.rows);
    const int pitch = by_rows ? length : results;
    return [=, gemv = library.find<Gemv>((prefix + "gemv").c_str())] {
      gemv(kCblasRowMajor, by_rows ? kCblasAsStored : kCblasTransposed, by_rows ? results : length, pitch, 1,
           x.data, pitch, y, 1, 0, out, 1);
    };
  }
  if (arguments.operation == support::Reduction::dot) {
    return [=, dot = library.find<Real(int, const void*, int, const void*, int)>((prefix + "dot").c_str())] {
      *out = dot(length, x.data, 1, y, 1);
    };
  }
  const std::string name = prefix + std::string(support::name(arguments.operation));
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
  using Sgemm =
      void(int, int, int, int, int, int, float, const void*, int, const void*, int, float, void*, int);
  const auto m = static_cast<int>(call.y.rows);
  const auto n = static_cast<int>(call.y.cols);
  const auto k = static_cast<int>(call.x.cols);
  const bool k_by_n = call.w.col_stride == 1;
  return [=, sgemm = library_.find<Sgemm>("cblas_sgemm")] {
    sgemm(kCblasRowMajor, kCblasAsStored, k_by_n ? kCblasAsStored : kCblasTransposed, m, n, k, 1, call.x.data,
          k, call.w.data, k_by_n ? n : k, 0, call.y.data, n);
  };
}

std::function<void()> OpenBlas::reduction(const ReduceArguments& arguments) const {
  return arguments.x.dtype == DType::f64 ? openblas_call<double>(library_, "cblas_d", arguments)
                                         : openblas_call<float>(library_, "cblas_s", arguments);
}

}  // namespace repro::bench
