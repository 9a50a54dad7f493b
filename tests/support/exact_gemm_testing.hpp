// What the tests of exact GEMM share.
#pragma once

#include "reference/formats.hpp"
#include "src/core/backend.hpp"
#include "src/core/gemm/plan/exact_way.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {

// Calls `body` once for each way in which the context can be made to reach an exact result.
inline void in_each_exact_way(const Context& context, const std::function<void()>& body) {
  body();
  core::Backend& backend = core::Backend::of(context);
  if (backend.gpu() == nullptr) return;
  using enum core::ExactWay::Kind;
  // With few moduli, and with the most for each size of integer.
  for (const core::ExactWay way :
       {core::ExactWay{rows}, {f64_cores}, {residues, 5}, {residues, 8}, {residues, 16}, {residues, 20}}) {
    SCOPED_TRACE(way.kind == f64_cores ? "on f64 tensor cores" : std::to_string(way.moduli) + " moduli");
    backend.tuning.plan = way;
    body();
  }
  backend.tuning.plan.reset();
}

// Every pair of input types, once.
inline std::vector<Pairing> exact_pairings() {
  std::vector<Pairing> pairings = all_pairings(Arithmetic::hopper);
  std::erase_if(pairings, [](const Pairing& pairing) { return pairing.arithmetic.has_value(); });
  return pairings;
}

// An exact call with these types.
inline SampleSpec exact_spec(const Pairing& pairing, DType output, SampleSpec spec) {
  spec = pairing.in(spec);
  spec.output = output;
  spec.mode = Mode::exact;
  return spec;
}

inline double value_at(const HostMatrix& matrix, std::int64_t row, std::int64_t col) {
  return reference::value_of(matrix.bits(row, col), matrix.view().dtype);
}

// Gives each element the value of `rule(row, col)`, rounded to the matrix's type.
template <class Rule>
void set_each(HostMatrix& matrix, const Rule& rule) {
  const std::int64_t cols = matrix.view().cols;
  for (std::int64_t row = 0; row < matrix.all_rows(); ++row) {
    for (std::int64_t col = 0; col < cols; ++col) matrix.set(row, col, rule(row, col));
  }
}

class ExactGemmTest : public DeviceTest {
 protected:
  void expect_bits(const Sample& sample, const HostMatrix& expected) const {
    PlacedSample placed(sample, device());
    in_each_exact_way(
        context(), [&] { EXPECT_TRUE(same_bits(placed.run(context()), expected)) << describe(sample.spec); });
  }

  void expect_mpfrs_bits(const Sample& sample) const {
    expect_bits(sample, model_result(sample, arithmetic()));
  }
  void expect_mpfrs_bits(const SampleSpec& spec) const { expect_mpfrs_bits(Sample(spec)); }

  // As it is, and transposed, so that b gets what was hard about a. The sample is dense and has no bias.
  void expect_mpfrs_bits_both_ways(Sample sample) const {
    HostMatrix expected = model_result(sample, arithmetic());
    expect_bits(sample, expected);
    SampleSpec& spec = sample.spec;
    std::swap(spec.m, spec.n);
    spec.input_b = std::exchange(spec.input, spec.b_type());
    std::swap(sample.a, sample.b);
    for (HostMatrix* matrix : {&sample.a, &sample.b, &sample.c, &expected}) matrix->transpose();
    SCOPED_TRACE("transposed");
    expect_bits(sample, expected);
  }
};

}  // namespace repro::tests
