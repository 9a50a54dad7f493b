// Streams, threads, graphs and resets, which only a GPU has.
#include <thread>

#include "tests/dropin/cublas_testing.hpp"

namespace repro::tests {
namespace {

using support::check_cuda;

// A long dot, which passes its parts through scratch.
class LongDot {
 public:
  LongDot() : x_(random_matrix(DType::f32, 1, kSize, Storage::rows)), placed_(x_, Device::cuda) {
    dot(Context::cpu(), support::first_row(x_.view()), support::first_row(x_.view()), &expected_, {kMode});
    EXPECT_EQ(cublasCreate(&handle_), CUBLAS_STATUS_SUCCESS);
    cublasSetPointerMode(handle_, CUBLAS_POINTER_MODE_DEVICE);
  }
  LongDot(const LongDot&) = delete;
  LongDot& operator=(const LongDot&) = delete;
  ~LongDot() { cublasDestroy(handle_); }

  void queue(cudaStream_t stream) {
    cublasSetStream(handle_, stream);
    const Address x{placed_.view().data};
    for (int i = 0; i < kRepeats; ++i) {
      EXPECT_EQ(cublasSdot(handle_, kSize, x, 1, x, 1, reinterpret_cast<float*>(results_.data()) + i),
                CUBLAS_STATUS_SUCCESS);
    }
  }

  void check() const {
    check_cuda(cudaDeviceSynchronize());
    std::vector<float> results(kRepeats);
    results_.read(std::as_writable_bytes(std::span(results)));
    EXPECT_EQ(results, std::vector(kRepeats, expected_));
  }

 private:
  static constexpr int kSize = 1 << 19;
  static constexpr int kRepeats = 200;

  HostMatrix x_;
  PlacedMatrix placed_;
  support::Buffer results_{Device::cuda, kRepeats * sizeof(float)};
  float expected_ = 0;
  cublasHandle_t handle_ = nullptr;
};

class CublasOnGpu : public Cublas {
 protected:
  void SetUp() override {
    if (kDevice == Device::cpu) GTEST_SKIP() << "it needs streams";
    Cublas::SetUp();
  }
};

// This file is linked first, so the drop-in has not yet touched the GPU.
TEST_F(CublasOnGpu, GraphsFromOneStreamRunSideBySideEvenIfCapturedAtFirstUse) {
  std::array<LongDot, 3> dots;
  const std::array streams{support::make_stream(), support::make_stream()};
  const std::array graphs{support::capture(stream, [&] { dots[0].queue(stream); }),
                          support::capture(stream, [&] { dots[1].queue(stream); })};
  for (int i = 0; i < 2; ++i) check_cuda(cudaGraphLaunch(graphs[i].get(), streams[i].get()));
  dots[2].queue(stream);
  for (const LongDot& each : dots) each.check();
}

TEST_F(CublasOnGpu, ThreadsHaveTheirOwnDefaultStreams) {
  std::array<LongDot, 3> dots;
  std::vector<std::jthread> threads;
  threads.reserve(dots.size());
  for (LongDot& each : dots) {
    threads.emplace_back([&each] {
      each.queue(cudaStreamPerThread);
      each.check();
    });
  }
}

TEST_F(CublasOnGpu, ADestroyedGraphsMemoryIsUsedAgain) {
  LongDot work;
  std::array<std::size_t, 40> free_bytes{};
  for (std::size_t& bytes : free_bytes) {
    const support::Graph graph = support::capture(stream, [&] { work.queue(stream); });
    check_cuda(cudaGraphLaunch(graph.get(), stream));
    work.check();
    std::size_t total = 0;
    check_cuda(cudaMemGetInfo(&bytes, &total));
  }
  constexpr std::size_t kScratchBytes = 64 << 20;
  EXPECT_GT(free_bytes.back() + 10 * kScratchBytes, free_bytes.front());
}

TEST(CublasOnEachGpu, SurvivesAReset) {
  if (kDevice == Device::cpu) GTEST_SKIP() << "it needs streams";
  REPRO_NEEDS_GPU();
  int devices = 0;
  check_cuda(cudaGetDeviceCount(&devices));
  for (int turn = 2 * devices - 1; turn >= 0; --turn) {
    check_cuda(cudaSetDevice(turn % devices));
    {
      LongDot work;
      work.queue(nullptr);
      work.check();
    }
    check_cuda(cudaDeviceReset());
  }
}

}  // namespace
}  // namespace repro::tests
