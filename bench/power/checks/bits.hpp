// Whether a contender's bits hold.
#pragma once

#include "bench/power/devices/rig.hpp"
#include "bench/power/inputs.hpp"

namespace repro::bench::power {

struct Variety {
  std::size_t distinct;
  std::size_t trials;
};

struct BitChecks {
  Variety runs;                        // whole outputs, one run after another
  Variety streams;                     // the same, with every lane at work, and one run alone
  std::optional<Variety> batch_sizes;  // row 0, for a kernel with rows

  [[nodiscard]] bool held() const {
    return runs.distinct == 1 && streams.distinct == 1 && (!batch_sizes || batch_sizes->distinct == 1);
  }
};

// From 1 to some thousands on a GPU, with the kernel's own m. None if it has no rows.
std::vector<std::int64_t> batch_sizes_for(const Kernel& kernel, support::Device device);

// Takes the contender once for each lane. The inputs have rows for every batch size.
BitChecks check_bits(const Rig& rig, const Inputs& inputs, std::span<const Contender> by_lane);

}  // namespace repro::bench::power
