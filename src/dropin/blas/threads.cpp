#include "src/dropin/blas/threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <cstring>

#include "repro/error.hpp"

namespace repro::dropin::blas {
namespace {

std::atomic<bool> pool_is_lent = false;
const Context* pool = nullptr;  // never destroyed, since programs call BLAS while they exit

// The parent's threads do not exist here, so its pool can be neither used nor destroyed.
void forget_pool() {
  pool = nullptr;
  pool_is_lent = false;
}

[[gnu::constructor]] void watch_for_forks() { pthread_atfork(nullptr, nullptr, forget_pool); }

// A variable's value as the user set it, or null. `getenv` gives 1 for OpenBLAS's.
// It calls nothing that allocates, since allocators read the environment while they start.
char* true_environment(const char* name) {
  const std::size_t length = std::strlen(name);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

// The first number in the first of these that has one. 0 stands for every core.
int threads_asked_for() {
  for (const char* variable : {"REPRO_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = true_environment(variable);
    int threads = 0;
    if (text != nullptr) std::from_chars(text, text + std::strlen(text), threads);
    if (threads > 0) return threads;
  }
  return 0;
}

Context start_pool() {
  try {
    return Context::cpu({.threads = threads_asked_for()});
  } catch (const Error&) {
    return Context::cpu({.threads = 1});  // the same bits
  }
}

}  // namespace

BorrowedContext::BorrowedContext() {
  if (pool_is_lent.exchange(true, std::memory_order_acquire)) {
    alone_ = Context::cpu({.threads = 1});
    return;
  }
  try {
    if (pool == nullptr) pool = new Context(start_pool());
  } catch (...) {
    pool_is_lent = false;
    throw;
  }
}

BorrowedContext::~BorrowedContext() {
  if (!alone_) pool_is_lent.store(false, std::memory_order_release);
}

const Context& BorrowedContext::get() const { return alone_ ? *alone_ : *pool; }

}  // namespace repro::dropin::blas

// These keep OpenBLAS on one thread. It splits the routines that we leave to it, such as LAPACK's, by its
// number of threads, and their bits follow the split.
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
