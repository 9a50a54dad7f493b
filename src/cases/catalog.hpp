// The cases of all operations as one type, and all golden results.
#pragma once

#include <variant>

#include "src/cases/attention.hpp"
#include "src/cases/cache.hpp"
#include "src/cases/elementwise.hpp"
#include "src/cases/embeddings.hpp"
#include "src/cases/experts.hpp"
#include "src/cases/gemm.hpp"
#include "src/cases/q8_0.hpp"
#include "src/cases/reduce.hpp"
#include "src/cases/rows.hpp"
#include "src/cases/selection.hpp"
#include "src/cases/weights/weights.hpp"

namespace repro::cases {

using Case = std::variant<SampleSpec, ExpertsSpec, ReductionCase, RowsSpec, SelectionSpec, AttentionSpec,
                          CacheSpec, ElementwiseSpec, RopeSpec, GatherSpec, Q8RowsSpec, WeightsSpec>;

// Places the case, runs it and reads it. The context is from `make_context`.
std::uint64_t fingerprint_on(const Case& which, const Context& context, Device device);

std::string describe(const Case& which);

// The tests hold the reference, the CPU and the GPU to these, and the self-test holds the user's machine.
struct GoldenSet {
  std::string title;
  std::vector<Golden<Case>> results;
};

// Those that the context offers. A CPU offers all.
std::vector<GoldenSet> golden_sets(const Context& context);

}  // namespace repro::cases
