// A validated `top_k` or `sample`, as the kernels take it.
#pragma once

#include "kernels/indices.hpp"
#include "kernels/rows/problem.hpp"
#include "kernels/strided_matrix.hpp"

namespace repro {

struct TopKProblem {
  std::int64_t rows = 0;
  int length = 0;
  int k = 0;
  bool descending = true;
  StridedMatrix<const void> x;
  StridedMatrix<void> values;
  IndexView columns;

  REPRO_HOST_DEVICE void store(std::int64_t row, int rank, int col) const {
    const std::int64_t index = x.index(row, col);
    const auto bits_as = [&](auto bits) -> std::uint64_t {
#ifdef __CUDA_ARCH__
      bits = static_cast<const decltype(bits)*>(x.data)[index];
#else
      memcpy(&bits, static_cast<const decltype(bits)*>(x.data) + index, sizeof bits);  // It may be a float.
#endif
      return bits;
    };
    const std::uint64_t bits = x.dtype == DType::f64   ? bits_as(std::uint64_t{})
                               : x.dtype == DType::f32 ? bits_as(std::uint32_t{})
                                                       : bits_as(std::uint16_t{});
    arith::store_bits(values.data, values.dtype, values.index(row, rank), bits);
    store_index(columns, row * k + rank, col);
  }
};

// An option of the sampler: each row's own if there is a view, and otherwise one for all.
struct RowSetting {
  float common = 0;
  ConstVectorView each;

  [[nodiscard]] REPRO_HOST_DEVICE float of(std::int64_t row) const {
    if (each.data == nullptr) return common;
    if (each.dtype != DType::f64) return arith::load_element(each.data, each.dtype, row * each.stride);
    return static_cast<float>(static_cast<const double*>(each.data)[row * each.stride]);
  }
};

struct SampleProblem {
  std::int64_t rows = 0;
  int length = 0;
  StridedMatrix<const void> logits;
  ConstIndexView seeds, positions;
  RowSetting temperature, top_p, min_p;
  std::int64_t top_k = 0;
  ConstIndexView top_ks;
  IndexView tokens;
  RowResults logprobs;
};

}  // namespace repro
