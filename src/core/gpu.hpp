// A GPU, as far as planning needs to know it.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>

#include "repro/options.hpp"

namespace repro::core {

// Whether 16-bit floats can have it, and it is not `ieee`.
bool is_tensor_core(Arithmetic arithmetic);

// The arithmetic in which those tensor cores multiply 8-bit floats that are widened to f16.
constexpr Arithmetic widening_for(Arithmetic tensor_cores) {
  return tensor_cores == Arithmetic::ampere ? Arithmetic::ampere_f16 : Arithmetic::hopper_f16;
}

constexpr bool widens_to_f16(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::hopper_f16 || arithmetic == Arithmetic::ampere_f16;
}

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
  bool forgoes_wgmma = false;  // so that a benchmark can time the portable kernels

  [[nodiscard]] int resident_clusters_of(int size) const {
    return resident_clusters[std::countr_zero(static_cast<unsigned>(size))];
  }

  // wgmma exists on this generation alone.
  [[nodiscard]] bool has_wgmma() const { return capability == 90 && !forgoes_wgmma; }

  // Turing has only 64 KB of shared memory, and we know no arithmetic of its tensor cores.
  [[nodiscard]] bool is_turing() const { return capability < 80; }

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
