// No two calls that can run at once share scratch, wherever it comes from.
#include <deque>
#include <set>
#include <thread>

#include "src/core/cuda_check.hpp"
#include "src/core/graph_memory.hpp"
#include "src/support/cuda_handles.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using support::check_cuda;

// Products that keep their parts in scratch. Each call adds to c, so that one bad call shows at the end.
class GpuScratch : public OnGpu<GemmTest> {
 protected:
  static constexpr int kCalls = 20;

  const PlacedSample& add_product() {
    return placed_.emplace_back(
        samples_.emplace_back(
            SampleSpec{.m = 4, .n = 128, .k = 16384, .split_k = 16, .beta = 1, .seed = samples_.size()}),
        Device::cuda);
  }

  static void call_often(const PlacedSample& placed, const Context& gpu) {
    for (int call = 0; call < kCalls; ++call) placed.call_gemm(gpu);
  }

  void expect_results_after(int calls) {
    check_cuda(cudaDeviceSynchronize());
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      const HostMatrix actual = placed_[i].read_c();
      for (int call = 0; call < calls; ++call) samples_[i].c = cpu_result(samples_[i], arithmetic());
      EXPECT_TRUE(same_bits(actual, samples_[i].c)) << "product " << i;
    }
  }

  // Two graphs on streams of their own, and plain calls on the context's.
  void replay_side_by_side(const CudaOptions& options) {
    constexpr int kReplays = 5;
    const std::array streams{support::make_stream(), support::make_stream(), support::make_stream()};
    const Context gpu = Context::cuda(streams[2].get(), options);
    std::array<support::Graph, 2> graphs;
    for (support::Graph& graph : graphs) {
      const PlacedSample& placed = add_product();
      graph = support::capture(streams[2].get(), [&] { call_often(placed, gpu); });
    }
    const PlacedSample& plain = add_product();
    for (int replay = 0; replay < kReplays; ++replay) {
      for (int i = 0; i < 2; ++i) check_cuda(cudaGraphLaunch(graphs[i].get(), streams[i].get()));
      call_often(plain, gpu);
    }
    expect_results_after(kReplays * kCalls);
  }

 private:
  std::deque<Sample> samples_;
  std::deque<PlacedSample> placed_;
};

TEST_F(GpuScratch, GraphsOfOneContextRunSideBySide) { replay_side_by_side({}); }

TEST_F(GpuScratch, GraphsLeaveTheCallersScratchToTheStream) {
  const Buffer scratch(Device::cuda, 4 << 20);
  replay_side_by_side({.scratch = Scratch{scratch.data(), scratch.size()}});
}

TEST_F(GpuScratch, AGraphOutlivesItsContext) {
  const support::Stream stream = support::make_stream();
  const PlacedSample& placed = add_product();
  const support::Graph graph =
      support::capture(stream.get(), [&] { call_often(placed, Context::cuda(stream.get())); });
  check_cuda(cudaGraphLaunch(graph.get(), stream.get()));
  expect_results_after(kCalls);
}

TEST_F(GpuScratch, TheMemoryOfADestroyedGraphIsUsedAgainButNotThatOfALiveOne) {
  const support::Stream stream = support::make_stream();
  core::GraphMemory memory;
  std::multiset<void*> blocks;
  const auto take = [&] { blocks.insert(memory.take(*core::capture_of(stream.get()), 1000)); };
  const support::Graph live = support::capture(stream.get(), take);
  void* of_live = *blocks.begin();
  for (int graph = 0; graph < 1000; ++graph) support::capture(stream.get(), take);
  EXPECT_EQ(blocks.count(of_live), 1);
  // CUDA tells of a graph's end on a thread of its own, so a few blocks may be waiting for that.
  EXPECT_LT(std::set(blocks.begin(), blocks.end()).size(), 200);
}

TEST_F(GpuScratch, ThreadsMayShareAContextOnTheirOwnDefaultStreams) {
  const Context gpu = Context::cuda(cudaStreamPerThread);
  const std::array products{&add_product(), &add_product(), &add_product(), &add_product()};
  {
    std::vector<std::jthread> threads;
    threads.reserve(products.size());
    for (const PlacedSample* placed : products)
      threads.emplace_back([&, placed] { call_often(*placed, gpu); });
  }
  expect_results_after(kCalls);
}

