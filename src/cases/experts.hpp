// A seeded `combine_experts`: its description and its inputs.
#pragma once

#include <string>

#include "src/cases/case.hpp"

namespace repro::cases {

struct ExpertsSpec {
  std::int64_t tokens = 0;
  std::int64_t slots = 0;
  std::int64_t width = 0;
  DType outputs = DType::bf16;
  DType weights = DType::f32;
  DType out = DType::f32;
  Values values = Values::fine_normal;
  Storage storage = Storage::rows;  // of all four matrices
  std::uint64_t seed = 1;
};

std::string describe(const ExpertsSpec& spec);
Cost cost(const ExpertsSpec& spec);
PlacedCase place(const ExpertsSpec& spec, Device device);

std::vector<Golden<ExpertsSpec>> golden_experts();

// The slots take the outputs' rows in a shuffled order, but every seventh is skipped.
struct ExpertsSample {
  explicit ExpertsSample(const ExpertsSpec& description);

  // For a context from `make_context`.
  [[nodiscard]] HostMatrix run(const Context& context, Device device) const;

  ExpertsSpec spec;
  HostMatrix outputs;
  HostMatrix rows;
  HostMatrix weights;
  HostMatrix out;
};

}  // namespace repro::cases
