// The functions of statistics.hpp, selection.hpp and scatter.hpp, written plainly from docs/arithmetic.md.
// They take valid arguments in host memory.
#pragma once

#include <array>

#include "repro/scatter.hpp"
#include "repro/selection.hpp"
#include "repro/statistics.hpp"

namespace repro::reference {

void model_prefix_sum(const ConstMatrixView& x, const MatrixView& out);
void model_variance(const ConstMatrixView& x, const VectorView& out, const VarianceOptions& options);
void model_vector_norm(VectorNorm norm, const ConstMatrixView& x, const VectorView& out);

void model_top_k(const ConstMatrixView& x, const MatrixView& values, const IndexView& columns,
                 SortOrder order);
void model_sample(const ConstMatrixView& logits, const ConstIndexView& seeds, const ConstIndexView& positions,
                  const IndexView& tokens, const SamplingOptions& options);
std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::array<std::uint32_t, 2> key);

void model_scatter_add(const ConstMatrixView& source, const ConstIndexView& indices, const MatrixView& out);
void model_sort_by_expert(const ConstIndexView& experts, const ExpertRouting& routing);

}  // namespace repro::reference
