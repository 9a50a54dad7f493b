// A seeded `quantise_q8_0` or `dequantise_q8_0`.
#pragma once

#include "src/cases/matrix_operands.hpp"

namespace repro::cases {

struct Q8RowsSpec {
  // Otherwise it dequantises random bytes.
  bool quantises = true;
  std::int64_t rows = 0;
  std::int64_t blocks = 0;  // in a row
  DType dtype = DType::f32;
  Values values = Values::fine_normal;
  Storage storage = Storage::rows;
  std::uint64_t seed = 1;
};

std::string describe(const Q8RowsSpec& spec);
Cost cost(const Q8RowsSpec& spec);
MatrixOperands operands_of(const Q8RowsSpec& spec);
PlacedCase place(const Q8RowsSpec& spec, Device device);
std::vector<Golden<Q8RowsSpec>> golden_q8_rows();

}  // namespace repro::cases
