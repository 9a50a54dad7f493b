// What a CPU context gives to an operation.
#pragma once

#include <mutex>

#include "kernels/cpu/thread_pool.hpp"
#include "src/core/backend.hpp"

namespace repro::core {

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, const ParallelFor& parallel_for) : pool_(threads, parallel_for) {}

  [[nodiscard]] std::string description() const override;
  [[nodiscard]] const Gpu* gpu() const override { return nullptr; }

  [[nodiscard]] cpu::Target target() const { return tuning.cpu_target.value_or(fastest_); }
  cpu::ThreadPool& pool() { return pool_; }

  void count_recomputed(std::int64_t results) const {
    if (tuning.recomputed != nullptr) *tuning.recomputed += results;
  }

 private:
  void run_call(AnyCall call, const Operands& operands) override;

  cpu::Target fastest_ = cpu::supported_targets().front();
  std::mutex mutex_;
  cpu::ThreadPool pool_;
};

}  // namespace repro::core
