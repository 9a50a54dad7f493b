// The tests of collectives_test.cpp under mpirun, and what is MPI's own.
#include "repro/mpi.hpp"

#include <sys/mman.h>

#include <numeric>

#include "repro/mpi.h"
#include "src/core/ranks/collectives.hpp"
#include "tests/ranks/world.hpp"

// The code of docs/guide/ranks.md.
double reduce(const repro::Context& cpu, float* gradients, int n, const float* my_losses, int my_count);
void multiply(repro::Communicator& ranks, const float* x, const float* w, float* y, int m, int n, int k);
void multiply(const repro::Context& context, repro::ConstMatrixView a, repro::ConstMatrixView b,
              repro::MatrixView c, const repro::Shard& shard, float* partials);

namespace repro::tests {
namespace {

// MPI's profiling interface lets the functions at the end of this file stand between repro and MPI.
std::int64_t bytes_sent = 0;
bool transport_fails = false;

int rank_in(MPI_Comm comm = MPI_COMM_WORLD) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of_world() {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  return ranks;
}

TEST(Mpi, NoMoreIsSentThanARingOfF32Sends) {
  Communicator ranks = world::communicator();
  const std::int64_t count = ranks.ranks();
  for (const std::int64_t size : {count * 8, count * 100000}) {
    std::vector<float> values(size);
    const std::int64_t ring_bytes = 2 * (count - 1) * (size / count) * 4;
    for (const Mode mode : {Mode::ordered, Mode::exact}) {
      bytes_sent = 0;
      ranks.all_reduce(vector_view(values.data(), size), {mode});
      EXPECT_EQ(bytes_sent, ring_bytes);
      bytes_sent = 0;
      ranks.all_reduce({values.data(), DType::bf16, size}, {mode});
      EXPECT_LE(bytes_sent, ring_bytes);
    }
  }
}

TEST(Mpi, AFailureIsThrownThoughTheCallersHandlerIsFatal) {
  if (size_of_world() == 1) GTEST_SKIP() << "it takes two ranks";
  Communicator ranks = world::communicator();
  float value = 1;
  transport_fails = true;
  try {
    ranks.all_reduce(vector_view(&value, 1));
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), Status::transport_error);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "Alltoallv failed: ", error.what());
  }
  transport_fails = false;
  EXPECT_ERROR(mpi_communicator(world::context(), MPI_COMM_NULL), "MPI_COMM_NULL");
}

TEST(Mpi, AccumulatorsGoThroughMpisOwnReductions) {
  const int rank = rank_in();
  const auto term = [](int owner, int index) { return (owner % 2 == 0 ? 1e300 : -1e300) + 0.1 * index; };
  std::vector<Accumulator> sums(100);
  std::vector<Accumulator> expected = sums;
  for (int i = 0; i < 100; ++i) {
    for (int owner = 0; owner < size_of_world(); ++owner) {
      for (const double value : {term(owner, i), 0.1 * i}) {
        expected[i].add(value);
        if (owner == rank) sums[i].add(value);
      }
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, sums.data(), 100, mpi_accumulator_type(), mpi_accumulator_sum(),
                MPI_COMM_WORLD);
  EXPECT_TRUE(sums == expected);
}

TEST(Mpi, APartOfTheWorldWorksAlone) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank_in() % 2, 0, &half);
  Communicator ranks = mpi_communicator(world::context(), half);
  MPI_Comm_free(&half);
  float value = 1;
  ranks.all_reduce(vector_view(&value, 1));
  EXPECT_EQ(static_cast<int>(value), (size_of_world() + 1 - rank_in() % 2) / 2);
}

// As a reduce-scatter of many gigabytes has them. Only a few pages are touched.
TEST(Mpi, SlicesMayLieFurtherApartThanAnIntCounts) {
  constexpr std::int64_t kPitch = std::int64_t{3} << 30;
  const int ranks = size_of_world();
  const std::int64_t bytes = kPitch * (ranks - 1) + 8;
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "no room in the address space";
  std::vector<std::int64_t> inbox(ranks, -1);
  std::vector<std::int64_t> expected = inbox;
  for (int peer = 0; peer < ranks; ++peer) {
    static_cast<std::int64_t*>(memory)[peer * kPitch / 8] = 100 * rank_in() + peer;
    if (peer != rank_in()) expected[peer] = 100 * peer + rank_in();
  }
  const Communicator over = world::communicator();
  core::Collectives::of(over).transport().all_to_all(static_cast<std::byte*>(memory), {kPitch, 8, bytes},
                                                     reinterpret_cast<std::byte*>(inbox.data()), 8);
  EXPECT_EQ(inbox, expected);
  munmap(memory, bytes);
}

