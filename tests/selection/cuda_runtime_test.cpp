// In graphs, and with little scratch.
#include "src/support/cuda_handles.hpp"
#include "tests/selection/selection_testing.hpp"

namespace repro::tests {
namespace {

using namespace cases;

using SelectionRuntime = OnGpu<SelectionTest>;

TEST_F(SelectionRuntime, AGraphReplaysWithOtherInputs) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  for (SelectionSpec spec : std::initializer_list<SelectionSpec>{{PrefixSums{}, 1, 50000},
                                                                 {Variances{}, 2, 50000},
                                                                 {TopK{9000}, 2, 9000},
                                                                 {Draws{}, 3, 70000},
                                                                 {Scattering{100}, 5000, 16},
                                                                 {ExpertSort{16}, 100, 4}}) {
    SelectionSample sample(spec);
    PlacedSelection placed(sample, Device::cuda);
    const support::Graph graph =
        support::capture(stream.get(), [&] { placed.call(SelectionFunctions::on(gpu)); });
    for (spec.seed = 2; spec.seed < 5; ++spec.seed) {
      const SelectionSample other(spec);
      std::ranges::copy(other.inputs, sample.inputs.begin());
      placed.reset();
      support::check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
      ASSERT_TRUE(same_outputs(placed.read(), model_results(sample))) << describe(spec);
    }
  }
}

TEST_F(SelectionRuntime, TheStatedScratchIsEnough) {
  const auto run_within = [](const SelectionSpec& spec, std::size_t bytes) {
    const Buffer scratch(Device::cuda, bytes);
    const PlacedCase placed = place(spec, Device::cuda);
    placed.run(Context::cuda(nullptr, {.scratch = Scratch{scratch.data(), bytes}}));
    EXPECT_TRUE(same_outputs(placed.read(), model_results(SelectionSample(spec)))) << describe(spec);
  };
  run_within({PrefixSums{}, 1, 50000}, 1);
  run_within({Variances{}, 1, 50000}, 1);
  run_within({Draws{}, 2, 50000}, 1);
  run_within({TopK{5000}, 5, 5000}, 16 * 5000 + 256);
  run_within({TopK{5000}, 5, 5000}, 40 * 5000);
  run_within({Scattering{10}, 5000, 4}, 17 * 5000 + 1024);
  EXPECT_THAT([&] { run_within({TopK{5000}, 5, 5000}, 5000); },
              fails_with(Status::scratch_too_small, "top_k"));
}

}  // namespace
}  // namespace repro::tests
