// Users keep golden results of these values, so no change here may alter them.
#include "repro/testing/inputs.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/arith/float_environment.hpp"
#include "kernels/arith/formats.hpp"
#include "src/core/view_checks.hpp"
#include "src/support/random_values.hpp"

namespace repro {
namespace {

using core::NamedView;
using support::RandomValues;

constexpr core::ViewChecks kOrderSensitive{"fill_order_sensitive"};

// The powers of two that scale the large and the small values.
struct Scales {
  int large;
  int small;
};

// Large terms are four bits short of absorbing small ones whole. Values start between 1/8 and 4, so these
// keep them, and the results, among the normal numbers of f16.
Scales sum_scales(DType dtype) { return dtype == DType::f64 ? Scales{24, -25} : Scales{13, -7}; }
Scales factor_scales(DType dtype) { return dtype == DType::f64 ? Scales{12, -12} : Scales{6, -4}; }

MatrixView as_row(const VectorView& x) { return {x.data, x.dtype, 1, x.size, 0, x.stride}; }

void check_view(const core::ViewChecks& checks, const NamedView& named) {
  checks.check_output_layout(named);
  checks.check_pointer(named);
}

void set_bits(const MatrixView& view, std::int64_t row, std::int64_t col, std::uint64_t bits) {
  const std::int64_t offset_bytes = (row * view.row_stride + col * view.col_stride) * size_of(view.dtype);
  std::memcpy(static_cast<std::byte*>(view.data) + offset_bytes, &bits, size_of(view.dtype));
}

enum class Twins : std::uint8_t { opposite, equal };

// The first columns of `order` take the pairs of large values.
void fill_row(const MatrixView& view, std::int64_t row, const std::vector<std::int64_t>& order, Scales scales,
              Twins twins, RandomValues& random) {
  const auto draw = [&](int exponent) {
    return random.next() + (static_cast<std::uint64_t>(exponent) << arith::fraction_bits(view.dtype));
  };
  const std::uint64_t flip = twins == Twins::opposite ? std::uint64_t{1} << (8 * size_of(view.dtype) - 1) : 0;
  const std::int64_t pairs = view.cols < 3 ? 0 : std::max<std::int64_t>(view.cols / 8, 1);
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const std::uint64_t large = draw(scales.large);
    set_bits(view, row, order[2 * pair], large);
    set_bits(view, row, order[2 * pair + 1], large ^ flip);
  }
  for (std::int64_t i = 2 * pairs; i < view.cols; ++i) set_bits(view, row, order[i], draw(scales.small));
}

}  // namespace

void fill_order_sensitive(const MatrixView& x, std::uint64_t seed) {
  check_view(kOrderSensitive, {"x", x});
  std::mt19937_64 seeds(seed);
  RandomValues random(support::Values::full_precision, x.dtype, seeds());
  for (std::int64_t row = 0; row < x.rows; ++row) {
    fill_row(x, row, support::random_order(x.cols, seeds()), sum_scales(x.dtype), Twins::opposite, random);
  }
}

void fill_order_sensitive(const MatrixView& a, const MatrixView& b, std::uint64_t seed) {
  const NamedView left("a", a);
  const NamedView right("b", b);
  kOrderSensitive.check_output_layout(left);
  kOrderSensitive.check_output_layout(right);
  kOrderSensitive.check_same_type(left, right);
  if (a.cols != b.rows) kOrderSensitive.refuse("a is ", left.shape(), " but b is ", right.shape());
  kOrderSensitive.check_memory(left, std::array{right});

  std::mt19937_64 seeds(seed);
  // Every row of a meets every column of b, so all have their pairs in the same places.
  const std::vector<std::int64_t> order = support::random_order(a.cols, seeds());
  for (const auto& [rows, twins] : {std::pair(a, Twins::opposite), std::pair(b.transposed(), Twins::equal)}) {
    RandomValues random(support::Values::full_precision, rows.dtype, seeds());
    for (std::int64_t row = 0; row < rows.rows; ++row) {
      fill_row(rows, row, order, factor_scales(rows.dtype), twins, random);
    }
  }
}

void fill_normal(const MatrixView& x, std::uint64_t seed) {
  check_view({"fill_normal"}, {"x", x});
  const cpu::DefaultFloatEnvironment environment;
  RandomValues random(support::Values::fine_normal, x.dtype, seed);
  for (std::int64_t row = 0; row < x.rows; ++row) {
    for (std::int64_t col = 0; col < x.cols; ++col) set_bits(x, row, col, random.next());
  }
}

void fill_order_sensitive(const VectorView& x, std::uint64_t seed) { fill_order_sensitive(as_row(x), seed); }

void fill_order_sensitive(const VectorView& x, const VectorView& y, std::uint64_t seed) {
  fill_order_sensitive(as_row(x), as_row(y).transposed(), seed);
}

void fill_normal(const VectorView& x, std::uint64_t seed) { fill_normal(as_row(x), seed); }

}  // namespace repro
