// Operations on rows with every kind of plan, in graphs, and past 32-bit offsets.
#include "kernels/rows/cuda/plan.hpp"
#include "src/core/backend.hpp"
#include "src/support/cuda_handles.hpp"
#include "src/support/placed_matrix.hpp"
#include "tests/rows/rows_testing.hpp"

namespace repro::tests {
namespace {

using RowsOnGpu = OnGpu<RowsTest>;

cuda::RowsPlan random_rows_plan(const RowsSpec& spec, bool has_clusters) {
  std::mt19937_64 random(spec.seed + 1);
  const auto power_of_two = [&](int limit) { return 1 << random() % std::bit_width<unsigned>(limit); };
  const auto is_dense = [](Storage storage) {
    return storage == Storage::rows || storage == Storage::packed_rows;
  };
  const int max_blocks = has_clusters ? cuda::kMaxTeamBlocks : 1;
  cuda::RowsPlan plan{spec.working_type() == DType::f64 ? cuda::kF64Tile : cuda::kStridedTile,
                      power_of_two(32)};
  if (plan.tile != cuda::kF64Tile && is_dense(spec.x) && is_dense(spec.out) && spec.length % 4 == 0)
    plan.tile = is_activation(spec.function) || (spec.function > RowFunction::argmax && random() % 2 == 0)
                    ? cuda::kThinTile
                    : cuda::kFatTile;
  if (plan.tile == cuda::kFatTile && spec.function == RowFunction::safe_softmax) plan.tile = cuda::kOddTile;
  if (is_activation(spec.function)) {
    plan.warps = power_of_two(cuda::kMaxTeamWarps);
    plan.blocks = static_cast<int>(arith::ceil_div(spec.length * spec.rows * spec.stack.count, plan.span()));
    return plan;
  }
  plan.blocks = power_of_two(max_blocks);
  plan.warps = power_of_two(std::min(cuda::kMaxTeamWarps, cuda::kWarpsPerLane * plan.lanes / plan.blocks));
  if (plan.span() < spec.length && !plan.tile.general) plan.tile = cuda::kStridedTile;
  plan.prefetches = random() % 2 == 0;
  return plan;
}

TEST_F(RowsOnGpu, SmallSamplesAreTheSameByAnyPlan) {
  core::Backend& backend = core::Backend::of(context());
  for (std::uint64_t seed = 3000; seed < 3600; ++seed) {
    const RowsSample sample(random_rows_spec(seed, 5000));
    const cuda::RowsPlan plan = random_rows_plan(sample.spec, backend.gpu()->capability >= 90);
    backend.tuning.plan = plan;
    SCOPED_TRACE(::testing::Message()
                 << plan.tile.width << " x " << plan.tile.chunks << " elements, " << plan.lanes << " lanes, "
                 << plan.warps << " warps, " << plan.blocks << " blocks");
    expect_models_bits(sample);
  }
}

// These are large enough for the tiles that fill a GPU.
TEST_F(RowsOnGpu, LargeBatchesGiveTheCpusBits) {
  const Context cpu = Context::cpu();
  for (std::uint64_t seed = 0; seed < 3 * kRowFunctions; ++seed) {
    RowsSpec spec = random_rows_spec(seed, 1);
    spec.length = std::array{128, 4096, 14'336, 128'256, 1000}.at(seed % 5);
    spec.rows = 1 + 1'200'000 / spec.length / spec.stack.count;
    if (seed < 2 * kRowFunctions) {
      spec.x = spec.out = Storage::rows;
      spec.input = spec.output = kFloatTypes.at(seed < kRowFunctions ? seed % 2 : 2);
      if (is_norm(spec.function)) spec.weight = spec.bias = spec.residual = spec.input;
    }
    const RowsSample sample(spec);
    EXPECT_TRUE(same_results(run(sample), sample.run(cpu, Device::cpu))) << describe(spec);
  }
}

// Each call starts while the one before still runs, and reads what that one wrote.
TEST_F(RowsOnGpu, AGraphOfDependentCallsReplaysWithNoScratch) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get(), {.scratch = Scratch{}});
  for (const auto& [rows, length] : {std::pair{3, 4096}, {2, 128'256}, {700, 2048}}) {
    const RowsSample sample({.rows = rows, .length = length});
    const auto queue_chain = [](const Context& on, const MatrixView& x) {
      for (const RowFunction function : {RowFunction::layer_norm, RowFunction::gelu, RowFunction::log_softmax,
                                         RowFunction::softmax, RowFunction::rms_norm})
        apply(on, function, x, x);
    };
    const support::PlacedMatrix on_cpu(sample.x, Device::cpu);
    queue_chain(Context::cpu(), on_cpu.view());
    support::PlacedMatrix on_gpu(sample.x, Device::cuda);
    const support::Graph graph = support::capture(stream.get(), [&] { queue_chain(gpu, on_gpu.view()); });
    for (int replay = 0; replay < 10; ++replay) {
      on_gpu.reset();
      support::check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
      ASSERT_TRUE(same_bits(on_gpu.read(), on_cpu.read())) << "replay " << replay << " of " << length;
    }
  }
}

TEST_F(RowsOnGpu, OffsetsAndIndicesPass32Bits) {
  constexpr std::int64_t kLength = (std::int64_t{1} << 32) + 4096;
  std::size_t free_bytes = 0;
  std::size_t all_bytes = 0;
  support::check_cuda(cudaMemGetInfo(&free_bytes, &all_bytes));
  if (free_bytes < 3 * kLength) GTEST_SKIP() << "this needs 12 GiB on the GPU";
  Buffer x(Device::cuda, 2 * kLength);
  const Buffer index(Device::cuda, sizeof(std::int64_t));
  support::check_cuda(cudaMemset(x.data(), 0, x.size()));
  const std::array<std::uint16_t, 1> twenty{0x41A0};
  x.write(std::as_bytes(std::span(twenty)), 2 * (kLength - 3));
  const auto last_four = [&] {
    std::array<std::uint16_t, 4> bits{};
    x.read(std::as_writable_bytes(std::span(bits)), 2 * (kLength - 4));
    return bits;
  };

  const MatrixView one_row = row_major(static_cast<void*>(x.data()), DType::bf16, 1, kLength);
  argmax(context(), one_row, {reinterpret_cast<std::int64_t*>(index.data()), 1});
  std::int64_t found = 0;
  index.read(std::as_writable_bytes(std::span(&found, 1)));
  EXPECT_EQ(found, kLength - 3);
  activate(context(), Activation::sigmoid, one_row, one_row);
  EXPECT_THAT(last_four(), ::testing::ElementsAre(0x3F00, 0x3F80, 0x3F00, 0x3F00));
  // The last row's mean square is close to 1/4.
  const MatrixView rows = row_major(one_row.data, DType::bf16, kLength / 4096, 4096);
  rms_norm(context(), rows, rows);
  EXPECT_THAT(last_four(), ::testing::ElementsAre(0x3F80, 0x4000, 0x3F80, 0x3F80));
}

}  // namespace
}  // namespace repro::tests