TEST(Mpi, TheGuidesCodeWorks) {
  const int ranks = size_of_world();
  if (8 % ranks != 0) GTEST_SKIP() << "its split_k is 8";
  const std::vector<float> ones(64 / ranks, 1);
  float gradient = 1;
  EXPECT_EQ(::reduce(world::context(), &gradient, 1, ones.data(), 64 / ranks), 64);
  EXPECT_EQ(static_cast<int>(gradient), ranks);

  Communicator over = world::communicator();
  const ConstMatrixView x = row_major(ones.data(), 1, 64 / ranks);
  std::vector<float> partials(ranks);
  std::vector<float> y(2);
  ::multiply(over, ones.data(), ones.data(), y.data(), 1, 1, 64);
  ::multiply(world::context(), x, x.transposed(), row_major(&y[1], 1, 1), {64, rank_in(), ranks},
             partials.data());
  EXPECT_EQ(y, std::vector<float>(2, 64));
}

TEST(Mpi, TheCFunctionsDoTheSame) {
  const int ranks = size_of_world();
  const auto total = static_cast<float>(ranks);
  repro_context* context = nullptr;
  repro_communicator* over = nullptr;
  repro_accumulator* sum = nullptr;
  const repro_cpu_options one_thread{sizeof one_thread, 1, nullptr, nullptr};
  const repro_communicator_options options{sizeof options, 1, 0};
  EXPECT_EQ(repro_context_create_cpu(&one_thread, &context), REPRO_OK);
  EXPECT_EQ(repro_communicator_create_mpi(context, MPI_COMM_WORLD, &options, &over), REPRO_OK);
  EXPECT_EQ(repro_accumulator_create(&sum), REPRO_OK);
  const auto rounded = [&] {
    float value = 0;
    repro_accumulator_round(sum, &value, REPRO_F32);
    return value;
  };

  std::vector<float> values(8, 1);
  const repro_vector x{values.data(), REPRO_F32, 8, 1};
  EXPECT_EQ(repro_communicator_sum(over, &x, sum), REPRO_OK);
  EXPECT_EQ(rounded(), 8 * total);
  EXPECT_EQ(repro_communicator_all_reduce(over, &x, REPRO_EXACT), REPRO_OK);
  EXPECT_EQ(repro_communicator_dot(over, &x, &x, sum), REPRO_OK);
  EXPECT_EQ(repro_communicator_all_reduce_accumulators(over, &sum, 1), REPRO_OK);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Op merge = MPI_OP_NULL;
  EXPECT_EQ(repro_mpi_accumulator(&type, &merge), REPRO_OK);
  MPI_Allreduce(MPI_IN_PLACE, sum, 1, type, merge, MPI_COMM_WORLD);
  EXPECT_EQ(rounded(), 8 * total * total * total * total * total);

  float product = 0;
  repro_gemm_args args{};
  args.struct_size = sizeof args;
  args.a = {values.data(), REPRO_F32, 1, 8, 8, 1};
  args.b = {values.data(), REPRO_F32, 8, 1, 1, 1};
  args.c = {&product, REPRO_F32, 1, 1, 1, 1};
  args.alpha = 1;
  args.split_k = ranks;
  EXPECT_EQ(repro_communicator_gemm(over, &args, 8 * ranks), ranks == 3 ? REPRO_INVALID_ARGUMENT : REPRO_OK);
  EXPECT_EQ(product, ranks == 3 ? 0 : 8 * total * total * total);

  const repro_shard alone{8, 0, 1};
  std::uint64_t scratch_bytes = 1;
  EXPECT_EQ(repro_gemm_partial_scratch_size(context, &args, &alone, &scratch_bytes, nullptr),
            ranks == 3 ? REPRO_INVALID_ARGUMENT : REPRO_OK);
  EXPECT_EQ(scratch_bytes, ranks == 3 ? 1 : 0);

  repro_vector slice{};
  EXPECT_EQ(repro_communicator_reduce_scatter(over, &x, REPRO_ORDERED, &slice), REPRO_OK);
  EXPECT_EQ(*static_cast<const float*>(slice.data), total * total);
  EXPECT_EQ(repro_communicator_check_agreement(over, rank_in() == 1 ? "a" : "b"),
            ranks == 1 ? REPRO_OK : REPRO_INVALID_ARGUMENT);
  EXPECT_EQ(repro_communicator_wait(over), REPRO_OK);

  // What only the C layer refuses, on one rank, fails on all of them too.
  std::int64_t rank = -1;
  std::int64_t count = -1;
  EXPECT_EQ(repro_communicator_rank(over, &rank, &count), REPRO_OK);
  EXPECT_EQ(std::pair(rank, count), (std::pair<std::int64_t, std::int64_t>(rank_in(), ranks)));
  const auto expect_refusal = [](repro_status status, const char* text) {
    EXPECT_EQ(status, REPRO_INVALID_ARGUMENT);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, text, repro_last_error());
  };
  const repro_vector* null_on_first = rank == 0 ? nullptr : &x;
  expect_refusal(repro_communicator_all_reduce(over, &x, rank == 0 ? 7 : REPRO_EXACT), "mode is 7");
  expect_refusal(repro_communicator_reduce_scatter(over, null_on_first, 0, nullptr), "x is null");
  expect_refusal(repro_communicator_sum(over, &x, rank == 0 ? nullptr : sum), "total is null");
  expect_refusal(repro_communicator_dot(over, &x, null_on_first, sum), "y is null");
  expect_refusal(repro_communicator_all_reduce_accumulators(over, rank == 0 ? nullptr : &sum, 1), "is null");
  expect_refusal(repro_communicator_gemm(over, nullptr, 8), "args is null");
  expect_refusal(repro_communicator_check_agreement(over, rank == 0 ? nullptr : "a"), "text is null");
  EXPECT_EQ(repro_communicator_wait(nullptr), REPRO_INVALID_ARGUMENT);
  repro_accumulator_destroy(sum);
  repro_communicator_destroy(over);
  repro_context_destroy(context);
}

}  // namespace

