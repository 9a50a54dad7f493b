// Streams, graphs, threads, devices and scratch.
#include <deque>
#include <semaphore>
#include <thread>

#include "kernels/gemm/cuda/sm90/params.hpp"
#include "src/core/backend.hpp"
#include "src/support/cuda_handles.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using support::check_cuda;
using GpuRuntime = OnGpu<GemmTest>;

// These take, in turn: one kernel, two kernels with parts, a tree in scratch, parts of a misaligned
// operand, and packing.
constexpr std::array kSpecs{
    SampleSpec{.m = 300, .n = 1024, .k = 512, .output = DType::bf16},
    SampleSpec{.m = 4, .n = 128, .k = 16384, .split_k = 16},
    SampleSpec{.m = 1100, .n = 1100, .k = 512, .split_k = 32},
    SampleSpec{.m = 4, .n = 128, .k = 4097, .split_k = 16, .a = Storage::misaligned_rows},
    SampleSpec{.m = 70, .n = 300, .k = 500, .input = DType::i8, .b = Storage::rows},
};

TEST_F(GpuRuntime, AGraphReplaysWithTheSameBits) {
  const support::Stream stream = support::make_stream();
  for (const SampleSpec& spec : kSpecs) {
    const Sample sample(spec);
    const HostMatrix expected = cpu_result(sample, arithmetic());
    PlacedSample placed(sample, Device::cuda);
    // Even the context is made during the capture.
    std::unique_ptr<Context> captured;
    const support::Graph graph = support::capture(stream.get(), [&] {
      captured = std::make_unique<Context>(Context::cuda(stream.get()));
      placed.call_gemm(*captured);
    });
    EXPECT_TRUE(same_bits(placed.read_c(), sample.c)) << "capturing ran the call";
    for (int replay = 0; replay < 100; ++replay) {
      placed.reset_c();
      check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
      ASSERT_TRUE(same_bits(placed.read_c(), expected)) << "replay " << replay << " of " << describe(spec);
    }
  }
}

TEST_F(GpuRuntime, AGraphFollowsTheGroupsOfEachReplay) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  Sample sample({.m = 500, .n = 264, .k = 200, .output = DType::bf16, .form = Form::grouped, .products = 4});
  PlacedSample placed(sample, Device::cuda);
  const support::Graph graph = support::capture(stream.get(), [&] { placed.call_gemm(gpu); });
  using Ends = std::array<std::int32_t, 4>;
  const auto set_ends = [&](const Ends& ends) {
    for (int group = 0; group < 4; ++group)
      sample.group_ends.set_bits(0, group, static_cast<std::uint32_t>(ends[group]));
  };
  // What the GPU is given, and what that stands for.
  for (const auto& [given, meant] : {std::pair{Ends{1, 2, 3, 500}, Ends{1, 2, 3, 500}},
                                     {{0, 0, 0, 0}, {0, 0, 0, 0}},
                                     {{0, 333, 333, 401}, {0, 333, 333, 401}},
                                     {{-7, 200, 100, INT32_MAX}, {0, 200, 200, 500}}}) {
    set_ends(given);
    placed.reset_group_ends();
    placed.reset_c();
    check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
    set_ends(meant);
    EXPECT_TRUE(same_bits(placed.read_c(), cpu_result(sample, arithmetic())))
        << ::testing::PrintToString(given);
  }
}

TEST_F(GpuRuntime, ACallReturnsWhileItsStreamIsBlocked) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  for (const SampleSpec& spec : kSpecs) {
    const Sample sample(spec);
    const PlacedSample placed(sample, Device::cuda);
    struct Gate {
      std::binary_semaphore opened{0};
      bool timed_out = false;
    } gate;
    const auto block = [](void* data) {
      auto* waited = static_cast<Gate*>(data);
      waited->timed_out = !waited->opened.try_acquire_for(std::chrono::seconds(5));
    };
    check_cuda(cudaLaunchHostFunc(stream.get(), block, &gate));
    placed.call_gemm(gpu);
    gate.opened.release();
    EXPECT_TRUE(same_bits(placed.read_c(), cpu_result(sample, arithmetic())));
    EXPECT_FALSE(gate.timed_out) << describe(spec);
  }
}

