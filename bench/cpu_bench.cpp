#include "bench/cpu_bench.hpp"

#include <algorithm>
#include <set>

#include "bench/cpu_contest.hpp"
#include "kernels/arith/formats.hpp"
#include "repro/gemm.hpp"
#include "src/support/buffer.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {
namespace {

void openblas_multiply(const SharedLibrary& library, const Layer& layer, std::int64_t rows, const float* x,
                       const float* weights, float* y) {
  using Sgemm =
      void(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*, int);
  const auto n = static_cast<int>(layer.n);
  const auto k = static_cast<int>(layer.k);
  library.find<Sgemm>("cblas_sgemm")(
      kCblasRowMajor, kCblasAsStored, layer.weights_k_by_n ? kCblasAsStored : kCblasTransposed,
      static_cast<int>(rows), n, k, 1, x, k, weights, layer.weights_k_by_n ? n : k, 0, y, n);
}

// The same normal values in the input type and in f32.
struct Values {
  Values(std::int64_t count, DType dtype, std::uint64_t seed) : bits(count), widened(count) {
    support::RandomValues random(support::Values::normal, dtype, seed);
    for (std::int64_t i = 0; i < count; ++i) {
      bits[i] = static_cast<std::uint16_t>(random.next());
      widened[i] = arith::widen(bits[i], dtype);
    }
  }

  std::vector<std::uint16_t> bits;
  std::vector<float> widened;
};

void bench_layer(const Layer& layer, const CpuContest& contest, Report& report) {
  const std::int64_t most_rows = std::ranges::max(layer.batch_sizes);
  const auto elements = static_cast<double>((most_rows + layer.n) * layer.k + most_rows * layer.n);
  support::require_host_memory(6 * elements, layer.name(most_rows));
  const Values x(most_rows * layer.k, layer.input, 1);
  const Values weights(layer.n * layer.k, layer.input, 2);
  const ConstMatrixView w = layer.weights_k_by_n
                                ? row_major(weights.bits.data(), layer.input, layer.k, layer.n)
                                : row_major(weights.bits.data(), layer.input, layer.n, layer.k).transposed();
  std::vector<float> y(most_rows * layer.n);
  const auto first_row = [&](DType dtype) {
    return support::fingerprint(std::as_bytes(std::span(y)).first(layer.n * size_of(dtype)));
  };

  std::set<std::uint64_t> results;
  for (const std::int64_t m : layer.batch_sizes) {
    const auto ours = [&] {
      gemm(contest.context, row_major(x.bits.data(), layer.input, m, layer.k), w,
           row_major(y.data(), layer.output, m, layer.n), {.split_k = layer.split_k});
    };
    std::vector<CpuContender> contenders{{"repro", ours}};
    if (contest.openblas) {
      contenders.push_back({"OpenBLAS", [&] {
                              openblas_multiply(*contest.openblas, layer, m, x.widened.data(),
                                                weights.widened.data(), y.data());
                            }});
    }
    Row row{layer.name(m), m, layer.n, layer.k, time_in_turns(contenders)};
    std::ranges::fill(y, 0.0F);
    ours();
    row.first_row_fingerprint = first_row(layer.output);
    results.insert(row.first_row_fingerprint);
    report.add(row);
  }
  if (layer.batch_sizes.size() > 1) {
    report.add(DistinctResults{layer.n, layer.k, layer.batch_sizes.size(), {{"repro", results.size()}}});
  }
}

}  // namespace

void bench_on_cpu(const std::vector<Layer>& layers, int threads, Report& report) {
  const CpuContest contest(threads, report);
  for (const Layer& layer : layers) bench_layer(layer, contest, report);
}

}  // namespace repro::bench