support::Device world::device() { return support::Device::cpu; }

const Context& world::context() {
  static const Context cpu = Context::cpu({.threads = 1});
  return cpu;
}

Communicator world::communicator(const CommunicatorOptions& options) {
  return mpi_communicator(context(), MPI_COMM_WORLD, options);
}

bool world::stock_sum_has_a_ring() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }

void world::stock_all_reduce(float* data, int count) {
  MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

}  // namespace repro::tests

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
int MPI_Alltoallv(const void* data, const int* counts, const int* offsets, MPI_Datatype type, void* inbox,
                  const int* inbox_counts, const int* inbox_offsets, MPI_Datatype inbox_type, MPI_Comm comm) {
  using namespace repro::tests;
  if (transport_fails) {
    MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER);
    return MPI_ERR_OTHER;
  }
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  bytes_sent += std::accumulate(counts, counts + ranks, std::int64_t{0});
  return PMPI_Alltoallv(data, counts, offsets, type, inbox, inbox_counts, inbox_offsets, inbox_type, comm);
}

int MPI_Allgatherv(const void* data, int count, MPI_Datatype type, void* all, const int* counts,
                   const int* offsets, MPI_Datatype all_type, MPI_Comm comm) {
  using namespace repro::tests;
  int ranks = 0;
  MPI_Comm_size(comm, &ranks);
  bytes_sent += std::int64_t{counts[rank_in(comm)]} * (ranks - 1);
  return PMPI_Allgatherv(data, count, type, all, counts, offsets, all_type, comm);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

int main(int count, char** arguments) {
  using namespace repro::tests;
  const std::string too_early = world::error_of([] { world::communicator(); });
  // Open MPI chooses a ring by itself for three ranks. For four or eight it takes a setting, as a site may
  // make.
  if (const char* ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
      ranks != nullptr && ranks != std::string("3")) {
    setenv("OMPI_MCA_coll_tuned_use_dynamic_rules", "1", 1);
    setenv("OMPI_MCA_coll_tuned_allreduce_algorithm", "ring", 1);
  }
  MPI_Init(&count, &arguments);
  GTEST_FLAG_SET(brief, rank_in() != 0);
  ::testing::InitGoogleTest(&count, arguments);
  const int status = RUN_ALL_TESTS();
  const repro::Communicator outlives_mpi = world::communicator();
  MPI_Finalize();
  return too_early.ends_with("between MPI_Init and MPI_Finalize") ? status : 1;
}
