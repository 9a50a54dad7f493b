#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <sstream>

#include "bench/benchmarks.hpp"
#include "bench/peers/shared_library.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace repro::bench {

void bench_all_reduce_over_mpi(const std::string& launcher, int ranks, Report& report) {
  const auto program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("repro-bench-mpi");
  if (!std::filesystem::exists(program)) throw MissingPeer("repro was built without MPI");
  // Through the environment, so that the shell need not see the path. Open MPI counts two threads as one
  // core.
  setenv("REPRO_BENCH_MPI", program.c_str(), 1);
  setenv("OMPI_MCA_hwloc_base_use_hwthreads_as_cpus", "1", 0);
  const std::string command =
      fmt::format("{} -n {} \"$REPRO_BENCH_MPI\"", launcher, ranks > 0 ? ranks : cpu::available_cores());
  std::fflush(stdout);
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): the user's own launcher.
  if (pipe == nullptr) throw std::runtime_error("cannot start " + launcher);
  for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), pipe) != nullptr;) {
    Row row{.name = "", .m = 1, .n = 0, .k = 1, .timings = {{"repro", 0}, {"MPI", 0}}};
    std::istringstream fields(line.data());
    std::getline(fields, row.name, '\t');
    if (fields >> row.n >> row.timings[0].microseconds >> row.timings[1].microseconds) {
      report.add(row);
    } else {
      std::fputs(line.data(), stderr);
    }
  }
  constexpr int kNotFound = 127;
  const int status = pclose(pipe);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNotFound)
    throw MissingPeer(launcher + " or its library is missing");
  if (status != 0) throw std::runtime_error(fmt::format("{} failed to run {}", launcher, program.string()));
}

}  // namespace repro::bench
