// A validated `scatter_add` or `sort_by_expert`, as the kernels take it.
#pragma once

#include "kernels/indices.hpp"
#include "kernels/strided_matrix.hpp"

namespace repro {

struct ScatterProblem {
  std::int64_t width = 0;
  std::int64_t out_rows = 0;
  StridedMatrix<const void> source;
  ConstIndexView indices;
  StridedMatrix<void> out;

  [[nodiscard]] REPRO_HOST_DEVICE bool has_f64() const {
    return source.dtype == DType::f64 || out.dtype == DType::f64;
  }
  // For one source row, the definition then gives what an addition in f32 does, rounded into the type.
  [[nodiscard]] REPRO_HOST_DEVICE bool adds_pairs_plainly() const {
    return source.dtype == out.dtype && !has_f64();
  }
};

struct ExpertSortProblem {
  int experts = 0;
  int slots_per_token = 0;
  ConstIndexView choices;
  IndexView tokens;
  IndexView group_ends;
  StridedMatrix<void> rows;

  // `experts` for a slot that has none.
  [[nodiscard]] REPRO_HOST_DEVICE int group_of(int slot) const {
    const std::int64_t expert = load_index(choices, slot);
    return expert >= 0 && expert < experts ? static_cast<int>(expert) : experts;
  }

  REPRO_HOST_DEVICE void store(int slot, int group, int place) const {
    const int token = slot / slots_per_token;
    store_index(tokens, place, token);
    static_cast<std::int32_t*>(rows.data)[rows.index(token, slot - token * slots_per_token)] =
        group < experts ? place : -1;
  }
};

}  // namespace repro
