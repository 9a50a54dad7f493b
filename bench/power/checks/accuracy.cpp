#include "bench/power/checks/accuracy.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "reference/exact_mpfr.hpp"
#include "reference/rows_mpfr.hpp"
#include "src/compare/numbers.hpp"

namespace repro::bench::power {
namespace {

using cases::Reduction;

constexpr std::int64_t kMostSamples = 128;
// In all samples together: about a second of MPFR's time.
constexpr std::int64_t kMostSampledTerms = 1 << 22;

struct Products {
  std::vector<double> x;
  std::vector<double> y;

  void add(double left, double right) {
    if (right == 0) return;
    x.push_back(left);
    y.push_back(right);
  }

  [[nodiscard]] double rounded_sum() const {
    return std::bit_cast<double>(reference::exact_dot(x, y, DType::f64));
  }
};

// A long vector repeats, so each term of its period is taken once, times how often it comes.
Products products_of(const Inputs& inputs, std::int64_t row, std::int64_t col) {
  const Kernel& kernel = inputs.kernel();
  const std::int64_t k = kernel.shape.k;
  const std::int64_t period = kernel.has_rows() ? k : std::min(k, inputs.period());
  const std::vector<double> a = inputs.read_row(Side::a, row, period);
  const std::vector<double> b =
      kernel.reads_b() ? inputs.read_row(Side::b, inputs.row_of_b(row, col), period) : a;
  const bool multiplies = kernel.reads_b() || kernel.is(Reduction::nrm2);
  const bool drops_signs = kernel.is(Reduction::asum);
  Products products;
  for (std::int64_t i = 0; i < period; ++i) {
    const double factor = multiplies    ? b[i] * inputs.scale_of_term(row, col, i)
                          : drops_signs ? std::copysign(1.0, a[i])
                                        : 1;
    const std::int64_t count = (k - i + period - 1) / period;
    const auto times = static_cast<double>(count);
    products.add(a[i], factor * times);
    products.add(a[i], std::fma(factor, times, -(factor * times)));  // what that product rounded away
  }
  return products;
}

// With no weights. An index is given as the bits of an f64.
std::vector<reference::Bounded> exact_row(cases::RowFunction function, const std::vector<double>& x) {
  if (function == cases::RowFunction::argmax)
    return {{std::bit_cast<double>(std::ranges::max_element(x) - x.begin()), 0}};
  const reference::NormTerms terms{function == cases::RowFunction::layer_norm, NormOptions{}.epsilon, {}, {}};
  return reference::true_results(function, x, terms, DType::f64);
}

// Of integers, it is 1. Subnormal outputs count as if they were normal.
double ulp_of(double value, DType dtype) {
  const int bits = compare::significand_bits(compare::element_type_of(dtype));
  return bits == 0 ? 1 : std::ldexp(1, std::max(std::ilogb(value), -1000) + 1 - bits);
}

}  // namespace

ExactSamples::ExactSamples(const Inputs& inputs) : inputs_(inputs) {
  if (inputs.kernel().is_row_wise()) {
    sample_whole_rows();
    return;
  }
  if (inputs.kernel().is_attention()) {
    sample_attention();
    return;
  }
  const std::int64_t outputs = inputs.kernel().all_rows(inputs.kernel().shape.m) * inputs.kernel().shape.n;
  std::mt19937_64 engine(outputs);
  std::set<std::int64_t> indices{0, outputs - 1};
  while (std::ssize(indices) <
         std::min({outputs, kMostSamples, kMostSampledTerms / inputs.kernel().shape.k})) {
    indices.insert(static_cast<std::int64_t>(engine() % outputs));
  }
  for (const std::int64_t index : indices) samples_.push_back(sample_at(index));
}

// MPFR's exp takes far longer than its products, so the samples share few rows.
void ExactSamples::sample_whole_rows() {
  const Kernel& kernel = inputs_.kernel();
  const std::int64_t rows = std::clamp<std::int64_t>(kMostSampledTerms / 32 / kernel.shape.k, 1,
                                                     std::min(kernel.shape.m, kMostSamples));
  const std::int64_t cols = kernel.output_cols();
  const std::int64_t each = std::min(cols, kMostSamples / rows);
  for (std::int64_t i = 1; i <= rows; ++i) {
    const std::int64_t row = i * kernel.shape.m / rows - 1;
    const auto exact = exact_row(kernel.row_function(), inputs_.read_row(Side::a, row, kernel.shape.k));
    for (std::int64_t j = 1; j <= each; ++j) {
      const std::int64_t col = j * cols / each - 1;
      samples_.push_back({row * cols + col, static_cast<double>(exact.at(col).value), 0});
    }
  }
}

// The scores and the weights are rounded to f64 on the way, far below the error of a 16-bit type.
void ExactSamples::sample_attention() {
  constexpr std::int64_t kQueries = 4;
  const AttentionLayer& layer = inputs_.kernel().layer();
  const Shape& shape = inputs_.kernel().shape;
  const std::int64_t queries = layer.queries(shape);
  const std::int64_t cols = std::min(shape.k, kMostSamples / kQueries);
  std::mt19937_64 engine(shape.n);
  for (std::int64_t i = 0; i < kQueries; ++i) {
    const auto row =
        static_cast<std::int64_t>(engine() % (shape.m * layer.key_heads * layer.group * queries));
    const std::int64_t key_head = row / queries / layer.group;
    const std::int64_t first_key = (key_head + key_head / layer.key_heads * layer.key_heads) * shape.n;
    const std::int64_t seen = layer.causal ? row % queries + 1 + shape.n - queries : shape.n;
    const std::vector<double> query = inputs_.read_row(Side::a, row, shape.k);
    const std::vector<double> keys = inputs_.read_row(Side::b, first_key, seen * shape.k);
    const std::vector<double> values =
        inputs_.read_row(Side::b, first_key + layer.key_heads * shape.n, seen * shape.k);
    std::vector<double> scores(seen);
    for (std::int64_t key = 0; key < seen; ++key) {
      const auto first = keys.begin() + key * shape.k;
      scores[key] = Products{query, {first, first + shape.k}}.rounded_sum() / std::sqrt(shape.k);
    }
    const auto weights = exact_row(cases::RowFunction::softmax, scores);
    for (std::int64_t col = 0; col < cols; ++col) {
      Products products;
      for (std::int64_t key = 0; key < seen; ++key)
        products.add(static_cast<double>(weights[key].value), values[key * shape.k + col]);
      samples_.push_back({row * shape.k + col, products.rounded_sum(), 0});
    }
  }
}

ExactSamples::Sample ExactSamples::sample_at(std::int64_t index) const {
  const Kernel& kernel = inputs_.kernel();
  Products products = products_of(inputs_, index / kernel.shape.n, index % kernel.shape.n);
  const double high = products.rounded_sum();
  products.add(high, -1);
  const double low = products.rounded_sum();
  if (!kernel.is(Reduction::nrm2) || high == 0) return {index, high, low};
  const double root = std::sqrt(high);
  return {index, root, (std::fma(-root, root, high) + low) / (2 * root)};
}

Accuracy ExactSamples::accuracy_of(const Rig& rig, const Contender& contender) const {
  const std::int64_t m = inputs_.kernel().shape.m;
  const DType dtype = inputs_.output_type(contender);
  const support::Buffer out(rig.device(), inputs_.output_bytes(contender, m));
  inputs_.bind(contender, out, m)();
  rig.wait();

  double error_norm = 0;
  double exact_norm = 0;
  double worst_ulps = 0;
  std::vector<std::byte> element(size_of(dtype));
  for (const Sample& sample : samples_) {
    out.read(element, sample.index * element.size());
    const double value = decode(element, dtype).front();
    const double error = std::isnan(value) ? INFINITY : std::abs(value - sample.high - sample.low);
    error_norm = std::hypot(error_norm, error);
    exact_norm = std::hypot(exact_norm, sample.high);
    worst_ulps = std::max(worst_ulps, error / ulp_of(sample.high, dtype));
  }
  return {samples_.size(), error_norm == 0 ? 0 : error_norm / exact_norm, worst_ulps};
}

}  // namespace repro::bench::power
