#include "bench/cpu_bench.hpp"
#include "bench/cpu_contest.hpp"
#include "bench/reduce_workload.hpp"

namespace repro::bench {
namespace {

// asum stands in for sum. `prefix` is "cblas_s" or "cblas_d".
template <class Real>
std::function<void()> openblas_call(const SharedLibrary& library, const std::string& prefix,
                                    const ReduceArguments& arguments) {
  const ConstMatrixView x = arguments.x;
  const void* y = arguments.y.data;
  auto* out = static_cast<Real*>(arguments.out.data);
  const auto length = static_cast<int>(x.cols);
  if (x.rows > 1) {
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
  return [=, asum = library.find<Real(int, const void*, int)>((prefix + "asum").c_str())] {
    *out = asum(length, x.data, 1);
  };
}

}  // namespace

void bench_reductions_on_cpu(const std::vector<ReduceCase>& cases, int threads, Report& report) {
  const CpuContest contest(threads, report);
  for (const ReduceCase& timed : cases) {
    const ReduceWorkload workload(timed, support::Device::cpu, 1);
    const ReduceArguments arguments = workload.arguments(0);
    // Reading the clock takes as long as a short call.
    const int calls = timed.bytes_read() < 1'000'000 ? 100 : 1;
    std::vector<CpuContender> contenders{
        {"repro", [&] { call_repro(contest.context, arguments, timed.mode); }}};
    if (const auto& library = contest.openblas) {
      contenders.push_back({"OpenBLAS", timed.input == DType::f64
                                            ? openblas_call<double>(*library, "cblas_d", arguments)
                                            : openblas_call<float>(*library, "cblas_s", arguments)});
    }
    report.add(workload.row(contest.context, time_in_turns(contenders, calls)));
  }
}

}  // namespace repro::bench
