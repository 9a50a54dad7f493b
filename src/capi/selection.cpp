#include "repro/selection.hpp"

#include "repro/scatter.hpp"
#include "src/capi/boundary.hpp"

using namespace repro::capi;

repro_status repro_top_k(const repro_context* context, const repro_top_k_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_top_k_args, ascending));
    const bool ascending = in_range(given.ascending, 0, 1, "ascending") == 1;
    repro::top_k(context_of(context), view_of(given.x, "x"), view_of(given.values, "values"),
                 indices_of(given.columns, "columns"),
                 ascending ? repro::SortOrder::ascending : repro::SortOrder::descending);
  });
}

repro_status repro_sample(const repro_context* context, const repro_sample_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_sample_args, temperatures));
    repro::SamplingOptions options{.temperature = given.temperature,
                                   .top_k = given.top_k,
                                   .top_p = given.top_p,
                                   .min_p = given.min_p,
                                   .temperatures = optional_view_of(given.temperatures, "temperatures"),
                                   .top_ps = optional_view_of(given.top_ps, "top_ps"),
                                   .min_ps = optional_view_of(given.min_ps, "min_ps"),
                                   .logprobs = optional_view_of(given.logprobs, "logprobs")};
    if (is_present(given.top_ks)) options.top_ks = indices_of(given.top_ks, "top_ks");
    repro::sample(context_of(context), view_of(given.logits, "logits"), indices_of(given.seeds, "seeds"),
                  indices_of(given.positions, "positions"), indices_of(given.tokens, "tokens"), options);
  });
}

repro_status repro_scatter_add(const repro_context* context, const repro_scatter_add_args* args) {
  return guarded([&] {
    const auto given = read(args);
    repro::scatter_add(context_of(context), view_of(given.source, "source"),
                       indices_of(given.indices, "indices"), view_of(given.out, "out"));
  });
}

repro_status repro_sort_by_expert(const repro_context* context, const repro_sort_by_expert_args* args) {
  return guarded([&] {
    const auto given = read(args);
    repro::sort_by_expert(context_of(context), indices_of(given.experts, "experts"),
                          {indices_of(given.tokens, "tokens"), view_of(given.group_ends, "group_ends"),
                           view_of(given.rows, "rows")});
  });
}
