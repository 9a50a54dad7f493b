// CUDA code as a user would write it with atomic_sum.cuh and thrust.cuh. It is built with --use_fast_math.
#pragma once

#include <span>
#include <vector>

#include "repro/accumulator.hpp"

namespace repro::tests {

template <class T>
struct UserKernels {
  // Bin i gets the values whose index is i modulo `bins`, and is rounded on the device.
  static std::vector<T> scatter_add(std::span<const T> values, int bins);

  // Each block adds in shared memory, then merges into one total.
  static Accumulator dot_by_blocks(std::span<const T> x, std::span<const T> y);

  // `count` threads each add a sum that holds `value` 2^doublings times.
  static Accumulator add_many_times(T value, int doublings, int count);

  static Accumulator thrust_sum_on_device(std::span<const T> values);
  static Accumulator thrust_sum_on_host(std::span<const T> values);
  // Of 0, 1, ... count - 1, each converted to T.
  static Accumulator thrust_sum_of_indices(std::int64_t count);
};

}  // namespace repro::tests
