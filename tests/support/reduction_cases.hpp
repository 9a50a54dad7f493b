// Reductions to try, and what the reference makes of them.
#pragma once

#include <array>

#include "src/cases/reduce.hpp"

namespace repro::tests {

using cases::PlacedReduction;
using cases::Reduction;
using cases::ReductionSample;
using cases::ReductionSpec;

inline constexpr std::array kModes{Mode::ordered, Mode::exact};
inline constexpr std::array kAllTypes{DType::f16, DType::bf16, DType::f32, DType::f64};
inline constexpr std::array kVectorReductions{Reduction::sum, Reduction::asum, Reduction::dot,
                                              Reduction::nrm2};
inline constexpr std::array kAxisSums{Reduction::row_sums, Reduction::column_sums};

inline constexpr auto kReductionValues = [] {
  using enum support::Values;
  return std::array{normal,   spread,         near_two,   sparse,      tiny,  huge,    special,
                    any_bits, full_precision, half_range, whole_range, least, greatest};
}();

inline constexpr auto kReductionStorages = [] {
  using enum support::Storage;
  return std::array{rows,    columns,  misaligned_rows, misaligned_columns,
                    strided, reversed, packed_rows,     packed_columns};
}();

// The type of the ordered tree, which shows every change of order.
constexpr DType accumulator_type(DType input) { return input == DType::f64 ? DType::f64 : DType::f32; }

// Ordered gemv takes only the types that gemm takes.
bool is_offered(const ReductionSpec& spec, Mode mode);

// `sample.out` after the call, by MPFR or the plain models. Only ordered gemv depends on the arithmetic.
support::HostMatrix expected_result(const ReductionSample& sample, Mode mode,
                                    Arithmetic arithmetic = Arithmetic::hopper);

// Every field is drawn, with up to `max_terms` terms in all and more of the sizes small.
ReductionSpec random_reduction(std::uint64_t seed, std::int64_t max_terms);

}  // namespace repro::tests
