// A seeded product with quantised weights, or a decoding of them. A case packs the weights and then uses
// them.
#pragma once

#include "src/cases/weights/checkpoint.hpp"

namespace repro::cases {

std::string describe(const WeightsSpec& spec);
// Without the packing.
Cost cost(const WeightsSpec& spec);
PlacedCase place(const WeightsSpec& spec, Device device);

// `integer` gives GGUF's, and `hopper` or `ampere` the others.
std::vector<Golden<WeightsSpec>> golden_weight_products(Arithmetic arithmetic);
std::vector<Golden<WeightsSpec>> golden_weight_decodings();

struct WeightsSample {
  explicit WeightsSample(const WeightsSpec& description);

  WeightsSpec spec;
  Checkpoint checkpoint;
  HostMatrix a;
  HostMatrix out;
  HostMatrix bias;     // a row for each matrix
  HostMatrix indices;  // one row: the groups' ends, or the rows to gather
};

// The sample must outlive it.
class PlacedWeights {
 public:
  PlacedWeights(const WeightsSample& sample, Device device);

  // It has its values after `pack`.
  [[nodiscard]] PackedWeights packed() const { return {packed_.data(), layout_of(spec_)}; }
  [[nodiscard]] GemmOptions options() const;

  void pack(const Context& context) const { pack_weights(context, checkpoint.weights(), packed_.data()); }
  // Whatever the spec's `use` names.
  void call(const Context& context) const;
  // Resets `out`, packs, calls and reads, for a context from `make_context`.
  HostMatrix run(const Context& context);

  PlacedCheckpoint checkpoint;
  PlacedMatrix a;
  PlacedMatrix out;
  PlacedMatrix bias;
  PlacedMatrix indices;

 private:
  const WeightsSpec& spec_;
  support::Buffer packed_;
};

}  // namespace repro::cases
