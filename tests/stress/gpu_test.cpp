// Random calls on a GPU that is busy, or full.
#include <atomic>
#include <deque>
#include <thread>

#include "src/support/cuda_handles.hpp"
#include "tests/stress/calls.hpp"

namespace repro::tests {
namespace {

using support::check_cuda;

struct Lane {
  support::Stream stream = support::make_stream();
  Context context = Context::cuda(stream.get());
};

// Keeps a stream busy with one call, whose own result must not change either.
class Load {
 public:
  explicit Load(PlacedCase call) : call_(std::move(call)) {
    call_.run(lane_.context);
    first_ = call_.read();
  }
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;

  // Returns when the load is under way. It stops with the thread.
  std::jthread start() {
    const int before = bursts_;
    std::jthread thread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        for (int i = 0; i < 8; ++i) call_.run(lane_.context);
        ++bursts_;
        bursts_.notify_one();
        check_cuda(cudaStreamSynchronize(lane_.stream.get()));
      }
    });
    bursts_.wait(before);
    return thread;
  }

  void expect_same_result() const { EXPECT_TRUE(same_outputs(call_.read(), first_)) << call_.description; }

 private:
  Lane lane_;
  PlacedCase call_;
  Outputs first_;
  std::atomic<int> bursts_ = 0;
};

class GpuStress : public OnGpu<DeviceTest> {
 protected:
  // Calls that are placed on the GPU, and what the CPU gives for them.
  struct Round {
    std::vector<PlacedCase> calls;
    std::vector<Outputs> expected;

    void expect_cpus_bits() const {
      for (std::size_t i = 0; i < calls.size(); ++i) {
        EXPECT_TRUE(same_outputs(calls[i].read(), expected[i])) << calls[i].description;
      }
    }
  };

  // One call in 17 is four times as large along each side.
  [[nodiscard]] Round prepare(int first_seed, int count, std::int64_t usual_size) const {
    Round round{std::vector<PlacedCase>(count), std::vector<Outputs>(count)};
    const int threads = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
    on_threads(threads, count, [&](int i, int /*thread*/) {
      const std::int64_t size = i % 17 == 16 ? 4 * usual_size : usual_size;
      round.calls[i] = random_call(first_seed + i, size, context(), Device::cuda);
      round.expected[i] = outputs_alone(random_call(first_seed + i, size, context(), Device::cpu));
    });
    return round;
  }
};

TEST_F(GpuStress, TenThousandCallsOnBusyStreamsGiveTheCpusBits) {
  // These fill every SM, hold a few for long, and fill the memory's bandwidth.
  std::deque<Load> loads;
  loads.emplace_back(place(SampleSpec{.m = 4096, .n = 4096, .k = 512, .output = DType::bf16}, Device::cuda));
  loads.emplace_back(place(SampleSpec{.m = 128, .n = 256, .k = 20'000, .input = DType::f32}, Device::cuda));
  loads.emplace_back(
      place(ReductionCase{{.length = 1 << 24, .input = DType::f64}, Mode::exact}, Device::cuda));
  // Four of the twelve threads share a lane with another.
  const std::array<Lane, 8> lanes;
  constexpr int kRoundCalls = 1000;
  for (int seed = 0; seed < 10'000 && !HasFailure(); seed += kRoundCalls) {
    const Round round = prepare(seed, kRoundCalls, 200);
    {
      const std::array running{loads[0].start(), loads[1].start(), loads[2].start()};
      on_threads(12, kRoundCalls,
                 [&](int i, int thread) { round.calls[i].run(lanes[thread % lanes.size()].context); });
      for (const Lane& lane : lanes) check_cuda(cudaStreamSynchronize(lane.stream.get()));
    }
    round.expect_cpus_bits();
  }
  for (const Load& load : loads) load.expect_same_result();
}

// Few enough for compute-sanitizer.
TEST_F(GpuStress, SmallSampleGivesTheCpusBits) {
  const Round round = prepare(10'000, 300, 60);
  for (const PlacedCase& call : round.calls) call.run(context());
  round.expect_cpus_bits();
}

using GpuOutOfMemory = GpuStress;

TEST_F(GpuOutOfMemory, ANewContextFailsAndAnOldOneGoesOn) {
  const Round while_full = prepare(20'000, 300, 100);
  const Round afterwards = prepare(21'000, 50, 100);
  {
    // The last failure stays in CUDA's error state, as it would for a careless caller.
    std::vector<std::unique_ptr<void, support::Destroy<cudaFree>>> ballast;
    for (std::size_t bytes = std::size_t{1} << 36; bytes >= 1 << 16; bytes /= 2) {
      for (void* data = nullptr; cudaMalloc(&data, bytes) == cudaSuccess;) ballast.emplace_back(data);
    }
    for (const PlacedCase& call : while_full.calls) EXPECT_NO_THROW(call.run(context())) << call.description;
    EXPECT_THAT([] { Context::cuda(); }, fails_with(Status::out_of_memory, "scratch"));
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    while_full.expect_cpus_bits();
  }
  const Context fresh = Context::cuda();
  for (std::size_t i = 0; i < afterwards.calls.size(); ++i)
    afterwards.calls[i].run(i % 2 == 0 ? fresh : context());
  afterwards.expect_cpus_bits();
}

}  // namespace
}  // namespace repro::tests
