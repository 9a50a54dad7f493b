// What bounds any kernel on a device: its bandwidth, its peak rates, and the cost of reaching it.
#pragma once

#include "bench/power/devices/rig.hpp"

namespace repro::bench::power {

// In GB/s, counting bytes read and bytes written.
struct Bandwidth {
  Spread copy;
  Spread axpy;
};

// Of each of the two vectors.
std::size_t bandwidth_bytes(support::Device device);
Bandwidth measure_bandwidth(const Rig& rig);

// The fastest burst on zeros, which no power limit holds back.
struct Peak {
  std::string type;
  std::string contender;
  Spread gflops;
};

Peak measure_peak(const Rig& rig, const Kernel& kernel, std::span<const Contender> contenders);

// In microseconds.
struct Latency {
  std::string what;
  Spread launch_and_wait;
  Spread in_graph;  // for each of many in a row
};

// Of an empty kernel and of our smallest. None on a CPU.
std::vector<Latency> measure_latency(const Rig& rig);

// The time until the host knows that the result is complete. Each device works in its own memory.
struct Race {
  std::int64_t size;  // a vector's length, or a GEMM's m, n and k
  Spread cpu_microseconds;
  Spread gpu_microseconds;
  bool same_bits;
};

struct Crossover {
  std::string kernel;
  std::vector<Race> races;

  // The size from which the GPU wins every race. Nothing if the CPU wins the last.
  [[nodiscard]] std::optional<std::int64_t> gpu_wins_from() const;
};

// Doubles the size until the GPU is well ahead.
Crossover find_crossover(const Rig& gpu, const Context& cpu, Kernel kernel);

}  // namespace repro::bench::power
