// The tests of collectives_test.cpp over NCCL, and what is NCCL's own. `repro-nccl-tests RANKS` starts a
// process for each rank. They share the GPUs if there are too few.
#include "repro/nccl.hpp"

#include <nccl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "repro/nccl.h"
#include "src/support/cuda_handles.hpp"
#include "tests/ranks/sharding.hpp"
#include "tests/ranks/world.hpp"
#include "tests/support/needs.hpp"

namespace repro::tests {
namespace {

constexpr int kSkipped = 77;

// In memory that the processes share.
struct Meeting {
  std::array<ncclUniqueId, 2> ids;
  std::atomic<bool> are_made;
};

Meeting* meeting = nullptr;
ncclComm_t comm = nullptr;
cudaStream_t stream = nullptr;
const Context* gpu = nullptr;

TEST(Nccl, CapturedCallsGiveTheSameBitsAtEveryReplay) {
  Communicator ranks = world::communicator();
  const cases::Sample sample(
      {.m = 8, .n = 256, .k = 1024, .split_k = 8, .bias = DType::f32, .c = support::Storage::packed_rows});
  cases::PlacedSample placed(sample, world::device());
  const support::HostMatrix product = placed.run(*gpu);
  const Share share(placed, ranks.rank(), ranks.ranks());
  // Equal terms on a power of two of ranks add up exactly, so each reduction only scales them.
  support::HostMatrix expected = product;
  for (std::int64_t row = 0; row < 8; ++row) {
    const std::vector<double> values = reference::row_values(product.view(), row);
    const bool is_own = row / (8 / ranks.ranks()) == ranks.rank();
    for (int col = 0; col < 256; ++col)
      expected.set(row, col, values[col] * ranks.ranks() * (is_own ? ranks.ranks() : 1));
  }

  const VectorView c{placed.c().data, DType::f32, 8 * 256};
  const support::Graph graph = support::capture(stream, [&] {
    ranks.gemm(share.a, share.b, placed.c(), 1024, share.options);
    ranks.all_reduce(c, {Mode::exact});
    ranks.reduce_scatter(c);
    EXPECT_ERROR(ranks.check_agreement(""), "cannot be captured");
  });
  for (int replay = 1; replay <= 100; ++replay) {
    if (replay % 25 == 0) placed.reset_c();
    support::check_cuda(cudaGraphLaunch(graph.get(), stream));
    if (replay % 25 != 0) continue;
    ranks.wait();
    EXPECT_EQ(placed.read_c().fingerprint(), expected.fingerprint());
  }
}

TEST(Nccl, WhatItCannotTakeIsRefused) {
  EXPECT_ERROR(nccl_communicator(*gpu, nullptr), "comm is null");
  EXPECT_ERROR(nccl_communicator(Context::cpu({.threads = 1}), comm), "takes a CUDA context");
  repro_context* context = nullptr;
  repro_communicator* over = nullptr;
  EXPECT_EQ(repro_context_create_cuda(nullptr, &context), REPRO_OK);
  EXPECT_EQ(repro_communicator_create_nccl(context, nullptr, nullptr, &over), REPRO_INVALID_ARGUMENT);
  EXPECT_EQ(repro_communicator_create_nccl(context, comm, nullptr, &over), REPRO_OK);
  EXPECT_EQ(repro_communicator_check_agreement(over, "the same"), REPRO_OK);
  repro_communicator_destroy(over);
  repro_context_destroy(context);
}

TEST(Nccl, InsideTheCallersGroupEveryCallIsRefusedAndTheGroupGoesOn) {
  Communicator ranks = world::communicator();
  if (ranks.ranks() == 1) GTEST_SKIP() << "one rank sends nothing";
  const cases::Sample sample({.m = 8, .n = 256, .k = 1024, .split_k = 8, .c = support::Storage::packed_rows});
  cases::PlacedSample product(sample, world::device());
  const Share share(product, ranks.rank(), ranks.ranks());
  std::array<float, 2> values{1, 10};  // ours to add, and NCCL's
  const support::Buffer placed(world::device(), std::as_bytes(std::span(values)));
  const VectorView x{placed.data(), DType::f32, 1};
  Accumulator total;

  ASSERT_EQ(ncclGroupStart(), ncclSuccess);
  world::stock_all_reduce(reinterpret_cast<float*>(placed.data()) + 1, 1);
  EXPECT_ERROR(ranks.all_reduce(x), "ncclGroupStart");
  EXPECT_ERROR(ranks.reduce_scatter(x), "ncclGroupStart");
  EXPECT_ERROR(ranks.gemm(share.a, share.b, product.c(), 1024, share.options), "ncclGroupStart");
  EXPECT_ERROR(ranks.sum(x), "ncclGroupStart");
  EXPECT_ERROR(ranks.dot(x, x), "ncclGroupStart");
  EXPECT_ERROR(ranks.all_reduce(std::span(&total, 1)), "ncclGroupStart");
  EXPECT_ERROR(ranks.check_agreement(""), "ncclGroupStart");
  ASSERT_EQ(ncclGroupEnd(), ncclSuccess);

  ranks.all_reduce(x);
  ranks.wait();
  placed.read(std::as_writable_bytes(std::span(values)));
  EXPECT_EQ(values[0], ranks.ranks());
  EXPECT_EQ(values[1], 10 * ranks.ranks());
  EXPECT_EQ(product.read_c().fingerprint(), sample.c.fingerprint());
}

// The communicator is a non-blocking one, which the other tests do not cover.
TEST(Nccl, ARankThatLeavesIsAnErrorOnTheOthers) {
  const Communicator all = world::communicator();
  if (all.ranks() != 2) GTEST_SKIP() << "it takes two ranks";
  ncclComm_t doomed = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclCommInitRankConfig(&doomed, 2, meeting->ids[1], all.rank(), &config);
  Communicator ranks = nccl_communicator(*gpu, doomed);
  float value = 1;
  const support::Buffer placed(world::device(), std::as_bytes(std::span(&value, 1)));
  const VectorView x{placed.data(), DType::f32, 1};
  ranks.all_reduce(x);
  ranks.wait();
  placed.read(std::as_writable_bytes(std::span(&value, 1)));
  EXPECT_EQ(value, 2);
  world::communicator().check_agreement("both have their sums");
  // Only a socket tells of a peer that is gone.
  if (all.rank() == 0 && std::getenv("NCCL_HOSTID") != nullptr) {
    EXPECT_ERROR((ranks.all_reduce(x), ranks.wait()), " failed: remote process exited");
  }
  ncclCommAbort(doomed);
}

int run_rank(int rank, int ranks) try {
  if (!support::has_gpu()) {
    if (is_required("gpu")) throw std::runtime_error("REPRO_TEST_REQUIRE lists gpu, but none was found");
    if (rank == 0) std::puts("skipped: no GPU");
    return kSkipped;
  }
  int gpus = 0;
  support::check_cuda(cudaGetDeviceCount(&gpus));
  support::check_cuda(cudaSetDevice(rank % gpus));
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  // NCCL refuses two ranks on one GPU, unless it takes them for two machines.
  if (gpus < ranks) setenv("NCCL_HOSTID", ("rank" + std::to_string(rank)).c_str(), 1);
  if (rank == 0) {
    for (ncclUniqueId& id : meeting->ids) ncclGetUniqueId(&id);
    meeting->are_made = true;
  }
  while (!meeting->are_made) std::this_thread::yield();
  if (ncclCommInitRank(&comm, ranks, meeting->ids[0], rank) != ncclSuccess) {
    std::printf("NCCL did not start: %s\n", ncclGetLastError(nullptr));
    return 1;
  }
  const support::Stream own_stream = support::make_stream();
  stream = own_stream.get();
  const Context context = Context::cuda(stream);
  gpu = &context;
  const int status = RUN_ALL_TESTS();
  world::communicator().check_agreement("all are done");
  ncclCommAbort(comm);
  return status;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}

}  // namespace

support::Device world::device() { return support::Device::cuda; }
const Context& world::context() { return *gpu; }
Communicator world::communicator(const CommunicatorOptions& options) {
  return nccl_communicator(*gpu, comm, options);
}

bool world::stock_sum_has_a_ring() { return true; }

void world::stock_all_reduce(float* data, int count) {
  EXPECT_EQ(ncclAllReduce(data, data, count, ncclFloat, ncclSum, comm, stream), ncclSuccess);
}

}  // namespace repro::tests

int main(int count, char** arguments) {
  using namespace repro::tests;
  const int ranks = count > 1 ? static_cast<int>(std::strtol(arguments[1], nullptr, 10)) : 0;
  if (ranks < 1 || 8 % ranks != 0) {
    std::puts("usage: repro-nccl-tests 1|2|4|8 [GoogleTest's flags]");
    return 2;
  }
  meeting = new (mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
      Meeting{};
  std::vector<pid_t> running;
  for (int rank = 0; rank < ranks; ++rank) {
    running.push_back(fork());
    if (running.back() < 0) running.pop_back();
    if (running.empty() || running.back() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    GTEST_FLAG_SET(brief, rank != 0);
    ::testing::InitGoogleTest(&count, arguments);
    return run_rank(rank, ranks);
  }
  // A rank that has failed may leave the others waiting.
  int result = std::ssize(running) == ranks ? 0 : 1;
  while (!running.empty()) {
    if (result != 0 && result != kSkipped) {
      for (const pid_t process : running) kill(process, SIGKILL);
    }
    int status = 0;
    std::erase(running, wait(&status));
    if (status != 0 && (result == 0 || result == kSkipped))
      result = WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  }
  return result;
}
