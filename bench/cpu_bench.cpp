#include "bench/cpu_bench.hpp"

#include <fmt/format.h>

#include <optional>
#include <set>
#include <thread>

#include "bench/shared_library.hpp"
#include "bench/timing.hpp"
#include "kernels/arith/formats.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "repro/gemm.hpp"
#include "src/support/buffer.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {
namespace {

class OpenBlas {
 public:
  explicit OpenBlas(int threads) { library_.find<void(int)>("openblas_set_num_threads")(threads); }

  [[nodiscard]] std::string description() const { return library_.find<char*()>("openblas_get_config")(); }

  void multiply(const Layer& layer, std::int64_t rows, const float* x, const float* weights, float* y) const {
    constexpr int kRowMajor = 101;
    constexpr int kAsStored = 111;
    constexpr int kTransposed = 112;
    const auto n = static_cast<int>(layer.n);
    const auto k = static_cast<int>(layer.k);
    sgemm_(kRowMajor, kAsStored, layer.weights_k_by_n ? kAsStored : kTransposed, static_cast<int>(rows), n, k,
           1, x, k, weights, layer.weights_k_by_n ? n : k, 0, y, n);
  }

 private:
  using Sgemm = void(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*,
                     int);
  SharedLibrary library_{"libopenblas.so.0"};
  Sgemm* sgemm_ = library_.find<Sgemm>("cblas_sgemm");
};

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

// The median of calls over a quarter of a second, after a pause in which the other contender's threads go to
// sleep.
double time_calls(const std::function<void()>& call) {
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  std::vector<double> times;
  for (double total = 0; total < 250'000; total += times.back()) times.push_back(wall_microseconds(call));
  return median(times);
}

void bench_layer(const Layer& layer, const Context& context, const std::optional<OpenBlas>& peer,
                 Report& report) {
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
    Row row{layer.name(m), m, layer.n, layer.k, {}};
    std::ranges::fill(y, 0.0F);
    row.timings.push_back({"repro", time_calls([&] {
                             gemm(context, row_major(x.bits.data(), layer.input, m, layer.k), w,
                                  row_major(y.data(), layer.output, m, layer.n), {.split_k = layer.split_k});
                           })});
    row.first_row_fingerprint = first_row(layer.output);
    results.insert(row.first_row_fingerprint);
    if (peer) {
      row.timings.push_back({"OpenBLAS", time_calls([&] {
                               peer->multiply(layer, m, x.widened.data(), weights.widened.data(), y.data());
                             })});
    }
    report.add(row);
  }
  if (layer.batch_sizes.size() > 1) {
    report.add(DistinctResults{layer.n, layer.k, layer.batch_sizes.size(), {{"repro", results.size()}}});
  }
}

}  // namespace

void bench_on_cpu(const std::vector<Layer>& layers, int threads, Report& report) {
  const Context context = Context::cpu({.threads = threads});
  report.note("cpu", context.description());
  std::optional<OpenBlas> peer;
  try {
    peer.emplace(threads > 0 ? threads : cpu::available_cores());
    report.note("openblas", peer->description());
  } catch (const MissingPeer& error) {
    report.note("openblas", fmt::format("not timed ({})", error.what()));
  }
  for (const Layer& layer : layers) bench_layer(layer, context, peer, report);
}

}  // namespace repro::bench
