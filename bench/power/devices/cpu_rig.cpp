#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "bench/peers/openblas.hpp"
#include "bench/power/devices/rig.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace repro::bench::power {
namespace {

class CpuLoop final : public Loop {
 public:
  explicit CpuLoop(std::vector<Work> calls) : calls_(std::move(calls)) {
    // The clock is read once a batch, which short calls would otherwise pay for.
    constexpr double kBatchSeconds = 0.002;
    run_batch();
    batch_ = static_cast<int>(std::clamp(std::ceil(kBatchSeconds / time_batch()), 1.0, 1e5));
  }

  double burst() override { return time_batch(); }

  Sustained sustain(const Stopwatch& clock, const std::atomic<bool>& done) override {
    std::vector<Reading> calls{{clock.seconds(), 0}};
    for (bool last = false; !last;) {
      last = done;
      run_batch();
      calls.push_back({clock.seconds(), calls.back().total + batch_});
    }
    return {calls};
  }

 private:
  void run_batch() {
    for (int call = 0; call < batch_; ++call) calls_[next_++ % calls_.size()]();
  }

  double time_batch() {
    const Stopwatch clock;
    run_batch();
    return clock.seconds() / batch_;
  }

  std::vector<Work> calls_;
  std::size_t next_ = 0;
  int batch_ = 1;
};

class CpuRig final : public Rig {
 public:
  explicit CpuRig(int threads)
      : pool_(std::make_unique<cpu::ThreadPool>(threads > 0 ? threads : cpu::available_cores())) {
    for (int lane = 0; lane < kLanes; ++lane) contexts_.push_back(Context::cpu({.threads = threads}));
    notes["device"] = contexts_[0].description();
    meter = open_rapl(notes);
    notes["openblas"] = version_or_note([&] { return openblas_.emplace(threads).configuration(); });
  }

  [[nodiscard]] support::Device device() const override { return support::Device::cpu; }
  [[nodiscard]] double free_bytes() const override {
    return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  }
  [[nodiscard]] const Context& context(int lane) const override { return contexts_[lane]; }
  void wait() const override {}

  [[nodiscard]] std::vector<Contender> peers(const Kernel& kernel, int /*lane*/) const override {
    if (!openblas_ || kernel.is_row_wise() || kernel.is_attention()) return {};
    if (kernel.is_gemm()) {
      if (kernel.format || kernel.product().scale_b || kernel.product().products != 1) return {};
      const auto bind = [this, kernel](const Operands& operands) {
        return openblas_->gemm(kernel.gemm_call(operands));
      };
      return {{.name = "OpenBLAS", .bind = bind, .needs_f32 = size_of(kernel.input()) < 4}};
    }
    if (kernel.input() != DType::f32 && kernel.input() != DType::f64) return {};
    return {{"OpenBLAS", [this, kernel](const Operands& operands) {
               return openblas_->reduction(kernel.reduce_arguments(operands));
             }}};
  }

  [[nodiscard]] std::unique_ptr<Loop> make_loop(std::vector<Work> calls) const override {
    return std::make_unique<CpuLoop>(std::move(calls));
  }

  [[nodiscard]] Work copy(const float* x, float* y, std::int64_t count) const override {
    return on_all_threads(count, [x, y](std::int64_t begin, std::int64_t end) {
      std::memcpy(y + begin, x + begin, (end - begin) * sizeof(float));
    });
  }

  [[nodiscard]] Work axpy(const float* x, float* y, std::int64_t count) const override {
    return on_all_threads(count, [x, y](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) y[i] += 0.5F * x[i];
    });
  }

 private:
  template <class Range>
  [[nodiscard]] Work on_all_threads(std::int64_t count, Range range) const {
    return [this, count, range] {
      const int tasks = pool_->threads();
      pool_->run(tasks,
                 [&](std::int64_t task, int) { range(count * task / tasks, count * (task + 1) / tasks); });
    };
  }

  std::unique_ptr<cpu::ThreadPool> pool_;
  std::vector<Context> contexts_;
  std::optional<OpenBlas> openblas_;
};

}  // namespace

std::unique_ptr<Rig> make_cpu_rig(int threads) { return std::make_unique<CpuRig>(threads); }

}  // namespace repro::bench::power
