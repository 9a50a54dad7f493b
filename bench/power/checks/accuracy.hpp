// The error of sampled outputs against MPFR.
#pragma once

#include "bench/power/devices/rig.hpp"
#include "bench/power/inputs.hpp"

namespace repro::bench::power {

struct Accuracy {
  std::size_t samples;
  double relative;    // the norm of their errors over the norm of their exact values
  double worst_ulps;  // of the output's type; at most 0.5 if all are correctly rounded
};

// The exact values of some outputs, spread over the rows and columns.
class ExactSamples {
 public:
  // The inputs must be finite and outlive this.
  explicit ExactSamples(const Inputs& inputs);

  // Makes one call.
  [[nodiscard]] Accuracy accuracy_of(const Rig& rig, const Contender& contender) const;

 private:
  // Two words, since an f64 output's error is less than one can resolve.
  struct Sample {
    std::int64_t index;
    double high;
    double low;
  };

  [[nodiscard]] Sample sample_at(std::int64_t index) const;
  void sample_whole_rows();
  void sample_attention();

  const Inputs& inputs_;
  std::vector<Sample> samples_;
};

}  // namespace repro::bench::power