// Each call starts while the one before still runs, and must wait for its operands.
TEST_F(GpuRuntime, EachCallSeesTheResultOfTheLast) {
  const support::Stream stream = support::make_stream();
  const Context gpu = Context::cuda(stream.get());
  const Context cpu = Context::cpu();
  for (const auto& choice : {std::pair{64, 1}, {512, 1}, {512, 8}}) {
    const int size = choice.first;
    const int split_k = choice.second;
    const Sample sample({.m = size, .n = size, .k = size, .output = DType::bf16, .beta = 1});
    const auto queue_chain = [&](const Context& context, const PlacedSample& placed) {
      const GemmOptions options{.arithmetic = arithmetic(), .split_k = split_k, .alpha = 1 / std::sqrt(size)};
      for (int round = 0; round < 10; ++round) {
        gemm(context, placed.a(), placed.b(), placed.c(), options);
        gemm(context, placed.b(), placed.c(), placed.a(),
             options);  // The last result is now the prefetched operand.
      }
    };
    const PlacedSample on_cpu(sample, Device::cpu);
    queue_chain(cpu, on_cpu);
    const PlacedSample on_gpu(sample, Device::cuda);
    const support::Graph graph = support::capture(stream.get(), [&] { queue_chain(gpu, on_gpu); });
    check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
    EXPECT_TRUE(same_bits(on_gpu.read_c(), on_cpu.read_c())) << size << ", split_k " << split_k;
  }
}

void call_from_threads(const std::function<const Context&(std::size_t)>& context_for, Arithmetic arithmetic) {
  std::deque<Sample> samples;
  std::deque<PlacedSample> placed;
  for (std::size_t thread = 0; thread < 2 * kSpecs.size(); ++thread) {
    SampleSpec spec = kSpecs[thread % kSpecs.size()];
    spec.seed = thread;
    spec.beta = 1;  // so that every call leaves its mark
    placed.emplace_back(samples.emplace_back(spec), Device::cuda);
  }
  constexpr int kCalls = 20;
  {
    std::vector<std::jthread> threads(placed.size());
    for (std::size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        for (int call = 0; call < kCalls; ++call) placed[i].call_gemm(context_for(i));
      });
    }
  }
  for (std::size_t i = 0; i < placed.size(); ++i) {
    const HostMatrix actual = placed[i].read_c();
    for (int call = 0; call < kCalls; ++call) samples[i].c = cpu_result(samples[i], arithmetic);
    EXPECT_TRUE(same_bits(actual, samples[i].c)) << describe(samples[i].spec);
  }
}

TEST_F(GpuRuntime, ThreadsMayShareAContext) {
  call_from_threads([&](std::size_t /*thread*/) -> const Context& { return context(); }, arithmetic());
}

TEST_F(GpuRuntime, StreamsMayRunAtOnce) {
  std::vector<support::Stream> streams;
  std::vector<Context> contexts;
  while (streams.size() < 2 * kSpecs.size()) {
    contexts.push_back(Context::cuda(streams.emplace_back(support::make_stream()).get()));
  }
  call_from_threads([&](std::size_t thread) -> const Context& { return contexts[thread]; }, arithmetic());
}

TEST_F(GpuRuntime, AContextKeepsItsDeviceAndRestoresTheCallers) {
  int devices = 0;
  check_cuda(cudaGetDeviceCount(&devices));
  if (devices < 2) GTEST_SKIP() << "only one GPU";
  const Sample sample(kSpecs[1]);
  const PlacedSample placed(sample, Device::cuda);
  check_cuda(cudaSetDevice(1));
  placed.call_gemm(context());
  int current = 0;
  check_cuda(cudaGetDevice(&current));
  check_cuda(cudaSetDevice(0));
  EXPECT_EQ(current, 1);
  EXPECT_TRUE(same_bits(placed.read_c(), cpu_result(sample, arithmetic())));
}

