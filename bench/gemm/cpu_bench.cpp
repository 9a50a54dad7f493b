#include <algorithm>
#include <set>

#include "bench/benchmarks.hpp"
#include "bench/gemm/workload.hpp"
#include "bench/peers/cpu_contest.hpp"

namespace repro::bench {
namespace {

void bench_layer(const Layer& layer, const CpuContest& contest, Report& report) {
  const std::int64_t most_rows = std::ranges::max(layer.batch_sizes);
  const auto elements =
      static_cast<double>((most_rows + layer.spec.n) * layer.spec.k + most_rows * layer.spec.n);
  support::require_host_memory(8 * elements, layer.name(most_rows));
  Workload tensors(layer, most_rows, support::Device::cpu);
  // OpenBLAS has no narrower type than f32.
  const bool same_types = size_of(layer.spec.input) >= 4 && layer.spec.output == layer.spec.input;
  Layer in_f32 = layer;
  in_f32.spec.input = in_f32.spec.output = DType::f32;
  std::optional<Workload> widened;
  if (contest.openblas && !same_types) widened.emplace(in_f32, most_rows, support::Device::cpu);

  std::set<std::uint64_t> results;
  for (const std::int64_t m : layer.batch_sizes) {
    const Call ours = tensors.call(m);
    std::vector<CpuContender> contenders{{"repro", [&] { ours.queue(contest.context); }}};
    if (contest.openblas) {
      const Call theirs = same_types ? ours : widened->call(m);
      contenders.push_back({"OpenBLAS", contest.openblas->gemm(theirs)});
      const ReduceArguments gemv{cases::Reduction::gemv, theirs.w.transposed(), support::first_row(theirs.x),
                                 support::first_row(theirs.y)};
      if (m == 1) contenders.push_back({"OpenBLAS gemv", contest.openblas->reduction(gemv)});
    }
    Row row = layer.row(m, time_in_turns(contenders));
    row.by_fastest = same_types || m == 1;
    tensors.poison_first_row();
    ours.queue(contest.context);
    row.first_row_fingerprint = tensors.first_row_fingerprint();
    results.insert(row.first_row_fingerprint);
    report.add(row);
  }
  if (layer.batch_sizes.size() > 1) {
    report.add(
        DistinctResults{layer.spec.n, layer.spec.k, layer.batch_sizes.size(), {{"repro", results.size()}}});
  }
}

}  // namespace

void bench_on_cpu(const std::vector<Layer>& layers, int threads, Report& report) {
  const CpuContest contest(threads, report);
  for (const Layer& layer : layers) bench_layer(layer, contest, report);
}

}  // namespace repro::bench
