#include <algorithm>
#include <mutex>
#include <system_error>

#include "kernels/cpu/combine_experts.hpp"
#include "kernels/cpu/combine_partials.hpp"
#include "kernels/cpu/exact_gemm.hpp"
#include "kernels/cpu/ordered_gemm.hpp"
#include "kernels/cpu/reduce.hpp"
#include "kernels/cpu/rows.hpp"
#include "kernels/cpu/targets.hpp"
#include "src/core/backend.hpp"
#include "src/core/fail.hpp"

namespace repro::core {
namespace {

constexpr int kMaxThreads = 1024;

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : pool_(threads) {}

  [[nodiscard]] std::string description() const override {
    return concatenate("CPU (", target().name, ", ", pool_.threads(),
                       pool_.threads() == 1 ? " thread)" : " threads)");
  }
  [[nodiscard]] Arithmetic tensor_core_arithmetic() const override { return Arithmetic::hopper; }
  [[nodiscard]] const Gpu* gpu() const override { return nullptr; }

  void gemm(const GemmCall& call) override {
    take_turn("gemm", [&] {
      call.check_arrays_on_host();
      if (call.mode() == Mode::ordered) return cpu::ordered_gemm(call.problem(), target(), pool_);
      count_recomputed(cpu::exact_gemm(call.problem(), target(), pool_));
    });
  }

  void combine_partials(const CombineCall& call) override {
    if (call.problem.begin == call.problem.end) return;
    take_turn(call.checks.operation, [&] { cpu::combine_partials(call.problem, target(), pool_); });
  }

  void combine_experts(const ExpertsCall& call) override {
    take_turn("combine_experts", [&] { cpu::combine_experts(call.problem, target(), pool_); });
  }

  void reduce(const ReduceCall& call) override {
    take_turn(call.checks.operation, [&] { count_recomputed(cpu::reduce(call.problem, target(), pool_)); });
  }

  void run_rows(const RowsCall& call) override {
    take_turn(call.checks.operation, [&] { cpu::run_rows(call.problem, target(), pool_); });
  }

  ExactSum exact_sum(const ReduceCall& call) override {
    return take_turn(call.checks.operation, [&] { return cpu::exact_sum(call.problem, pool_); });
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> take_turn(const char* operation, const Work& work) {
    const std::lock_guard lock(mutex_);
    try {
      return work();
    } catch (const std::bad_alloc&) {
      fail(Status::out_of_memory, operation, ": no working memory for ", pool_.threads(), " threads");
    }
  }

  void count_recomputed(std::int64_t results) const {
    if (tuning.recomputed != nullptr) *tuning.recomputed += results;
  }

  [[nodiscard]] const cpu::Target& target() const {
    return tuning.cpu_target != nullptr ? *tuning.cpu_target : *fastest_;
  }

  const cpu::Target* fastest_ = cpu::supported_targets().front();
  std::mutex mutex_;
  cpu::ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(Status::invalid_argument, "threads is ", options.threads, " but must be from 0 (all cores) to ",
         kMaxThreads);
  }
  const int threads = options.threads > 0 ? options.threads : std::min(cpu::available_cores(), kMaxThreads);
  try {
    return std::make_unique<CpuBackend>(threads);
  } catch (const std::system_error& error) {
    fail(Status::out_of_memory, "cannot start ", threads, " threads: ", error.what());
  } catch (const std::bad_alloc&) {
    fail(Status::out_of_memory, "no memory to start ", threads, " threads");
  }
}

}  // namespace repro::core
