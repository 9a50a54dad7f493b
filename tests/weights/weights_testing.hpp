// What the tests of quantised weights share.
#pragma once

#include "kernels/batch.hpp"
#include "src/cases/weights/weights.hpp"
#include "tests/support/device_testing.hpp"

namespace repro::tests {

using cases::kWeightFormats;
using cases::PlacedWeights;
using cases::WeightsSample;
using cases::WeightsSpec;
using cases::WeightsUse;

template <class View>
View rows_between(View view, std::int64_t begin, std::int64_t end) {
  view.data = moved_by(view.data, begin * view.row_stride * size_of(view.dtype));
  view.rows = end - begin;
  return view;
}

// By the plain model in reference/. A spec that names no arithmetic gets `tensor_cores`. Groups' ends that
// decrease or pass M are moved, as a GPU moves them.
HostMatrix model_result(const WeightsSample& sample, Arithmetic tensor_cores = Arithmetic::hopper);

// The same bits. The model of tensor cores is slow, so in a large product the CPU's ordinary GEMM multiplies
// the weights that the model decodes.
HostMatrix expected_result(const WeightsSample& sample, Arithmetic tensor_cores);

// A product with the usual activations and extra of that format. K is rounded up to whole blocks.
WeightsSpec usual_product(WeightFormat format, std::int64_t m, std::int64_t n, std::int64_t k);

// That product with each type of activations, and each extra and type of scales, that the format takes.
std::vector<WeightsSpec> typed_products(const WeightsSpec& base);

// Every field is drawn, with sizes up to about `max_size` and more of them small.
WeightsSpec random_weights_spec(std::uint64_t seed, std::int64_t max_size, Arithmetic tensor_cores);

}  // namespace repro::tests
