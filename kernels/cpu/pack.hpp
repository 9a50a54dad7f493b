#pragma once

#include "kernels/cpu/panel.hpp"
#include "kernels/problem.hpp"

namespace repro::cpu {

// Fills `panel.pairs` with the bits of `depth` k from `first_k`, in the rows from `first_row`. Zeros follow
// the last k. The last row fills its strip: rows of zeros would leave the chains' fast path.
void pack(const Operand& operand, std::int64_t first_row, std::int64_t first_k, int depth,
          const Panel& panel);

}  // namespace repro::cpu
