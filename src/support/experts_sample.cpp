#include "src/support/experts_sample.hpp"

#include <array>

#include "repro/gemm.hpp"
#include "src/core/fail.hpp"
#include "src/support/placed_matrix.hpp"

namespace repro::support {

std::string describe(const ExpertsSpec& spec) {
  return core::concatenate(spec.tokens, " tokens of ", spec.slots, " slots, ", spec.width, " wide, ",
                           name(spec.outputs), " by ", name(spec.weights), " to ", name(spec.out), ", ",
                           name(spec.values), " values in ", name(spec.storage), ", seed ", spec.seed);
}

ExpertsSample::ExpertsSample(const ExpertsSpec& description)
    : spec(description),
      outputs(spec.outputs, spec.tokens * spec.slots, spec.width, spec.storage),
      rows(DType::i32, spec.tokens, spec.slots, spec.storage),
      weights(spec.weights, spec.tokens, spec.slots, spec.storage),
      out(spec.out, spec.tokens, spec.width, spec.storage) {
  outputs.fill(spec.values, 2 * spec.seed);
  weights.fill(spec.values, 2 * spec.seed + 1);
  const std::int64_t count = spec.tokens * spec.slots;
  const std::vector<std::int64_t> order = random_order(count, spec.seed);
  const std::array<std::int64_t, 4> outside{-1, count, INT32_MIN, INT32_MAX};
  for (std::int64_t i = 0; i < count; ++i) {
    rows.set_bits(i / spec.slots, i % spec.slots, i % 7 == 6 ? outside[i / 7 % outside.size()] : order[i]);
  }
}

HostMatrix ExpertsSample::run(const Context& context, Device device) const {
  const std::array placed{PlacedMatrix(outputs, device), PlacedMatrix(rows, device),
                          PlacedMatrix(weights, device), PlacedMatrix(out, device)};
  combine_experts(context, placed[0].view(), placed[1].view(), placed[2].view(), placed[3].view());
  return placed[3].read();
}

}  // namespace repro::support
