// repro-bench-mpi: the part of `repro-bench ranks` that runs under mpirun. Rank 0 prints a line for each
// case: its name, its elements, and our microseconds and MPI_Allreduce's, with tabs between.
#include <cstdio>
#include <random>

#include "bench/harness/timing.hpp"
#include "repro/mpi.hpp"

namespace repro::bench {
namespace {

void compare_all_reduce(Communicator& ranks, Mode mode, int size, const char* size_name) {
  std::mt19937 engine(ranks.rank());
  std::vector<float> terms(size);
  for (float& term : terms) term = static_cast<float>(static_cast<std::int32_t>(engine())) * 0x1p-31F;
  std::vector<float> values(size);
  const std::function<void()> contenders[] = {
      [&] { ranks.all_reduce(vector_view(values.data(), size), {mode}); },
      [&] { MPI_Allreduce(MPI_IN_PLACE, values.data(), size, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }};

  // They take turns. A call lasts until its slowest rank is done.
  const int rounds = size > 1 << 20 ? 15 : 101;
  std::vector<double> times[2];
  for (int turn = 0; turn < 2 * rounds; ++turn) {
    const int contender = (turn + turn / 2) % 2;
    values = terms;
    MPI_Barrier(MPI_COMM_WORLD);
    times[contender].push_back(wall_microseconds(contenders[contender]));
  }
  for (std::vector<double>& each : times) {
    MPI_Allreduce(MPI_IN_PLACE, each.data(), rounds, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  }
  if (ranks.rank() != 0) return;
  std::printf("%s, %s of f32, %d ranks\t%d\t%.3f\t%.3f\n", std::string(name(mode)).c_str(), size_name,
              ranks.ranks(), size, median(times[0]), median(times[1]));
}

}  // namespace
}  // namespace repro::bench

int main(int count, char** arguments) {
  using namespace repro;
  MPI_Init(&count, &arguments);
  try {
    const Context cpu = Context::cpu({.threads = 1});
    Communicator ranks = mpi_communicator(cpu, MPI_COMM_WORLD);
    for (const Mode mode : {Mode::ordered, Mode::exact}) {
      bench::compare_all_reduce(ranks, mode, 4 << 20, "16 MiB");
      bench::compare_all_reduce(ranks, mode, 1 << 18, "1 MiB");
      bench::compare_all_reduce(ranks, mode, 4 << 10, "16 KiB");
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "repro-bench-mpi: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Finalize();
}
