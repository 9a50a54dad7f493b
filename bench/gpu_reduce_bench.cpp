#include "bench/cub_peer.hpp"
#include "bench/cublas_library.hpp"
#include "bench/gpu_bench.hpp"
#include "bench/gpu_timing.hpp"
#include "bench/reduce_workload.hpp"
#include "src/core/backend.hpp"

namespace repro::bench {
namespace {

using support::Reduction;

// Where cuBLAS lacks an operation, the one that reads the same bytes stands in: asum for sum, gemv for sums
// along an axis.
class CublasReductions : public CublasHandle {
 public:
  using CublasHandle::CublasHandle;

  [[nodiscard]] bool queue(const ReduceArguments& arguments) const {
    const auto& [operation, x, y, out] = arguments;
    REPRO_CUBLAS(cublasSetPointerMode_v2, handle_,
                 x.rows > 1 ? CUBLAS_POINTER_MODE_HOST : CUBLAS_POINTER_MODE_DEVICE);
    const auto length = static_cast<int>(x.cols);
    const cudaDataType type = type_of(x.dtype);
    const cudaDataType wide = x.dtype == DType::f64 ? CUDA_R_64F : CUDA_R_32F;
    if (x.rows > 1) {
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

// CUB's plain sum also stands in for asum and nrm2, which could only be slower.
ReducePeer cub_peer(cudaStream_t stream) {
  const auto scratch = std::make_shared<support::Buffer>(support::Device::cuda, std::size_t{1} << 20);
  return {"CUB", [scratch, stream](const ReduceArguments& arguments) {
            if (arguments.x.rows > 1) return false;
            support::check_cuda(cub_reduce(support::first_row(arguments.x),
                                           arguments.operation == Reduction::dot ? arguments.y.data : nullptr,
                                           arguments.out.data, scratch->data(), scratch->size(), stream));
            return true;
          }};
}

void time_case(const ReduceCase& timed, const std::vector<ReducePeer>& contenders, const Context& context,
               cudaStream_t stream, Report& report) {
  // As for GEMM's weights, the inputs rotate through 400 MB where 64 copies reach that.
  const auto copies = static_cast<int>(std::clamp<std::int64_t>(400'000'000 / timed.bytes_read(), 1, 64));
  const int calls = std::max(copies, 4);
  const ReduceWorkload workload(timed, support::Device::cuda, copies);
  std::vector<support::Graph> graphs;
  std::vector<Timing> timings;
  for (const ReducePeer& contender : contenders) {
    if (!contender.call(workload.arguments(0))) continue;  // A peer may load its kernel now.
    graphs.push_back(support::capture(stream, [&] {
      for (int call = 0; call < calls; ++call) contender.call(workload.arguments(call % copies));
    }));
    timings.push_back({contender.name, 0});
  }
  const std::vector<double> medians = median_microseconds(graphs, stream, 9);
  for (std::size_t i = 0; i < timings.size(); ++i) timings[i].microseconds = medians[i] / calls;
  report.add(workload.row(context, timings));
}

}  // namespace

void bench_reductions_on_gpu(const std::vector<ReduceCase>& cases, const GpuSettings& settings,
                             Report& report) {
  const support::Stream stream = first_stream();
  const Context context = Context::cuda(stream.get());
  core::Backend::of(context).tuning.overlap_launches = settings.overlap_launches;
  report.note("gpu", context.description());

  Mode mode = Mode::ordered;
  const auto ours = [&](const ReduceArguments& arguments) {
    call_repro(context, arguments, mode);
    return true;
  };
  std::vector<ReducePeer> contenders{{"repro", ours}, cub_peer(stream.get())};
  try {
    const auto cublas = std::make_shared<CublasReductions>(stream.get());
    report.note("cublas", cublas->version());
    contenders.push_back(
        {"cuBLAS", [cublas](const ReduceArguments& arguments) { return cublas->queue(arguments); }});
  } catch (const MissingPeer& error) {
    report.note("cublas", fmt::format("not timed ({})", error.what()));
  }
  for (const ReduceCase& timed : cases) {
    mode = timed.mode;
    time_case(timed, contenders, context, stream.get(), report);
  }
}

}  // namespace repro::bench
