#include "src/dropin/blas/openblas_threads.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace repro::dropin::blas {

// It calls nothing that allocates, since allocators read the environment while they start.
char* true_environment(const char* name) {
  const std::size_t length = std::strlen(name);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

}  // namespace repro::dropin::blas

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

// OpenBLAS asks while it loads. The builds in NumPy's and SciPy's wheels bind their own symbols, so this is
// our one way in. `setenv` would come too late for a linked OpenBLAS, be undone by a script that sets the
// variable, and reach child processes.
char* getenv(const char* name) noexcept {
  static char one[] = "1";
  return std::strcmp(name, "OPENBLAS_NUM_THREADS") == 0 ? one : repro::dropin::blas::true_environment(name);
}

// An OpenBLAS built with OpenMP asks itself this instead, and calls the first setter to follow OpenMP.
int openblas_omp_num_threads_env() { return 1; }

void goto_set_num_threads(int /*threads*/) {}
void openblas_set_num_threads(int /*threads*/) {}
void openblas_set_num_threads_(const int* /*threads*/) {}
void openblas_set_num_threads64_(int /*threads*/) {}
void scipy_openblas_set_num_threads(int /*threads*/) {}
void scipy_openblas_set_num_threads64_(int /*threads*/) {}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
