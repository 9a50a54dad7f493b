// What the GEMM tests share.
#pragma once

#include <array>

#include "src/support/sample.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::support {
// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const SampleSpec& spec, std::ostream* out) { *out << describe(spec); }
}  // namespace repro::support

namespace repro::tests {

using support::PlacedSample;
using support::Sample;
using support::SampleSpec;

inline constexpr std::array kInputTypes{DType::bf16, DType::f16};
inline constexpr std::array kArithmetics{Arithmetic::hopper, Arithmetic::ampere};
inline constexpr std::array kAllValues{Values::normal, Values::spread, Values::near_two, Values::sparse,
                                       Values::tiny,   Values::huge,   Values::special,  Values::any_bits};
inline constexpr std::array kAllStorages{
    Storage::rows,    Storage::columns, Storage::misaligned_rows, Storage::misaligned_columns,
    Storage::strided, Storage::reversed};

// The result by the plain model in reference/.
HostMatrix model_result(const Sample& sample, Arithmetic arithmetic);

// The result by the library's CPU path, for sizes that the model would take too long over.
HostMatrix cpu_result(const Sample& sample, Arithmetic arithmetic);

// Every field is drawn, with sizes up to `max_size` and more of them small.
SampleSpec random_spec(std::uint64_t seed, std::int64_t max_size);

class GemmTest : public DeviceTest {
 protected:
  [[nodiscard]] HostMatrix run(const Sample& sample) const {
    return PlacedSample(sample, device()).run(context());
  }
  void expect_models_bits(const Sample& sample) const;
  void expect_models_bits(const SampleSpec& spec) const { expect_models_bits(Sample(spec)); }
};

}  // namespace repro::tests
