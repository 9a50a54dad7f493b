#include "src/support/reduction_sample.hpp"

#include <fmt/format.h>

#include <array>

#include "repro/gemm.hpp"
#include "repro/reduce.hpp"

namespace repro::support {
namespace {

HostMatrix unfilled_x(const ReductionSpec& spec) {
  if (spec.operation != Reduction::column_sums)
    return {spec.input, spec.results, spec.length, spec.x, spec.x_offset};
  HostMatrix x(spec.input, spec.length, spec.results, spec.x, spec.x_offset);
  x.transpose();
  return x;
}

bool has_y(Reduction operation) { return operation == Reduction::dot || operation == Reduction::gemv; }

// The columns at 2i and 2i + 1 of `order` become a pair, but for the last two or three.
void pair_columns(HostMatrix& matrix, const std::vector<std::int64_t>& order, bool negate,
                  std::uint64_t seed) {
  const ConstMatrixView view = matrix.view();
  const std::uint64_t sign = negate ? std::uint64_t{1} << (8 * size_of(view.dtype) - 1) : 0;
  RandomValues left_over(Values::full_precision, view.dtype, seed);
  for (std::int64_t row = 0; row < view.rows; ++row) {
    std::int64_t i = 0;
    for (; i + 4 <= view.cols; i += 2) matrix.set_bits(row, order[i + 1], matrix.bits(row, order[i]) ^ sign);
    for (; i < view.cols; ++i) matrix.set_bits(row, order[i], left_over.next());
  }
}

}  // namespace

std::string_view name(Reduction operation) {
  constexpr std::array kNames{"sum", "asum", "dot", "nrm2", "row sums", "column sums", "gemv"};
  return kNames.at(static_cast<std::size_t>(operation));
}

std::string describe(const ReductionSpec& spec) {
  const ReductionSpec plain;
  std::string text = fmt::format("{} of {} terms, {} to {}, {} values", name(spec.operation), spec.length,
                                 name(spec.input), name(spec.output), name(spec.values));
  if (spec.cancel) text += " that cancel";
  if (spec.results != plain.results) text += fmt::format(", {} results", spec.results);
  if (spec.x != plain.x) text += fmt::format(", x {}", name(spec.x));
  if (spec.y != plain.y) text += fmt::format(", y {}", name(spec.y));
  if (spec.out != plain.out) text += fmt::format(", out {}", name(spec.out));
  if (spec.x_offset != plain.x_offset) text += fmt::format(", x offset {}", spec.x_offset);
  if (spec.y_offset != plain.y_offset) text += fmt::format(", y offset {}", spec.y_offset);
  if (spec.alpha != plain.alpha) text += fmt::format(", alpha {}", spec.alpha);
  if (spec.beta != plain.beta) text += fmt::format(", beta {}", spec.beta);
  if (spec.bias) text += fmt::format(", {} bias", name(*spec.bias));
  if (spec.split_k != plain.split_k) text += fmt::format(", split_k {}", spec.split_k);
  if (spec.seed != plain.seed) text += fmt::format(", seed {}", spec.seed);
  return text;
}

void cancel_terms(HostMatrix& x, HostMatrix& y, std::uint64_t seed) {
  const std::vector<std::int64_t> order = random_order(x.view().cols, seed);
  pair_columns(x, order, /*negate=*/true, seed + 1);
  pair_columns(y, order, /*negate=*/false, seed + 2);
}

ReductionSample::ReductionSample(const ReductionSpec& description)
    : spec(description),
      x(unfilled_x(spec)),
      y(spec.input, has_y(spec.operation) ? 1 : 0, spec.length,
        has_y(spec.operation) ? spec.y : Storage::rows, spec.y_offset),
      out(spec.output, 1, spec.results, spec.out),
      bias(spec.bias.value_or(DType::f32), 1, spec.bias ? spec.results : 0, spec.out) {
  x.fill(spec.values, 8 * spec.seed);
  y.fill(spec.values, 8 * spec.seed + 1);
  // Larger values would hide what the cancellation leaves.
  const Values addends = spec.cancel ? Values::full_precision : spec.values;
  if (spec.beta != 0) out.fill(addends, 8 * spec.seed + 2);
  bias.fill(addends, 8 * spec.seed + 3);
  if (spec.cancel) cancel_terms(x, y, 8 * spec.seed + 4);
}

PlacedReduction::PlacedReduction(const ReductionSample& sample, Device device)
    : sample_(sample),
      x_(device, sample.x.bytes()),
      y_(device, sample.y.bytes()),
      out_(device, sample.out.bytes()),
      bias_(device, sample.bias.bytes()) {}

GemmOptions PlacedReduction::gemv_options(Mode mode) const {
  const ReductionSpec& spec = sample_.spec;
  GemmOptions options{.mode = mode, .split_k = spec.split_k, .alpha = spec.alpha, .beta = spec.beta};
  if (spec.bias) options.bias = first_row(sample_.bias.view_in(bias_.data()));
  return options;
}

void PlacedReduction::call(const Context& context, Mode mode) const {
  switch (sample_.spec.operation) {
    case Reduction::sum: return sum(context, x(), scalar_out(), {mode});
    case Reduction::asum: return asum(context, x(), scalar_out(), {mode});
    case Reduction::dot: return dot(context, x(), y(), scalar_out(), {mode});
    case Reduction::nrm2: return nrm2(context, x(), scalar_out(), {mode});
    case Reduction::row_sums: return sum(context, matrix(), 1, out(), {mode});
    case Reduction::column_sums: return sum(context, matrix().transposed(), 0, out(), {mode});
    case Reduction::gemv: return gemv(context, matrix(), y(), out(), gemv_options(mode));
  }
}

HostMatrix PlacedReduction::read_out() const {
  HostMatrix result = sample_.out;
  out_.read(result.bytes());
  return result;
}

HostMatrix PlacedReduction::run(const Context& context, Mode mode) {
  reset_out();
  call(context, mode);
  return read_out();
}

}  // namespace repro::support
