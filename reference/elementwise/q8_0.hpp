// Rows in Q8_0 blocks, as docs/arithmetic.md defines them.
#pragma once

#include <cstdint>
#include <vector>

#include "repro/view.hpp"

namespace repro::reference {

// Row i of x goes to row `rows[i]` of the blocks, if they have one.
void quantise_q8_0(const ConstMatrixView& x, const std::vector<std::int64_t>& rows, const MatrixView& blocks);

void dequantise_q8_0(const ConstMatrixView& blocks, const MatrixView& out);

}  // namespace repro::reference
