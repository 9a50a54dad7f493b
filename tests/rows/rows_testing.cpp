#include "tests/rows/rows_testing.hpp"

#include <cmath>

namespace repro::tests {
namespace {

template <class Real>
void model_row(const RowsSample& sample, std::int64_t row, RowsResults& results) {
  using Model = reference::RowModel<Real>;
  const RowsSpec& spec = sample.spec;
  const auto put = [](HostMatrix& matrix, std::int64_t at_row, std::int64_t col, double value) {
    matrix.set_bits(at_row, col, reference::round_to(value, matrix.view().dtype));
  };
  const auto put_row = [&](const Row& values) {
    for (std::int64_t col = 0; col < spec.length; ++col) put(results.out, row, col, values[col]);
  };
  Row x = row_of(sample.x, row);
  if (spec.residual) {
    const Row residual = row_of(sample.residual, row);
    for (std::int64_t col = 0; col < spec.length; ++col)
      put(results.sum, row, col, static_cast<Real>(x[col]) + static_cast<Real>(residual[col]));
    x = row_of(results.sum, row);
  }
  switch (spec.function) {
    case RowFunction::mean: return put(results.out, 0, row, Model::mean(x));
    case RowFunction::argmax: return results.out.set_bits(0, row, reference::model_argmax(x));
    case RowFunction::logsumexp: return put(results.out, 0, row, Model::logsumexp(x));
    case RowFunction::softmax: return put_row(Model::softmax(x, false));
    case RowFunction::safe_softmax: return put_row(Model::softmax(x, true));
    case RowFunction::log_softmax: return put_row(Model::log_softmax(x));
    case RowFunction::rms_norm:
    case RowFunction::layer_norm: {
      const reference::Normalised norm = Model::normalise(x, norm_terms(sample));
      if (spec.function == RowFunction::layer_norm) put(results.mean, 0, row, norm.mean);
      put(results.rstd, 0, row, norm.rstd);
      return put_row(norm.out);
    }
    default: return put_row(Model::activate(activation_of(spec.function), x));
  }
}

}  // namespace

Row row_of(const HostMatrix& matrix, std::int64_t row) {
  const std::int64_t rows = matrix.view().rows;
  return reference::row_values(matrix.view(row / rows), row % rows);
}

reference::NormTerms norm_terms(const RowsSample& sample) {
  return {sample.spec.function == RowFunction::layer_norm, sample.spec.epsilon, row_of(sample.weight),
          row_of(sample.bias),
          sample.spec.round_before_weight ? std::optional(sample.spec.output) : std::nullopt};
}

RowsResults expected_results(const RowsSample& sample) {
  RowsResults results = sample.blank_results();
  const auto model = sample.spec.working_type() == DType::f64 ? model_row<double> : model_row<float>;
  for (std::int64_t row = 0; row < sample.x.all_rows(); ++row) model(sample, row, results);
  return results;
}

RowsSpec random_rows_spec(std::uint64_t seed, std::int64_t elements) {
  std::mt19937_64 random(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
  const auto up_to = [&](std::int64_t limit) {
    return 1 + below(std::max<std::int64_t>(limit >> below(std::ilogb(limit) + 1), 1));
  };
  // Half of the specs suit the wide loads of a GPU.
  const bool dense = below(2) == 0;
  const auto type = [&] { return kFloatTypes.at(below(!dense && below(3) == 0 ? 4 : 3)); };
  const auto storage = [&] {
    return dense ? (below(2) == 0 ? Storage::rows : Storage::packed_rows) : static_cast<Storage>(below(8));
  };
  RowsSpec spec{.function = static_cast<RowFunction>(seed % kRowFunctions), .seed = seed};
  spec.length = below(2) == 0 ? up_to(elements) : 1 + below(std::min<std::int64_t>(elements, 5000));
  if (dense) spec.length = (spec.length + 3) / 4 * 4;
  if (below(3) == 0) spec.stack = {2 + below(3), static_cast<support::Stacking>(below(2))};
  spec.rows = up_to(std::clamp<std::int64_t>(elements / spec.length / spec.stack.count, 1, 300));
  spec.input = type();
  spec.in_place = below(4) == 0 && !gives_one_result(spec.function);
  spec.output = spec.in_place ? spec.input : type();
  if (below(2) == 0) spec.values = static_cast<Values>(below(static_cast<int>(Values::fine_normal)));
  spec.x = storage();
  spec.out = below(2) == 0 ? spec.x : storage();
  for (auto* optional : {&spec.weight, &spec.bias, &spec.residual}) {
    if (is_norm(spec.function) && below(2) == 0) *optional = type();
  }
  if (below(8) == 0) spec.epsilon = 0;
  spec.round_before_weight = below(3) == 0;
  return spec;
}

Row RowsTest::run(RowFunction function, const Row& x) const {
  RowsSample sample({.function = function, .length = std::ssize(x)});
  for (std::int64_t col = 0; col < std::ssize(x); ++col) sample.x.set(0, col, x[col]);
  const HostMatrix out = run(sample).out;
  return function == RowFunction::argmax ? Row{static_cast<double>(out.bits(0, 0))} : row_of(out);
}

}  // namespace repro::tests
