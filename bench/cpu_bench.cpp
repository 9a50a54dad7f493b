#include "bench/cpu_bench.hpp"

#include <algorithm>
#include <set>

#include "bench/cpu_contest.hpp"
#include "bench/fill.hpp"
#include "repro/gemm.hpp"
#include "src/support/buffer.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::bench {
namespace {

// A layer's tensors in host memory, with normal values.
class HostLayer {
 public:
  HostLayer(const Layer& layer, DType input, DType output)
      : layer_(layer),
        input_(input),
        output_(output),
        x_(support::Device::cpu, most_rows() * layer.k * size_of(input)),
        weights_(support::Device::cpu, layer.n * layer.k * size_of(input)),
        y_(support::Device::cpu, most_rows() * layer.n * size_of(output)) {
    // An exact call is faster on short significands.
    const auto values = layer.mode == Mode::exact ? support::Values::fine_normal : support::Values::normal;
    fill(x_, {input, 1, values});
    fill(weights_, {input, 2, values});
  }

  [[nodiscard]] Call call(std::int64_t m) const {
    return {row_major(x_.data(), input_, m, layer_.k),
            layer_.weights_k_by_n ? row_major(weights_.data(), input_, layer_.k, layer_.n)
                                  : row_major(weights_.data(), input_, layer_.n, layer_.k).transposed(),
            row_major(y_.data(), output_, m, layer_.n),
            {.mode = layer_.mode, .arithmetic = layer_.arithmetic, .split_k = layer_.split_k}};
  }

  [[nodiscard]] std::span<std::byte> first_row() const {
    return {y_.data(), static_cast<std::size_t>(layer_.n * size_of(output_))};
  }

 private:
  [[nodiscard]] std::int64_t most_rows() const { return std::ranges::max(layer_.batch_sizes); }

  const Layer& layer_;
  DType input_;
  DType output_;
  support::Buffer x_;
  support::Buffer weights_;
  support::Buffer y_;
};

void bench_layer(const Layer& layer, const CpuContest& contest, Report& report) {
  const std::int64_t most_rows = std::ranges::max(layer.batch_sizes);
  const auto elements = static_cast<double>((most_rows + layer.n) * layer.k + most_rows * layer.n);
  support::require_host_memory(8 * elements, layer.name(most_rows));
  const HostLayer tensors(layer, layer.input, layer.output);
  // OpenBLAS has no narrower type than f32.
  const bool same_types = size_of(layer.input) >= 4 && layer.output == layer.input;
  std::optional<HostLayer> widened;
  if (contest.openblas && !same_types) widened.emplace(layer, DType::f32, DType::f32);

  std::set<std::uint64_t> results;
  for (const std::int64_t m : layer.batch_sizes) {
    const Call ours = tensors.call(m);
    std::vector<CpuContender> contenders{{"repro", [&] { ours.queue(contest.context); }}};
    if (contest.openblas) {
      const Call theirs = same_types ? ours : widened->call(m);
      contenders.push_back({"OpenBLAS", contest.openblas->gemm(theirs)});
      if (same_types && m == 1) contenders.push_back({"OpenBLAS gemv", contest.openblas->gemv(theirs)});
    }
    Row row{layer.name(m), m, layer.n, layer.k, time_in_turns(contenders)};
    row.by_fastest = same_types;
    std::ranges::sort(std::span(row.timings).subspan(1), {}, &Timing::microseconds);
    std::ranges::fill(tensors.first_row(), std::byte{0});
    ours.queue(contest.context);
    row.first_row_fingerprint = support::fingerprint(tensors.first_row());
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
