// Seeded tensors of quantised weights, as a checkpoint has them.
#pragma once

#include "src/cases/weights/spec.hpp"

namespace repro::cases {

// What `layout_of` would give for them.
WeightLayout layout_of(const WeightsSpec& spec);

struct Checkpoint {
  explicit Checkpoint(const WeightsSpec& description);

  [[nodiscard]] QuantisedWeights on_host() const;

  WeightsSpec spec;
  HostMatrix codes;
  HostMatrix scales;
  HostMatrix extras;  // whatever the spec's `extra` names
};

// The checkpoint must outlive it.
class PlacedCheckpoint {
 public:
  PlacedCheckpoint(const Checkpoint& checkpoint, Device device);

  [[nodiscard]] QuantisedWeights weights() const;

 private:
  const WeightsSpec& spec_;
  PlacedMatrix codes_;
  PlacedMatrix scales_;
  PlacedMatrix extras_;
};

}  // namespace repro::cases
