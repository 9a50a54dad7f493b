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
  const auto weights_in = [&](const void* data, DType dtype) {
    return layer.weights_k_by_n ? row_major(data, dtype, layer.k, layer.n)
                                : row_major(data, dtype, layer.n, layer.k).transposed();
  };
  const ConstMatrixView w = weights_in(weights.bits.data(), layer.input);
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
      const Call widened{row_major(x.widened.data(), m, layer.k),
                         weights_in(weights.widened.data(), DType::f32),
                         row_major(y.data(), m, layer.n),
                         {}};
      contenders.push_back({"OpenBLAS", contest.openblas->gemm(widened)});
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
