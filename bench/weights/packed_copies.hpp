#pragma once

#include "src/cases/weights/spec.hpp"

namespace repro::bench {

// Seeded weights, packed on a device, in several copies for calls to rotate through.
class PackedCopies {
 public:
  PackedCopies(const cases::WeightsSpec& spec, int copies, const Context& context, support::Device device);

  [[nodiscard]] PackedWeights at(int copy) const { return {memory_.data() + copy * copy_bytes_, layout_}; }

 private:
  WeightLayout layout_;
  std::size_t copy_bytes_;
  support::Buffer memory_;
};

// "int4", and whatever is unusual about its scales.
std::string name_of_weights(const cases::WeightsSpec& spec);

}  // namespace repro::bench
