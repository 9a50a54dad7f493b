// Every call on quantised weights can be captured.
#include "src/support/cuda_handles.hpp"
#include "tests/weights/weights_fixture.hpp"

namespace repro::tests {
namespace {

using WeightsGraphs = WeightsTest;
INSTANTIATE_TEST_SUITE_P(On, WeightsGraphs,
                         ::testing::Values(WeightsRun{Device::cuda, false}, WeightsRun{Device::cuda, true}),
                         ::testing::PrintToStringParamName());

TEST_P(WeightsGraphs, ReplayWithOtherActivationsAndGroups) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  for (const WeightFormat format : formats()) {
    for (const WeightsUse use : {WeightsUse::product, WeightsUse::grouped, WeightsUse::gather}) {
      WeightsSpec spec = usual_product(format, 40, 70, 512);
      spec.use = use;
      if (use != WeightsUse::product) std::tie(spec.matrices, spec.split_k) = std::tuple(4, 2);
      WeightsSample sample(spec);
      PlacedWeights placed(sample, Device::cuda);
      const support::Graph graph = support::capture(stream.get(), [&] {
        placed.pack(gpu);
        placed.call(gpu);
      });
      for (spec.seed = 2; spec.seed < 4; ++spec.seed) {
        const WeightsSample other(spec);
        sample.a = other.a;
        sample.indices = other.indices;
        for (support::PlacedMatrix* matrix : {&placed.a, &placed.indices, &placed.out}) matrix->reset();
        support::check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
        EXPECT_TRUE(same_bits(placed.out.read(), expected_result(sample, arithmetic()))) << describe(spec);
      }
    }
  }
}

}  // namespace
}  // namespace repro::tests
