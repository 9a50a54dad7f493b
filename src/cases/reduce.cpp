#include "src/cases/reduce.hpp"

#include <fmt/format.h>

#include <array>

#include "repro/gemm.hpp"
#include "repro/reduce.hpp"

namespace repro::cases {
namespace {

HostMatrix unfilled_x(const ReductionSpec& spec) {
  if (spec.operation != Reduction::column_sums)
    return {spec.input, spec.results, spec.length, spec.x, spec.x_offset};
  HostMatrix x(spec.input, spec.length, spec.results, spec.x, spec.x_offset);
  x.transpose();
  return x;
}

// The columns at 2i and 2i + 1 of `order` become a pair, but for the last two or three.
void pair_columns(HostMatrix& matrix, const std::vector<std::int64_t>& order, bool negate,
                  std::uint64_t seed) {
  const ConstMatrixView view = matrix.view();
  const std::uint64_t sign = negate ? std::uint64_t{1} << (8 * size_of(view.dtype) - 1) : 0;
  support::RandomValues left_over(Values::full_precision, view.dtype, seed);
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

std::string describe(const ReductionCase& which) {
  return fmt::format("{} {}", name(which.mode), describe(static_cast<const ReductionSpec&>(which)));
}

Cost cost(const ReductionSpec& spec) {
  const bool multiplies = reads_y(spec.operation) || spec.operation == Reduction::nrm2;
  const auto length = static_cast<double>(spec.length);
  const auto results = static_cast<double>(spec.results);
  return {(multiplies ? 2 : 1) * results * length,
          (results + (reads_y(spec.operation) ? 1 : 0)) * length * size_of(spec.input),
          results * size_of(spec.output)};
}

PlacedCase place(const ReductionCase& which, Device device) {
  const auto owned = std::make_shared<Owned<ReductionSample, PlacedReduction>>(which, device);
  return {describe(which),
          [=](const Context& context) { owned->placed.call(context, which.mode, which.arithmetic); },
          [=] { return Outputs{owned->placed.read_out()}; }};
}

void ReduceArguments::call(const Context& context, const GemmOptions& options) const {
  const ConstVectorView vector = support::first_row(x);
  const ScalarView scalar{out.data, out.dtype};
  switch (operation) {
    case Reduction::sum: return sum(context, vector, scalar, {options.mode});
    case Reduction::asum: return asum(context, vector, scalar, {options.mode});
    case Reduction::dot: return dot(context, vector, y, scalar, {options.mode});
    case Reduction::nrm2: return nrm2(context, vector, scalar, {options.mode});
    case Reduction::row_sums: return sum(context, x, 1, out, {options.mode});
    case Reduction::column_sums: return sum(context, x.transposed(), 0, out, {options.mode});
    case Reduction::gemv: return gemv(context, x, y, out, options);
  }
}

void cancel_terms(HostMatrix& x, HostMatrix& y, std::uint64_t seed) {
  const std::vector<std::int64_t> order = support::random_order(x.view().cols, seed);
  pair_columns(x, order, /*negate=*/true, seed + 1);
  pair_columns(y, order, /*negate=*/false, seed + 2);
}

ReductionSample::ReductionSample(const ReductionSpec& description)
    : spec(description),
      x(unfilled_x(spec)),
      y(spec.input, reads_y(spec.operation) ? 1 : 0, spec.length,
        reads_y(spec.operation) ? spec.y : Storage::rows, spec.y_offset),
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
      x_(sample.x, device),
      y_(sample.y, device),
      out_(sample.out, device),
      bias_(sample.bias, device) {}

GemmOptions PlacedReduction::gemv_options(Mode mode) const {
  const ReductionSpec& spec = sample_.spec;
  GemmOptions options{.mode = mode, .split_k = spec.split_k, .alpha = spec.alpha, .beta = spec.beta};
  if (spec.bias) options.bias = support::first_row(bias_.view());
  return options;
}

void PlacedReduction::call(const Context& context, Mode mode, std::optional<Arithmetic> arithmetic) const {
  GemmOptions options = gemv_options(mode);
  options.arithmetic = arithmetic;
  ReduceArguments{sample_.spec.operation, matrix(), y(), out()}.call(context, options);
}

HostMatrix PlacedReduction::run(const Context& context, Mode mode) {
  reset_out();
  call(context, mode);
  return read_out();
}

std::vector<Golden<ReductionCase>> golden_reductions() {
  using enum DType;
  using enum Reduction;
  using enum Storage;
  using enum Values;
  constexpr bool kCancel = true;
  struct Row {
    ReductionSpec spec;
    std::uint64_t exact;
    std::optional<std::uint64_t> ordered = std::nullopt;  // not for gemv, which is then a GEMM
  };
  // clang-format off
  static constexpr std::array kRows = std::to_array<Row>({
      {{sum, 3'000'017, 1, f32, f32, full_precision}, 0x03d778cc9a974433, 0xe3e3b8e8857c36d3},
      {{sum, 1'048'577, 1, f64, f64, full_precision}, 0x0c3fc89273272952, 0x5ac15c28671e08c2},
      {{sum, 2'100'001, 1, bf16, f32, half_range, kCancel}, 0x11e9f3bc4bc104d4, 0x739656bef2a98335},
      {{sum, 700'001, 1, f16, f64, whole_range}, 0x20ecc9a95b911cf2, 0x6646f82b73c2d253},
      {{sum, 300'001, 1, f64, f64, whole_range, kCancel}, 0xc784effcc27d1304, 0xa233cf376558df46},
      {{sum, 70'001, 1, f32, f64, whole_range, kCancel, reversed}, 0x39baa52dbc56a0e7, 0xa233cf376558df46},
      {{sum, 5000, 1, f32, bf16, least}, 0x2c741e247c6c8919, 0x2c741e247c6c8919},
      {{sum, 0, 1, f64, f16, normal}, 0x48b2c92616fc193d, 0x48b2c92616fc193d},
      {{asum, 100'003, 1, f64, f64, spread}, 0x5417d9c123dadfc3, 0x5417d9c123dadfc3},
      {{asum, 500'009, 1, f32, f64, full_precision, false, misaligned_rows}, 0xc2e8b8c149ad4c3b, 0xc8a68d8af1fd44fc},
      {{asum, 65'537, 1, bf16, f64, spread, false, strided}, 0xc3f2ecc6d952e861, 0xf8b38541f6a3cc03},
      {{asum, 4097, 1, f16, f64, whole_range}, 0x3832577379372b4c, 0x0d92e108919a7549},
      {{dot, 600'011, 1, f64, f64, full_precision}, 0xe4707444388e42e6, 0x717e89e4769d5e93},
      {{dot, 1'200'007, 1, f32, f32, full_precision}, 0x3f7380ee95da9fec, 0x4a08abe26732ef96},
      {{dot, 300'007, 1, bf16, f32, spread, false, rows, misaligned_rows}, 0x1a58bdb6060d9fdc, 0x03f01bbc4e41cc8c},
      {{dot, 300'007, 1, f16, f64, whole_range}, 0x616039075e6347db, 0x09d638a52411970e},
      {{dot, 100'003, 1, f64, f64, whole_range, kCancel}, 0x729925870cdf227d, 0xa233cf376558df46},
      {{dot, 100'003, 1, f32, f32, half_range, kCancel, strided, reversed}, 0x28c25714c6ee81af, 0x48b2c92616fc193d},
      {{dot, 3000, 1, f64, f64, tiny}, 0x52fc51ab9f1c16d3, 0x01f07a716767245c},
      {{dot, 3000, 1, bf16, f32, tiny}, 0xc8f0d6592dbbe9d0, 0xb032cceb54114520},
      {{nrm2, 200'003, 1, f64, f64, full_precision}, 0xb5dbcd88dab18e6f, 0xb5dbcd88dab18e6f},
      {{nrm2, 1000, 1, f64, f64, least}, 0x8a74d1141f55b376, 0x8a74d1141f55b376},
      {{nrm2, 200'003, 1, f32, f64, greatest}, 0x8ab9aebfa475adde, 0x8ab9aebfa475adde},
      {{nrm2, 30'011, 1, bf16, bf16, normal}, 0x60dc57c988aab110, 0x60dc57c988aab110},
      {{nrm2, 30'011, 1, f16, f32, whole_range}, 0x23f86df2a63670e7, 0x23f86df2a63670e7},
      {{row_sums, 100'003, 3, f32, f32, full_precision}, 0xbab4be1f1f6c4dee, 0xcfaf39f4171120cd},
      {{row_sums, 7, 5000, f64, f64, spread, false, packed_rows}, 0x8922da519219e1e4, 0x0fdfbc041d504d58},
      {{row_sums, 300, 200, bf16, bf16, special}, 0x1f97fac67a7ee79e, 0x1f97fac67a7ee79e},
      {{row_sums, 1000, 70, f16, f16, greatest, false, misaligned_rows}, 0x7b0fbc0196e120cc, 0x7b0fbc0196e120cc},
      {{column_sums, 20'011, 9, f64, f64, whole_range, kCancel}, 0x2361e8a4f46f70fd, 0x08aee4b220e1c894},
      {{column_sums, 33, 3000, f32, f32, greatest}, 0xe7861b64e2d449b8, 0x0ace4a0cfc5b3adb},
      {{column_sums, 515, 130, bf16, f32, any_bits}, 0x105ce6230991387b, 0x7422ee2713acfff0},
      {{column_sums, 515, 130, f16, f64, spread, false, packed_rows, rows, strided}, 0xef0b107f6e0bb3b6, 0x1e70eca8d5d803a9},
      {{gemv, 1001, 130, f64, f64, full_precision, false, rows, rows, rows, 0, 0, 0.3, -1.7, f32}, 0xdef7a36742f97f2f},
      {{gemv, 1001, 70, f64, f32, whole_range, kCancel, columns}, 0x025dcb29c7bbf024},
      {{gemv, 50'021, 5, f32, f32, full_precision}, 0xb2e64be145509ed5},
      {{gemv, 301, 200, f32, f64, half_range, kCancel, columns, strided, reversed, 0, 0, 1e-3, 1, f16}, 0x84b6f77b2a28f1d6},
      {{gemv, 2048, 100, bf16, bf16, spread, false, rows, rows, rows, 0, 0, 1, 0, bf16}, 0xd4113408fe91f065},
      {{gemv, 50, 300, f16, f32, special, false, misaligned_rows, rows, rows, 0, 0, -2, 0.5}, 0x9baee04a1cbb95bf},
  });
  // clang-format on
  std::vector<Golden<ReductionCase>> results;
  for (const auto& [spec, exact, ordered] : kRows) {
    results.push_back({{spec, Mode::exact}, exact});
    if (ordered) results.push_back({{spec, Mode::ordered}, *ordered});
  }
  return results;
}

}  // namespace repro::cases
