// What the GEMM tests share.
#pragma once

#include <array>

#include "src/cases/experts.hpp"
#include "src/cases/gemm.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::cases {
// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const SampleSpec& spec, std::ostream* out) { *out << describe(spec); }
}  // namespace repro::cases

namespace repro::tests {

using cases::ExpertsSample;
using cases::ExpertsSpec;
using cases::Form;
using cases::PlacedSample;
using cases::Sample;
using cases::SampleSpec;

inline constexpr std::array kInputTypes{DType::bf16, DType::f16};
inline constexpr std::array kArithmetics{Arithmetic::hopper, Arithmetic::ampere};
inline constexpr std::array kAllValues{Values::normal, Values::spread, Values::near_two, Values::sparse,
                                       Values::tiny,   Values::huge,   Values::special,  Values::any_bits};
inline constexpr std::array kFiniteValues{Values::full_precision, Values::half_range, Values::whole_range,
                                          Values::least,          Values::greatest,   Values::fine_normal};
inline constexpr std::array kExactOutputs{DType::f16, DType::bf16, DType::f32, DType::f64};
inline constexpr std::array kAllStorages{
    Storage::rows,    Storage::columns, Storage::misaligned_rows, Storage::misaligned_columns,
    Storage::strided, Storage::reversed};

inline constexpr std::array kAllForms{Form::dense, Form::strided, Form::interleaved,     Form::pointers,
                                      Form::mixed, Form::grouped, Form::grouped_pointers};

// Input types that go together, and the arithmetic that a call must name to get this kind of chain.
struct Pairing {
  DType a;
  DType b;
  std::optional<Arithmetic> arithmetic = std::nullopt;

  // `spec` with these inputs, and the output type that keeps most bits.
  [[nodiscard]] SampleSpec in(SampleSpec spec) const;

  // What docs/reference/products.md offers with them. The widest type comes last.
  [[nodiscard]] std::vector<DType> outputs() const;
  [[nodiscard]] std::vector<std::optional<DType>> biases(DType output) const;
  [[nodiscard]] std::vector<std::optional<Scaling>> scalings() const;
};

// Those that a device with these tensor cores has, if it has 8-bit floats.
std::vector<Pairing> all_pairings(Arithmetic tensor_cores);

// The result by the plain model in reference/, in the arithmetic of `pinned(sample.spec, tensor_cores)`.
// In exact mode it is MPFR's.
HostMatrix model_result(const Sample& sample, Arithmetic tensor_cores);

HostMatrix model_result(const ExpertsSample& sample);

// The result by the library's CPU path, for sizes that the model would take too long over.
HostMatrix cpu_result(const Sample& sample, Arithmetic tensor_cores);

// Every field is drawn, with sizes up to `max_size` and more of them small. A tf32 spec names `tensor_cores`.
SampleSpec random_spec(std::uint64_t seed, std::int64_t max_size,
                       Arithmetic tensor_cores = Arithmetic::hopper, Mode mode = Mode::ordered);

class GemmTest : public DeviceTest {
 protected:
  [[nodiscard]] HostMatrix run(const Sample& sample) const {
    return PlacedSample(sample, device()).run(context());
  }
  [[nodiscard]] bool offers(const SampleSpec& spec) const {
    return cases::offers(context(), pinned(spec, arithmetic()));
  }
  // Those that the device offers.
  [[nodiscard]] std::vector<Pairing> pairings() const;
  void expect_models_bits(const Sample& sample) const;
  void expect_models_bits(const SampleSpec& spec) const { expect_models_bits(Sample(spec)); }
};

}  // namespace repro::tests
