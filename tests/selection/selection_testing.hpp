// What the tests of statistics, selection and scattering share.
#pragma once

#include "reference/selection_model.hpp"
#include "src/cases/selection.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::tests {

using cases::SelectionSample;
using cases::SelectionSpec;

inline Outputs model_results(const SelectionSample& sample) {
  using namespace reference;
  const cases::PlacedSelection placed(sample, Device::cpu);
  placed.call({model_prefix_sum, model_variance, model_vector_norm, model_top_k, model_sample,
               model_scatter_add, model_sort_by_expert});
  return placed.read();
}

// Any function, types, layout and values, with at most about this many elements.
inline SelectionSpec random_selection_spec(std::uint64_t seed, std::int64_t elements) {
  std::mt19937_64 random(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
  // Small sizes are as likely as large ones.
  const auto up_to = [&](std::int64_t most) {
    const std::int64_t shift = below(static_cast<std::int64_t>(std::bit_width<std::uint64_t>(most)));
    return 1 + below(most >> shift);
  };
  constexpr std::array kTypes{DType::f16, DType::bf16, DType::f32, DType::f64};
  SelectionSpec spec;
  spec.cols = up_to(elements);
  spec.rows = up_to(std::min<std::int64_t>(elements / spec.cols, 40));
  spec.input = kTypes[below(4)];
  spec.output = below(2) == 0 ? spec.input : kTypes[below(4)];
  spec.values = static_cast<Values>(below(static_cast<int>(Values::fine_normal) + 1));
  spec.storage = below(2) == 0 ? Storage::rows : static_cast<Storage>(below(8));
  spec.indices = static_cast<IndexType>(below(2));
  spec.seed = seed;
  switch (seed % 7) {
    case 0: spec.function = cases::PrefixSums{spec.input == spec.output && below(2) == 0}; break;
    case 1: spec.function = cases::Variances{0.5 * static_cast<double>(below(5)), below(2) == 0}; break;
    case 2: spec.function = cases::Norms{static_cast<VectorNorm>(below(3))}; break;
    case 3:
      spec.function =
          cases::TopK{below(3) == 0 ? spec.cols : up_to(spec.cols), static_cast<SortOrder>(below(2))};
      break;
    case 4:
      spec.function = cases::Draws{};
      spec.input = kTypes[below(3)];
      break;
    case 5:
      if (below(4) != 0) std::swap(spec.rows, spec.cols);
      spec.function = cases::Scattering{up_to(elements / spec.cols)};
      break;
    default: std::swap(spec.rows, spec.cols); spec.function = cases::ExpertSort{up_to(40)};
  }
  return spec;
}

class SelectionTest : public DeviceTest {
 protected:
  [[nodiscard]] Outputs run(const SelectionSample& sample) const {
    const cases::PlacedSelection placed(sample, device());
    placed.call(cases::SelectionFunctions::on(context()));
    return placed.read();
  }

  void expect_models_bits(const SelectionSample& sample) const {
    EXPECT_TRUE(same_outputs(run(sample), model_results(sample))) << describe(sample.spec);
  }
  void expect_models_bits(const SelectionSpec& spec) const { expect_models_bits(SelectionSample(spec)); }
};

}  // namespace repro::tests
