// mpirun -n 4 ./tensor_parallel: a product whose K is shared among the ranks has the bits of one process's.
#include <cstdio>
#include <repro/mpi.hpp>
#include <vector>

namespace {

bool has_the_same_bits() {
  constexpr std::int64_t kM = 4;
  constexpr std::int64_t kN = 64;
  constexpr std::int64_t kK = 1000;
  const repro::GemmOptions options{.split_k = 8};  // serves 1, 2, 4 or 8 ranks
  std::vector<float> x(kM * kK);
  std::vector<float> w(kN * kK);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = 1.0F / static_cast<float>(i + 1);
  for (std::size_t i = 0; i < w.size(); ++i) w[i] = static_cast<float>(i % 17) - 8.1F;

  const repro::Context cpu = repro::Context::cpu({.threads = 1});
  std::vector<float> alone(kM * kN);
  repro::gemm(cpu, repro::row_major(x.data(), kM, kK), repro::row_major(w.data(), kN, kK).transposed(),
              repro::row_major(alone.data(), kM, kN), options);

  // A real engine would store only its own range of x and w.
  repro::Communicator ranks = repro::mpi_communicator(cpu, MPI_COMM_WORLD, {.check_agreement = true});
  const repro::KRange own = repro::k_range({kK, ranks.rank(), ranks.ranks()}, repro::DType::f32,
                                           repro::DType::f32, options.split_k);
  std::vector<float> shared(kM * kN);
  ranks.gemm(repro::row_major(x.data() + own.begin, kM, own.size(), kK),
             repro::row_major(w.data() + own.begin, kN, own.size(), kK).transposed(),
             repro::row_major(shared.data(), kM, kN), kK, options);
  return shared == alone;
}

}  // namespace

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  bool same = false;
  try {
    same = has_the_same_bits();
    std::puts(same ? "the same bits" : "other bits");
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  MPI_Finalize();
  return same ? 0 : 1;
}
