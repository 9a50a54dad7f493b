#include "tests/weights/weights_testing.hpp"

#include <algorithm>

#include "reference/weights/product.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

void decode_by_model(const QuantisedWeights& weights, std::int64_t row, HostMatrix& out, std::int64_t place) {
  const bool exists = row >= 0 && row < weights.codes.elements.count * weights.rows;
  const std::vector<std::uint64_t> bits = exists ? reference::decoded_row(weights, row, out.view().dtype)
                                                 : std::vector<std::uint64_t>(weights.cols);
  for (std::int64_t k = 0; k < weights.cols; ++k) out.set_bits(place, k, bits[k]);
}

void multiply_on_cpu(const ConstMatrixView& a, const QuantisedWeights& weights, std::int64_t matrix,
                     const MatrixView& c, const GemmOptions& options) {
  static const Context cpu = Context::cpu();
  HostMatrix decoded(a.dtype, weights.rows, weights.cols, Storage::rows);
  for (std::int64_t row = 0; row < weights.rows; ++row)
    decode_by_model(weights, matrix * weights.rows + row, decoded, row);
  gemm(cpu, a, decoded.view().transposed(), c, options);
}

// Each group is a call of its own, so `multiply` knows nothing of groups.
HostMatrix weights_result(const WeightsSample& sample, Arithmetic tensor_cores, const auto& multiply) {
  const WeightsSpec& spec = sample.spec;
  const QuantisedWeights weights = sample.checkpoint.on_host();
  const auto index = [&](std::int64_t i) -> std::int64_t {
    const auto bits = static_cast<std::int64_t>(sample.indices.bits(0, i));
    return sample.indices.view().dtype == DType::i32 ? static_cast<std::int32_t>(bits) : bits;
  };
  HostMatrix out = sample.out;
  if (!spec.multiplies()) {
    for (std::int64_t i = 0; i < out.all_rows(); ++i)
      decode_by_model(weights, spec.use == WeightsUse::gather ? index(i) : i, out, i);
    return out;
  }
  GemmOptions options{Mode::ordered, spec.arithmetic.value_or(tensor_cores), spec.split_k, spec.alpha,
                      spec.beta};
  for (std::int64_t matrix = 0, begin = 0; matrix < spec.matrices; ++matrix) {
    const std::int64_t end =
        spec.use == WeightsUse::grouped ? std::clamp(index(matrix), begin, spec.m) : spec.m;
    if (end == begin) continue;
    if (spec.bias) options.bias = support::first_row(rows_between(sample.bias.view(), matrix, matrix + 1));
    multiply(rows_between(sample.a.view(), begin, end), weights, matrix, rows_between(out.view(), begin, end),
             options);
    begin = end;
  }
  return out;
}

std::vector<WeightExtra> extras_of(WeightFormat format) {
  using enum WeightExtra;
  if (format == WeightFormat::int4) return {none, zero_points, offsets};
  if (format == WeightFormat::int8) return {none, zero_points};
  if (format == WeightFormat::nvfp4) return {none, row_factors, row_divisors};
  return {none};
}

}  // namespace

HostMatrix model_result(const WeightsSample& sample, Arithmetic tensor_cores) {
  return weights_result(sample, tensor_cores, reference::weights_gemm);
}

HostMatrix expected_result(const WeightsSample& sample, Arithmetic tensor_cores) {
  const WeightsSpec& spec = sample.spec;
  const bool is_quick = spec.traits().is_gguf() || spec.m * spec.n * spec.k <= 1 << 16;
  return weights_result(sample, tensor_cores, is_quick ? reference::weights_gemm : multiply_on_cpu);
}

WeightsSpec usual_product(WeightFormat format, std::int64_t m, std::int64_t n, std::int64_t k) {
  WeightsSpec spec{format, m, n, arith::round_up<std::int64_t>(k, weights::traits(format).block)};
  if (spec.traits().is_gguf()) spec.input = DType::f32;
  if (format == WeightFormat::nvfp4) spec.extra = WeightExtra::row_factors;
  return spec;
}

std::vector<WeightsSpec> typed_products(const WeightsSpec& base) {
  std::vector<WeightsSpec> specs;
  for (const WeightExtra extra : extras_of(base.format)) {
    for (const DType input : {DType::bf16, DType::f16, DType::f32}) {
      for (const DType scale_type : {DType::bf16, DType::f16, DType::f32}) {
        if (input == DType::f32 && !base.traits().is_gguf()) continue;
        if (scale_type != input && (!base.chooses_scales() || extra == WeightExtra::offsets)) continue;
        WeightsSpec& spec = specs.emplace_back(base);
        spec.extra = extra;
        spec.input = input;
        spec.scale_type = scale_type;
        spec.seed = base.seed + specs.size();
      }
    }
  }
  return specs;
}

WeightsSpec random_weights_spec(std::uint64_t seed, std::int64_t max_size, Arithmetic tensor_cores) {
  using enum CodeOrder;
  std::mt19937_64 engine(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(engine() % limit); };
  const auto pick = [&](const auto& choices) { return choices[below(std::ssize(choices))]; };
  const auto size = [&](std::int64_t limit) {
    return 1 + below(std::max<std::int64_t>(limit >> below(4), 1));
  };
  const auto storage = [&] { return below(3) == 0 ? pick(kAllStorages) : Storage::rows; };

  const WeightFormat format = pick(kWeightFormats);
  const std::array sizes{size(max_size), size(max_size), size(8 * max_size)};
  WeightsSpec spec = pick(typed_products(usual_product(format, sizes[0], sizes[1], sizes[2])));
  spec.seed = seed;
  // Some plans take only whole tiles.
  if (below(2) == 0) spec.k = arith::round_up<std::int64_t>(spec.k, below(2) == 0 ? 64 : 256);
  if (spec.traits().is_gguf()) {
    spec.codes.storage = pick(std::array{Storage::rows, Storage::misaligned_rows, Storage::packed_rows});
  } else {
    spec.arithmetic = tensor_cores;
    spec.group = pick(std::array{0, 16, 32, 64, 128, 128, 256, 384});
    spec.rows_per_scale = pick(std::array{1, 1, 1, 3, 128});
    spec.codes = {pick(std::array{along_rows, along_cols, one_each}), pick(std::array{DType::i8, DType::i32}),
                  pick(kAllStorages), format <= WeightFormat::int8 && below(2) == 0, below(2) == 0};
  }
  if (below(4) == 0) spec.scale_values = pick(kAllValues);
  spec.scale_halvings = static_cast<int>(seed % 3);
  if (below(4) == 0) spec.values = pick(kAllValues);
  spec.output = pick(std::array{spec.input, DType::f32});
  spec.split_k = below(2) == 0 ? 1 : std::int64_t{1} << below(7);
  spec.alpha = pick(std::array{1.0, 1.0, -0.3, 0x1p-20});
  spec.beta = pick(std::array{0.0, 0.0, 1.0, -1.7});
  if (below(2) == 0) spec.bias = pick(std::array{spec.input, DType::f32});
  spec.a = storage();
  spec.c = storage();
  spec.use = static_cast<WeightsUse>(pick(std::array{0, 0, 0, 0, 1, 1, 2, 3}));
  if (spec.use != WeightsUse::product) spec.matrices = size(spec.use == WeightsUse::grouped ? 9 : 3);
  spec.index_type = pick(std::array{IndexType::i32, IndexType::i64});
  return spec;
}

}  // namespace repro::tests
