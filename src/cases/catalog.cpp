#include "src/cases/catalog.hpp"

#include <fmt/format.h>

#include "src/core/backend.hpp"

namespace repro::cases {

std::uint64_t fingerprint_on(const Case& which, const Context& context, Device device) {
  const PlacedCase placed = std::visit([&](const auto& spec) { return place(spec, device); }, which);
  placed.run(context);
  return fingerprint(placed.read());
}

std::string describe(const Case& which) {
  return std::visit([](const auto& spec) { return describe(spec); }, which);
}

std::vector<GoldenSet> golden_sets(const Context& context) {
  std::vector<GoldenSet> sets;
  const auto add = [&](const std::string& title, const auto& results) {
    if (results.empty()) return;
    sets.push_back({title, {}});
    for (const auto& golden : results) sets.back().results.push_back({golden.spec, golden.fingerprint});
  };
  using enum Arithmetic;
  const core::Gpu* const gpu = core::Backend::of(context).gpu();
  const auto has = [&](Arithmetic wanted) {
    return gpu == nullptr || wanted == ieee || wanted == gpu->arithmetic();
  };
  for (const Arithmetic arithmetic : {hopper, ampere, ieee, integer, hopper_f16, ampere_f16}) {
    std::vector products = golden_products(arithmetic);
    std::erase_if(products, [&](const Golden<SampleSpec>& golden) { return !offers(context, golden.spec); });
    add(fmt::format("the {} arithmetic", name(arithmetic)), products);
  }
  add("exact GEMM", golden_exact_products());
  add("combining experts", golden_experts());
  add("reductions, ordered and exact", golden_reductions());
  add("row reductions and activations", golden_rows());
  add("prefix sums, top-k, sampling and scattering", golden_selections());
  add("elementwise operations", golden_elementwise());
  add("rotary embeddings", golden_ropes());
  add("gathering rows", golden_gathers());
  add("rows in Q8_0", golden_q8_rows());
  for (const Arithmetic arithmetic : {hopper, ampere, ieee}) {
    if (has(arithmetic))
      add(fmt::format("attention in the {} arithmetic", name(arithmetic)), golden_attention(arithmetic));
  }
  add("attention in any order", golden_attention(integer));
  add("writing to a cache", golden_cache_writes());
  for (const Arithmetic arithmetic : {hopper, ampere}) {
    if (has(arithmetic))
      add(fmt::format("quantised weights in the {} arithmetic", name(arithmetic)),
          golden_weight_products(arithmetic));
  }
  add("products with GGUF's blocks", golden_weight_products(integer));
  add("decoding quantised weights", golden_weight_decodings());
  return sets;
}

}  // namespace repro::cases
