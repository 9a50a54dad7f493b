#include <fstream>
#include <nlohmann/json.hpp>

#include "bench/tune/tune.hpp"
#include "src/support/output_file.hpp"

namespace repro::arith {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Runs, k, leaf_length, count, leaf_levels)
}

namespace repro::core {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, name, capability, forgoes_wgmma, sms, shared_bytes_per_sm,
                                   dram_bytes_per_ns, resident_clusters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(GemmShape, m, n, k, runs, a, b, output_bytes, bulk_stores,
                                                bulk_stores_if_swapped, family, scale_spans, products,
                                                grouped, turned_stores, straddles, piece_stores, reads_c,
                                                widens)
}  // namespace repro::core

namespace repro::bench {

void write_timings(const std::filesystem::path& path, const std::vector<TimedCase>& cases) {
  std::string text;
  for (const TimedCase& timed : cases) {
    nlohmann::json line{{"name", timed.name}, {"gpu", timed.gpu}, {"shape", timed.shape}};
    for (const auto& [plan, ns] : timed.plans) line["ns"][core::describe(plan)] = std::lround(ns);
    text += line.dump() + "\n";
  }
  support::write_file(path, {std::as_bytes(std::span(text))});
}

std::vector<TimedCase> read_timings(const std::filesystem::path& path) {
  std::vector<TimedCase> cases;
  std::ifstream file(path);
  for (std::string text; std::getline(file, text);) {
    const auto line = nlohmann::json::parse(text);
    TimedCase timed{line.at("name"), line.at("gpu"), line.at("shape"), {}};
    const nlohmann::json& times = line.at("ns");
    core::for_each_candidate(timed.shape, timed.gpu, core::kernel_for(timed.shape, timed.gpu),
                             [&](const cuda::GemmPlan& plan) {
                               const auto found = times.find(core::describe(plan));
                               if (found != times.end()) timed.plans.push_back({plan, *found});
                             });
    if (!timed.plans.empty()) cases.push_back(std::move(timed));
  }
  return cases;
}

}  // namespace repro::bench
