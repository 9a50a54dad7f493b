#include "src/dropin/blas/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <cstring>

#include "repro/error.hpp"
#include "src/dropin/blas/openblas_threads.hpp"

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