TEST_F(GpuRuntime, ScratchOfAnySizeFromTheMinimumGivesTheSameBits) {
  bool met_a_minimum = false;
  for (const SampleSpec& spec :
       {kSpecs[0], kSpecs[1], kSpecs[2], kSpecs[3], kSpecs[4],
        SampleSpec{.m = 9, .n = 20, .k = 500, .input = DType::i8, .form = Form::pointers, .products = 6},
        SampleSpec{.m = 30,
                   .n = 10,
                   .k = 500,
                   .input = DType::i8,
                   .a = Storage::columns,
                   .b = Storage::rows,
                   .form = Form::grouped,
                   .products = 4},
        SampleSpec{.m = 900, .n = 900, .k = 1024, .split_k = 64},
        SampleSpec{.m = 700, .n = 600, .k = 1001, .a = Storage::packed_rows, .b = Storage::packed_columns},
        SampleSpec{.m = 300, .n = 601, .k = 999, .a = Storage::columns, .b = Storage::packed_rows}}) {
    const Sample sample(spec);
    const HostMatrix expected = cpu_result(sample, arithmetic());
    PlacedSample placed(sample, Device::cuda);
    const ScratchSize size = placed.scratch_size(context());
    const bool packs_halves = spec.k % 2 == 1 && core::Backend::of(context()).gpu()->has_wgmma();
    EXPECT_EQ(size.preferred_bytes > 0, spec.split_k > 1 || spec.input == DType::i8 || packs_halves);
    // Misaligned, full of NaN, and between guards.
    constexpr std::size_t kGuard = 1001;
    for (const std::size_t bytes :
         {size.minimum_bytes, (size.minimum_bytes + size.preferred_bytes) / 2, size.preferred_bytes}) {
      std::vector<std::byte> memory(bytes + 2 * kGuard, std::byte{0xFF});
      const Buffer scratch(Device::cuda, memory);
      EXPECT_TRUE(
          same_bits(placed.run(Context::cuda(nullptr, {Scratch{scratch.data() + kGuard, bytes}})), expected))
          << bytes << " bytes for " << describe(spec);
      scratch.read(memory);
      std::fill_n(memory.begin() + kGuard, bytes, std::byte{0xFF});
      EXPECT_EQ(std::ranges::count(memory, std::byte{0xFF}), std::ssize(memory));
    }
    if (size.minimum_bytes == 0) continue;
    met_a_minimum = true;
    const Buffer scratch(Device::cuda, size.minimum_bytes);
    const Context short_of_scratch =
        Context::cuda(nullptr, {Scratch{scratch.data(), size.minimum_bytes - 1}});
    EXPECT_THAT([&] { placed.run(short_of_scratch); },
                fails_with(Status::scratch_too_small, std::to_string(size.minimum_bytes)));
    EXPECT_TRUE(same_bits(placed.read_c(), sample.c));
  }
  EXPECT_TRUE(met_a_minimum);
}

TEST_F(GpuRuntime, RefusesScratchThatIsNullOrHoldsAnOperand) {
  EXPECT_THAT([] { Context::cuda(nullptr, {Scratch{nullptr, 8}}); },
              fails_with(Status::invalid_argument, "scratch is null"));
  const Sample sample(kSpecs[1]);
  PlacedSample placed(sample, Device::cuda);
  const Context gpu = Context::cuda(nullptr, {Scratch{placed.b().data, sample.b.bytes().size() / 2}});
  EXPECT_THAT([&] { placed.run(gpu); }, fails_with(Status::invalid_argument, "scratch overlaps"));
}

// One index that the compiler cannot resolve moves all of a tile's sums there, and only the speed shows it.
TEST_F(GpuRuntime, NoHopperTileKeepsItsSumsInLocalMemory) {
  if (!core::Backend::of(context()).gpu()->has_wgmma()) GTEST_SKIP() << "this GPU has no wgmma";
  for (int tile = 0; tile < std::ssize(cuda::kHopperTiles); ++tile) {
    const auto [general, plain] = cuda::hopper_kernels_for(tile);
    for (const void* kernel : {general, plain}) {
      cudaFuncAttributes attributes{};
      check_cuda(cudaFuncGetAttributes(&attributes, kernel));
      EXPECT_LT(attributes.localSizeBytes, sizeof(float) * cuda::kHopperTiles[tile].thread_sums())
          << "tile " << tile;
    }
  }
}

TEST_F(GpuRuntime, RefusesAnArithmeticThatItLacks) {
  const Arithmetic other = arithmetic() == Arithmetic::hopper ? Arithmetic::ampere : Arithmetic::hopper;
  const Sample sample({.m = 3, .n = 5, .k = 7, .arithmetic = other});
  PlacedSample placed(sample, Device::cuda);
  EXPECT_THAT([&] { placed.run(context()); },
              fails_with(Status::unsupported, "not " + std::string(name(other))));
  EXPECT_TRUE(same_bits(placed.read_c(), sample.c));
}

TEST_F(GpuRuntime, RefusesHostMemoryThatItCannotReach) {
  int reaches = 0;
  check_cuda(cudaDeviceGetAttribute(&reaches, cudaDevAttrPageableMemoryAccess, 0));
  if (reaches != 0) GTEST_SKIP() << "this GPU reads all host memory";
  const Sample sample({.m = 3, .n = 5, .k = 7});
  const PlacedSample placed(sample, Device::cuda);
  EXPECT_THAT([&] { gemm(context(), placed.a(), sample.b.view(), placed.c()); },
              fails_with(Status::invalid_argument, "b (at "));
  expect_models_bits(sample);
}

}  // namespace
}  // namespace repro::tests