TEST_F(GpuScratch, AnAllocatorGivesWhatTheCallPrefersOrLess) {
  const Sample sample(
      {.m = 512, .n = 512, .k = 512, .input = DType::f64, .output = DType::f64, .mode = Mode::exact});
  PlacedSample placed(sample, Device::cuda);
  const HostMatrix expected = placed.run(context());
  const ScratchSize size = placed.scratch_size(context());
  const Buffer pool(Device::cuda, size.preferred_bytes);
  std::size_t room = 0;
  std::size_t given = 0;
  int loans = 0;
  const ScratchAllocator allocator{[&](std::size_t bytes) -> void* {
                                     if (bytes > room) return nullptr;
                                     given = bytes;
                                     ++loans;
                                     return pool.data();
                                   },
                                   [&](void* data) { loans -= data == pool.data() ? 1 : 0; }};
  const Context gpu = Context::cuda(nullptr, {.allocator = allocator});

  room = pool.size();
  EXPECT_TRUE(same_bits(placed.run(gpu), expected));
  EXPECT_EQ(given, size.preferred_bytes);
  room = std::max(size.preferred_bytes / 2, size.minimum_bytes);
  given = 0;
  EXPECT_TRUE(same_bits(placed.run(gpu), expected));
  EXPECT_GT(given, 0);
  EXPECT_LE(given, room);
  EXPECT_EQ(loans, 0);

  // This operand must be packed, so the call has a minimum.
  room = 0;
  const Sample needy({.m = 70, .n = 300, .k = 500, .input = DType::i8, .b = Storage::rows});
  PlacedSample refused(needy, Device::cuda);
  EXPECT_THAT([&] { refused.run(gpu); }, fails_with(Status::out_of_memory, "bytes of scratch"));
  EXPECT_TRUE(same_bits(refused.read_c(), needy.c));

  EXPECT_THAT([&] { Context::cuda(nullptr, {Scratch{}, allocator}); },
              fails_with(Status::invalid_argument, "not both"));
  EXPECT_THAT([&] { Context::cuda(nullptr, {.allocator = ScratchAllocator{allocator.allocate, nullptr}}); },
              fails_with(Status::invalid_argument, "both its functions"));
}

TEST_F(GpuScratch, AnotherGpusMemoryIsRefused) {
  int devices = 0;
  check_cuda(cudaGetDeviceCount(&devices));
  if (devices < 2) GTEST_SKIP() << "only one GPU";
  const PlacedSample& here = add_product();
  check_cuda(cudaSetDevice(1));
  const PlacedSample& there = add_product();
  check_cuda(cudaSetDevice(0));
  EXPECT_THAT([&] { gemm(context(), here.a(), there.b(), here.c()); },
              fails_with(Status::invalid_argument, "b (at "));
}

// What the driver says of a pointer, planted, since few machines have two GPUs and pageable access.
TEST(Reach, PageableAccessCoversOnlyTheHostsMemory) {
  int somewhere = 0;
  const auto pointer = [](cudaMemoryType type, void* mapped) {
    cudaPointerAttributes attributes{};
    attributes.type = type;
    attributes.devicePointer = mapped;
    return attributes;
  };
  for (const bool pageable : {false, true}) {
    EXPECT_TRUE(core::can_reach(pointer(cudaMemoryTypeDevice, &somewhere), pageable));
    EXPECT_FALSE(core::can_reach(pointer(cudaMemoryTypeDevice, nullptr), pageable));
    EXPECT_EQ(core::can_reach(pointer(cudaMemoryTypeUnregistered, nullptr), pageable), pageable);
  }
}

// The build holds machine code alone, which this variable makes the driver ignore.
TEST(GpuWithoutCode, IsUnsupported) {
  if (!support::has_gpu()) GTEST_SKIP() << "no GPU";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("CUDA_FORCE_PTX_JIT", "1", 1);
  const auto exit_with_status = [] {
    try {
      Context::cuda();
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(static_cast<int>(error.status()));
    }
  };
  EXPECT_EXIT(exit_with_status(), ::testing::ExitedWithCode(static_cast<int>(Status::unsupported)),
              "no code for this GPU");
  unsetenv("CUDA_FORCE_PTX_JIT");
}

}  // namespace
}  // namespace repro::tests
