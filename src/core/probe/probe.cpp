#include "src/core/probe/probe.hpp"

#include <random>

#include "kernels/arith/float_environment.hpp"

namespace repro::core {
namespace {

// Rows of a, and of b. Every row of one meets every row of the other.
struct ProbeRows {
  int count;
  int least_exponent;
  int greatest_exponent;
  bool has_signs = true;
  float planted = 0;  // if not zero, it takes the place of one value
};

std::array<ProbeRows, 8> probe_rows(DType type) {
  const int subnormal = arith::min_exponent(type) - 1;
  const int greatest = -subnormal;
  const bool has_f32_range = type != DType::f16;
  return {{{16, -8, 8},       // where terms are cut
           {8, 0, 0, false},  // carries
           // The least exponent of a block shows only in a few sums that are subnormal.
           {48, has_f32_range ? -74 : subnormal, has_f32_range ? -70 : subnormal + 2, false},
           {8, subnormal - 6, subnormal},
           {8, greatest / 2 - 2, greatest / 2},  // sums on both sides of overflow
           {4, greatest - 3, greatest - 1},
           {2, -2, 2, true, INFINITY},
           {2, -2, 2, true, NAN}}};
}

// The engine's numbers are the same everywhere, and a distribution's are not.
std::vector<float> probe_values(DType type, std::mt19937& engine) {
  std::vector<float> values;
  for (const ProbeRows& rows : probe_rows(type)) {
    for (int row = 0; row < rows.count; ++row) {
      for (int k = 0; k < kProbeDepth; ++k) {
        const float significand = 1 + static_cast<float>(engine() >> 9) * 0x1p-23F;
        const auto step = static_cast<int>(engine() % (rows.greatest_exponent - rows.least_exponent + 1));
        float value = std::ldexp(significand, rows.least_exponent + step);
        if (rows.has_signs && engine() % 2 == 0) value = -value;
        if (rows.planted != 0 && k == 5 + row) value = row == 0 ? rows.planted : -rows.planted;
        values.push_back(type == DType::f32 ? value : arith::widen(arith::narrow(value, type), type));
      }
    }
  }
  return values;
}

std::vector<float> masked_factors(std::vector<float> values, std::uint32_t mask) {
  for (float& value : values) value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & mask);
  return values;
}

}  // namespace

Recording make_probe(DType type) {
  const cpu::DefaultFloatEnvironment environment;
  std::mt19937 engine(1);
  return {type, probe_values(type, engine), probe_values(type, engine), {}};
}

std::vector<float> replay(const Recording& recording, const arith::TensorCore& core) {
  const cpu::DefaultFloatEnvironment environment;
  const std::vector<float> a = masked_factors(recording.a, core.a.mask);
  const std::vector<float> b = masked_factors(recording.b, core.b.mask);
  std::vector<float> out;
  for (std::size_t row = 0; row < a.size(); row += kProbeDepth) {
    for (std::size_t col = 0; col < b.size(); col += kProbeDepth) {
      float sum = 0;
      for (int k = 0; k < kProbeDepth; k += core.block.length)
        sum = arith::tensor_core_block(core, &a[row + k], &b[col + k], 1, sum);
      out.push_back(sum);
    }
  }
  return out;
}

std::int64_t count_differences(const Recording& recording, Arithmetic arithmetic) {
  const auto bits = [](float value) {
    return std::isnan(value) ? arith::kF32Nan : std::bit_cast<std::uint32_t>(value);
  };
  const std::vector<float> expected =
      replay(recording, arith::tensor_core(recording.type, recording.type, arithmetic));
  std::int64_t count = 0;
  for (std::size_t i = 0; i < expected.size(); ++i)
    count += bits(expected[i]) != bits(recording.out[i]) ? 1 : 0;
  return count;
}

std::optional<Arithmetic> fitting_arithmetic(std::span<const Recording> recordings) {
  std::optional<Arithmetic> found;
  for (const Arithmetic arithmetic : kTensorCoreArithmetics) {
    const auto fits = [&](const Recording& one) { return count_differences(one, arithmetic) == 0; };
    if (!std::ranges::all_of(recordings, fits)) continue;
    if (found) return std::nullopt;
    found = arithmetic;
  }
  return found;
}

}  // namespace repro::core
