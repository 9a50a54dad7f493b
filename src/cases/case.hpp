// What the cases of every operation share. A case is a call with seeded inputs. Each operation's file has:
//
// - a spec, which holds the sizes, types, layouts and options;
// - `describe`, `cost` and `place` of that spec;
// - its golden cases, whose results must never change.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "src/support/placed_matrix.hpp"

namespace repro::cases {

using support::Device;
using support::HostMatrix;
using support::PlacedMatrix;
using support::Storage;
using support::Values;

// Of one call, if each element of its main operands crosses memory once.
struct Cost {
  double operations;
  double bytes_read;
  double bytes_written;
};

using Outputs = std::vector<HostMatrix>;

inline std::uint64_t fingerprint(const Outputs& outputs) {
  std::uint64_t all = 0;
  for (const HostMatrix& output : outputs) all = 31 * all + output.fingerprint();
  return all;
}

// It owns its operands, which lie on one device. Placing, running and reading are apart, because a copy or an
// allocation would make a GPU's streams wait for each other.
struct PlacedCase {
  std::string description;
  std::function<void(const Context&)> run;
  std::function<Outputs()> read;
};

// Inputs, and their copy on a device, which refers to them.
template <class Inputs, class Placed>
struct Owned {
  Owned(const auto& spec, Device device) : inputs(spec), placed(inputs, device) {}

  Inputs inputs;
  Placed placed;
};

template <class Spec>
struct Golden {
  Spec spec;
  std::uint64_t fingerprint;
};

}  // namespace repro::cases
