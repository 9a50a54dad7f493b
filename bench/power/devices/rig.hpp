// A device under test: a GPU or the CPU.
#pragma once

#include <atomic>
#include <thread>

#include "bench/harness/timing.hpp"
#include "bench/power/devices/meter.hpp"
#include "bench/power/energy.hpp"
#include "bench/power/kernel.hpp"

namespace repro::bench::power {

inline void sleep_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

struct Sustained {
  std::vector<Reading> calls;
  bool ran_dry = false;  // the device had to wait for the host
};

// Some calls, made over and over.
class Loop {
 public:
  virtual ~Loop() = default;

  // Seconds for each call, over a few milliseconds: too few for a power limit to act.
  virtual double burst() = 0;
  // Keeps the device busy until some time after `done` is set.
  virtual Sustained sustain(const Stopwatch& clock, const std::atomic<bool>& done) = 0;
};

// Lanes can work at once: on a GPU each has its own stream, scratch and peers.
inline constexpr int kLanes = 4;

class Rig {
 public:
  virtual ~Rig() = default;

  [[nodiscard]] virtual support::Device device() const = 0;
  [[nodiscard]] virtual double free_bytes() const = 0;

  [[nodiscard]] virtual const Context& context(int lane) const = 0;
  // Those that compute what the kernel does. The first is the one that ratios are about.
  [[nodiscard]] virtual std::vector<Contender> peers(const Kernel& kernel, int lane) const = 0;
  // Returns when every lane is idle.
  virtual void wait() const = 0;

  // The rest are on lane 0.
  [[nodiscard]] virtual std::unique_ptr<Loop> make_loop(std::vector<Work> calls) const = 0;
  // The count is a multiple of 4.
  [[nodiscard]] virtual Work copy(const float* x, float* y, std::int64_t count) const = 0;
  [[nodiscard]] virtual Work axpy(const float* x, float* y, std::int64_t count) const = 0;
  // None on a CPU.
  [[nodiscard]] virtual Work empty_launch() const { return {}; }

  std::unique_ptr<Meter> meter;  // may be null
  Notes notes;
};

std::unique_ptr<Rig> make_cpu_rig(int threads);
// Throws if there is no GPU.
std::unique_ptr<Rig> make_gpu_rig(bool overlap_launches);

}  // namespace repro::bench::power
