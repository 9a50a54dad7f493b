// One rank's share of a product, and what sums across ranks must give.
#pragma once

#include <cstring>
#include <vector>

#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_tree.hpp"
#include "repro/partials.hpp"
#include "src/cases/gemm.hpp"

namespace repro::tests {

inline ConstMatrixView columns_of(ConstMatrixView view, std::int64_t begin, std::int64_t end) {
  view.data = static_cast<const std::byte*>(view.data) + begin * view.col_stride * size_of(view.dtype);
  view.cols = end - begin;
  return view;
}

struct Share {
  Share(const cases::PlacedSample& whole, int rank, int ranks)
      : shard{whole.a().cols, rank, ranks}, options(whole.options()) {
    const KRange range = k_range(shard, whole.a().dtype, whole.b().dtype, options.split_k);
    a = columns_of(whole.a(), range.begin, range.end);
    b = columns_of(whole.b().transposed(), range.begin, range.end).transposed();
    for (std::optional<Scale>* scale : {&options.scale_a, &options.scale_b}) {
      if (!*scale || (*scale)->kind <= Scaling::row) continue;
      (*scale)->factors = columns_of((*scale)->factors, (range.begin + 127) / 128, (range.end + 127) / 128);
    }
  }

  Shard shard;
  GemmOptions options;
  ConstMatrixView a;
  ConstMatrixView b;
};

// Row 0 of the product has this dot of length K, whose exact value is K - 2. Any regrouping changes it in
// f32.
inline void plant_cancelling_pair(cases::Sample& sample, std::int64_t first, std::int64_t second) {
  sample.a.fill(1.0);
  sample.b.fill(1.0);
  sample.a.set(0, first, 32768);
  sample.a.set(0, second, -32768);
  for (const std::int64_t k : {first, second}) sample.b.set(k, 0, 32768);
}

// The sum of a column of `terms`, which has a row for each rank, by the plain tree or by MPFR.
inline std::uint64_t expected_sum(const support::HostMatrix& terms, std::int64_t col, Mode mode,
                                  DType output) {
  const std::vector<double> values = reference::row_values(terms.view().transposed(), col);
  return mode == Mode::exact ? reference::exact_sum(values, output)
                             : reference::ordered_sum(values, terms.view().dtype, output);
}

}  // namespace repro::tests
