// A GPU, as far as planning needs to know it.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>

#include "repro/options.hpp"

namespace repro::core {

bool is_tensor_core(Arithmetic arithmetic);

struct Gpu {
  std::string name;
  int capability = 0;  // 90 for sm_90
  int sms = 0;
  int shared_bytes_per_sm = 0;
  double dram_bytes_per_ns = 0;
  // Clusters of 1, 2, 4 and 8 blocks that run at once, with one block to an SM. A cluster must fit in one of
  // the chip's groups of SMs, so larger ones leave some idle.
  std::array<int, 4> resident_clusters{};
  int shared_bytes_per_block = 0;
  bool reads_pageable_memory = false;
  // What the probe found, on a generation of which we have no recordings.
  std::optional<Arithmetic> probed = std::nullopt;

  [[nodiscard]] int resident_clusters_of(int size) const {
    return resident_clusters[std::countr_zero(static_cast<unsigned>(size))];
  }

  // wgmma exists on this generation alone.
  [[nodiscard]] bool has_wgmma() const { return capability == 90; }

  // What its tensor cores compute, where that is known.
  [[nodiscard]] std::optional<Arithmetic> arithmetic() const {
    if (capability >= 80 && capability <= 89) return Arithmetic::ampere;
    if (capability == 90 || capability == 100) return Arithmetic::hopper;
    return probed;
  }

  // Refuses the arithmetic of other tensor cores than its own.
  void require(Arithmetic wanted, const char* operation) const;
};

}  // namespace repro::core
