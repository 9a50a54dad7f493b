#include "src/core/cpu_backend.hpp"

#include <algorithm>
#include <system_error>

namespace repro::core {

std::string CpuBackend::description() const {
  return concatenate("CPU (", name(target()), ", ", pool_.threads(),
                     pool_.threads() == 1 ? " thread)" : " threads)");
}

void CpuBackend::run_call(AnyCall call, const Operands& operands) {
  const std::lock_guard lock(mutex_);
  try {
    std::visit([this](const auto* chosen) { run_on_cpu(*chosen, *this); }, call);
  } catch (const std::bad_alloc&) {
    fail(Status::out_of_memory, operands.checks.operation, ": no working memory for ", pool_.threads(),
         " threads");
  }
}

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  constexpr int kMaxThreads = 1024;
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(Status::invalid_argument, "threads is ", options.threads, " but must be from 0 (all cores) to ",
         kMaxThreads);
  }
  const int threads = options.threads > 0 ? options.threads : std::min(cpu::available_cores(), kMaxThreads);
  try {
    return std::make_unique<CpuBackend>(threads, options.parallel_for);
  } catch (const std::system_error& error) {
    fail(Status::out_of_memory, "cannot start ", threads, " threads: ", error.what());
  } catch (const std::bad_alloc&) {
    fail(Status::out_of_memory, "no memory to start ", threads, " threads");
  }
}

}  // namespace repro::core
