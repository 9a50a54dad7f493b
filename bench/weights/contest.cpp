#include "bench/weights/contest.hpp"

#include <fmt/format.h>

#include <set>

#include "bench/gemm/workload.hpp"
#include "bench/harness/fill.hpp"
#include "bench/weights/packed_copies.hpp"
#include "src/cases/weights/ways.hpp"

namespace repro::bench {
namespace {

using support::Device;

// One format's tensors for one layer.
class QuantisedLayer {
 public:
  QuantisedLayer(const TimedWeights& timed, const Layer& layer, int copies, const WeightsContest& contest)
      : spec_(in_layer(timed.spec, layer)),
        batch_sizes_(timed.batch_sizes.begin(), timed.batch_sizes.end()),
        context_(contest.context),
        weights_(spec_, copies, context_, contest.device),
        x_(contest.device, *batch_sizes_.rbegin() * spec_.k * size_of(spec_.input)),
        y_(contest.device, *batch_sizes_.rbegin() * spec_.n * size_of(spec_.output)) {
    fill(x_, {spec_.input, 1});
  }

  [[nodiscard]] bool has_batch_size(std::int64_t m) const { return batch_sizes_.contains(m); }

  // The first is the context's own choice.
  [[nodiscard]] std::vector<cases::Way> ways(std::int64_t m) const {
    const core::Backend& backend = core::Backend::of(context_);
    if (backend.gpu() == nullptr) return cases::cpu_ways();
    return cases::gpu_ways(core::weight_product_call(backend, x(m), weights_.at(0), y(m), {}, {}).problem,
                           *backend.gpu());
  }

  [[nodiscard]] WeightsContest::Entrant entrant(std::int64_t m, const cases::Way& way) const {
    return {"repro", [this, m, forced = way.tuning](int copy) {
              core::Tuning& tuning = core::Backend::of(context_).tuning;
              const core::Tuning usual = tuning;
              std::tie(tuning.plan, tuning.cpu_target) = std::tie(forced.plan, forced.cpu_target);
              gemm(context_, x(m), weights_.at(copy), y(m));
              tuning = usual;
            }};
  }

  // It runs the call once more, for its bits.
  Row row(std::int64_t m, const cases::Way& way, std::vector<Timing> timings) {
    std::vector first_row(spec_.n * size_of(spec_.output), std::byte{0xFF});
    y_.write(first_row);
    entrant(m, way).queue(0);
    y_.read(first_row);
    const std::uint64_t fingerprint = *results_.insert(support::fingerprint(first_row)).first;
    return {fmt::format("M={} N={} K={} {}", m, spec_.n, spec_.k, name_of_weights(spec_)),
            m,
            spec_.n,
            spec_.k,
            std::move(timings),
            way.name,
            fingerprint};
  }

  [[nodiscard]] DistinctResults distinct_results() const {
    return {spec_.n, spec_.k, batch_sizes_.size(), {{name_of_weights(spec_), results_.size()}}};
  }

 private:
  static cases::WeightsSpec in_layer(cases::WeightsSpec spec, const Layer& layer) {
    std::tie(spec.n, spec.k) = std::tie(layer.spec.n, layer.spec.k);
    return spec;
  }

  [[nodiscard]] MatrixView x(std::int64_t m) const { return row_major(x_.data(), spec_.input, m, spec_.k); }
  [[nodiscard]] MatrixView y(std::int64_t m) const { return row_major(y_.data(), spec_.output, m, spec_.n); }

  cases::WeightsSpec spec_;
  std::set<std::int64_t> batch_sizes_;
  const Context& context_;
  PackedCopies weights_;
  support::Buffer x_;
  support::Buffer y_;
  std::set<std::uint64_t> results_;
};

// All formats take turns with one timing of each peer.
void time_beside_peers(std::vector<QuantisedLayer>& formats, const Workload& plain, std::int64_t m,
                       int copies, const WeightsContest& contest, Report& report) {
  std::vector<WeightsContest::Entrant> entrants;
  for (const WeightsContest::Peer& peer : contest.peers) {
    entrants.push_back({peer.name, [&](int copy) { peer.queue(plain.call(m, copy)); }});
    // It may load its kernel now.
    entrants.back().queue(0);
  }
  for (const QuantisedLayer& format : formats) {
    if (format.has_batch_size(m)) entrants.push_back(format.entrant(m, format.ways(m).front()));
  }
  const std::vector<Timing> timings = contest.time(entrants, copies, false);
  auto ours = timings.begin() + std::ssize(contest.peers);
  for (QuantisedLayer& format : formats) {
    if (!format.has_batch_size(m)) continue;
    std::vector of_row{*ours++};
    std::copy_n(timings.begin(), contest.peers.size(), std::back_inserter(of_row));
    report.add(format.row(m, format.ways(m).front(), of_row));
  }
}

void time_every_plan(QuantisedLayer& format, std::int64_t m, int calls, const WeightsContest& contest,
                     Report& report) {
  const std::vector<cases::Way> ways = format.ways(m);
  std::vector<WeightsContest::Entrant> entrants(ways.size());
  for (std::size_t i = 0; i < ways.size(); ++i) entrants[i] = format.entrant(m, ways[i]);
  const std::vector<Timing> timings = contest.time(entrants, calls, true);
  for (std::size_t i = 0; i < ways.size(); ++i) {
    Row row = format.row(m, ways[i], {timings[i]});
    row.name = fmt::format("{}, {}", row.name, row.plan);
    report.add(row);
  }
}

void bench_weights_of_layer(const WeightsSuite& suite, Layer layer, bool every_plan,
                            const WeightsContest& contest, Report& report) {
  std::set<std::int64_t> batch_sizes;
  for (const TimedWeights& timed : suite.weights)
    batch_sizes.insert(timed.batch_sizes.begin(), timed.batch_sizes.end());
  const std::int64_t most_rows = *batch_sizes.rbegin();
  const auto weights = static_cast<double>(layer.spec.n * layer.spec.k);
  support::require_host_memory(8 * (weights + static_cast<double>(most_rows * (layer.spec.n + layer.spec.k))),
                               layer.name(most_rows));
  // As in a Workload, but the 400 MB are of 4-bit weights.
  layer.least_weights = static_cast<int>(std::clamp(800e6 / weights, 8.0, 64.0));
  const int copies = contest.device == Device::cuda ? layer.least_weights : 1;
  std::vector<QuantisedLayer> formats;
  formats.reserve(suite.weights.size());
  for (const TimedWeights& timed : suite.weights) formats.emplace_back(timed, layer, copies, contest);

  if (every_plan) {
    // A long call gains little from the cache, and a plan that suits it badly takes very long.
    constexpr double kProductsInTurn = 5e10;
    for (QuantisedLayer& format : formats) {
      for (const std::int64_t m : batch_sizes) {
        const double calls =
            std::clamp<double>(kProductsInTurn / weights / static_cast<double>(m), 1, copies);
        if (format.has_batch_size(m)) time_every_plan(format, m, static_cast<int>(calls), contest, report);
      }
    }
  } else {
    const Workload plain(layer, most_rows, contest.device);
    for (const std::int64_t m : batch_sizes) time_beside_peers(formats, plain, m, copies, contest, report);
  }
  for (const QuantisedLayer& format : formats) report.add(format.distinct_results());
}

}  // namespace

void bench_weights(const WeightsSuite& suite, bool every_plan, const WeightsContest& contest,
                   Report& report) {
  for (const Layer& layer : suite.layers) bench_weights_of_layer(suite, layer, every_plan, contest, report);
}

}  // namespace repro::bench
