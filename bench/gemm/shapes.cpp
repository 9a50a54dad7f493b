#include "bench/gemm/shapes.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

namespace repro::bench {

std::string Layer::name(std::int64_t m) const {
  std::string text = fmt::format("M={} N={} K={} {}", m, spec.n, spec.k, repro::name(spec.input));
  if (spec.input_b) text += fmt::format(" x {}", repro::name(*spec.input_b));
  if (spec.output != spec.input) text += fmt::format(" to {}", repro::name(spec.output));
  if (spec.arithmetic) text += fmt::format(" {}", repro::name(*spec.arithmetic));
  if (spec.scale_b) text += spec.scale_b == Scaling::block_128x128 ? " by blocks" : " by rows";
  if (spec.products != 1)
    text += is_grouped(spec.form) ? fmt::format(" in {} groups", spec.products)
                                  : fmt::format(" x{}", spec.products);
  if (data != Data::normal) text += data == Data::outliers ? " outliers" : " cancelling";
  if (spec.b == support::Storage::rows) text += " KxN";
  if (spec.beta != 0) text += fmt::format(" beta={}", spec.beta);
  if (spec.split_k != 1) text += fmt::format(" split_k={}", spec.split_k);
  if (spec.mode == Mode::exact) text += " exact";
  return text;
}

namespace {

constexpr support::Storage kKByN = support::Storage::rows;
constexpr support::Device kCpu = support::Device::cpu;

std::vector<Layer> layers_of_sizes(std::initializer_list<std::pair<int, int>> sizes) {
  std::vector<Layer> layers;
  for (const auto& [n, k] : sizes) layers.push_back({linear(n, k)});
  return layers;
}

std::vector<Layer> grid_layers() {
  return layers_of_sizes(
      {{6144, 4096}, {4096, 4096}, {28672, 4096}, {4096, 14336}, {1280, 8192}, {256, 7168}});
}

std::vector<Layer> other_layers() {
  std::vector<Layer> layers = layers_of_sizes({{128256, 4096},
                                               {16032, 4096},
                                               {768, 4096},
                                               {4096, 512},
                                               {4096, 1792},
                                               {8192, 28672},
                                               {5120, 3200},
                                               {4096, 192},
                                               {2112, 7168},
                                               {960, 576},
                                               {50257, 768}});
  layers.push_back({{.n = 128, .k = 2048, .output = DType::f32}});
  for (const auto& [n, k] : {std::pair{2304, 768}, {768, 768}, {3072, 768}, {768, 3072}}) {
    layers.push_back({{.n = n, .k = k, .output = DType::bf16, .b = kKByN}});
  }
  return layers;
}

// As docs/guide/first-product.md gives it.
std::int64_t advised_split_k(std::int64_t n, std::int64_t k) { return k > 32 * n ? 8 : k > 16 * n ? 4 : 1; }

std::vector<Layer> random_layers(int count, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto draw = [&](double least_log2, double greatest_log2) {
    const double uniform = static_cast<double>(engine() >> 11) * 0x1p-53;
    return std::llround(std::exp2(least_log2 + uniform * (greatest_log2 - least_log2)));
  };
  std::vector<Layer> layers(count);
  for (Layer& layer : layers) {
    layer = {{.n = 8 * draw(4, 12), .k = 8 * draw(4, 12), .output = DType::bf16}, {draw(0, 13)}};
    layer.spec.split_k = advised_split_k(layer.spec.n, layer.spec.k);
  }
  return layers;
}

std::vector<Layer> grid_in(DType input, DType output, std::optional<Scaling> scaling) {
  std::vector<Layer> layers = grid_layers();
  for (Layer& layer : layers) {
    layer.spec.input = input;
    layer.spec.output = output;
    layer.spec.scale_b = scaling;
  }
  return layers;
}

std::vector<Layer> squares_and_tokens(DType type, std::optional<Arithmetic> arithmetic,
                                      std::initializer_list<std::int64_t> sides,
                                      const std::vector<std::int64_t>& tokens) {
  std::vector<Layer> layers{{linear(4096, 4096, type), tokens}};
  for (const std::int64_t side : sides) layers.push_back({linear(side, side, type), {side}, 1});
  for (Layer& layer : layers) layer.spec.arithmetic = arithmetic;
  return layers;
}

}  // namespace

std::vector<TypeSuite> type_suites() {
  using enum DType;
  const auto on_gpu = [](DType type, std::optional<Arithmetic> arithmetic) {
    return squares_and_tokens(type, arithmetic, {1024, 2048, 4096, 8192}, {1, 32, 64, 128, 256});
  };
  const auto on_cpu = [](DType type) {
    std::vector<Layer> layers = squares_and_tokens(type, {}, {2048}, {1});
    layers.push_back(layers.front());
    layers.back().spec.b = kKByN;
    return layers;
  };
  using enum cases::Form;
  const Layer scores{{.n = 2048, .k = 128, .output = bf16, .form = strided, .products = 256}, {1, 512}, 1};
  const Layer values{
      {.n = 128, .k = 2048, .output = bf16, .b = kKByN, .form = strided, .products = 256}, {1, 512}, 1};
  const Layer experts{
      {.n = 1536, .k = 2048, .output = bf16, .form = grouped, .products = 128}, {256, 32768}, 1};
  const std::vector<std::int64_t> few_and_many{1, 32, 4096};
  const Layer narrow_weights{{.n = 4096, .k = 4096, .input = f32, .output = f32, .input_b = bf16},
                             few_and_many};
  const Layer ieee_halves{{.n = 4096, .k = 4096, .output = bf16, .arithmetic = Arithmetic::ieee},
                          few_and_many};
  std::vector<Layer> residuals = grid_layers();
  for (Layer& layer : residuals) layer.spec.beta = 1;
  return {
      {"residual", "bf16 added to the output, on the grid", residuals},
      {"fp8-rows", "e4m3 with row scales, on the grid", grid_in(e4m3, bf16, Scaling::row)},
      {"fp8-blocks", "e4m3 with block scales, on the grid", grid_in(e4m3, bf16, Scaling::block_128x128)},
      {"int8", "i8, on the grid", grid_in(i8, i32, {})},
      {"f32", "f32", on_gpu(f32, {})},
      {"f64", "f64", on_gpu(f64, {})},
      {"tf32", "tf32", on_gpu(f32, Arithmetic::hopper)},
      {"widened", "16-bit inputs in the ieee arithmetic, which cuBLAS lacks", {narrow_weights, ieee_halves}},
      {"batched", "Attention's two products", {scores, values}},
      {"grouped", "A mixture of experts", {experts}},
      {"combine", "The weighted sum of each token's experts", {}},
      {"cpu-f32", "f32 on the CPU", on_cpu(f32), kCpu},
      {"cpu-f64", "f64 on the CPU", on_cpu(f64), kCpu},
  };
}

std::vector<TypeSuite> exact_gemm_suites() {
  using enum DType;
  const auto cube = [](DType type, std::int64_t side, Data data) {
    return Layer{{.n = side, .k = side, .input = type, .output = type, .mode = Mode::exact}, {side}, 1, data};
  };
  const auto cubes = [&](DType type) {
    return std::vector{cube(type, 4096, Data::normal), cube(type, 4096, Data::outliers),
                       cube(type, 8192, Data::normal), cube(type, 8192, Data::outliers)};
  };
  Layer tokens = cube(f32, 4096, Data::normal);
  tokens.batch_sizes = {1, 8, 32, 512};
  return {
      {"f32", "Exact f32", cubes(f32)},
      {"f64", "Exact f64", cubes(f64)},
      {"bf16", "Exact bf16", cubes(bf16)},
      {"f16", "Exact f16", cubes(f16)},
      {"small",
       "Exact f32, small and thin",
       {cube(f32, 256, Data::normal), cube(f32, 1024, Data::normal), tokens}},
      {"hard", "Exact f32, every output recomputed", {cube(f32, 1024, Data::cancelling)}},
      {"cpu-f32", "Exact f32 on the CPU", {cube(f32, 1024, Data::normal)}, kCpu},
      {"cpu-f64", "Exact f64 on the CPU", {cube(f64, 1024, Data::normal)}, kCpu},
  };
}

std::vector<TypeSuite> gemm_suites(int count, std::uint64_t seed) {
  return {
      {"grid", "GPU time, grid shapes", grid_layers()},
      {"other", "GPU time, other shapes", other_layers()},
      {"random", "GPU time, random shapes", random_layers(count, seed)},
      {"host", "Host time of one call", {{linear(4096, 4096), {1, 64, 512}}, {linear(256, 7168), {1}}}},
      {"first-call",
       "Host time of the first call with a shape",
       {{linear(4096, 4096), {1}}, {linear(1280, 8192), {1}}}},
      {"cpu", "CPU replay, beside SGEMM", {{linear(1024, 1024), {1024}}}, kCpu},
      {"cpu-row", "CPU replay of one row, beside SGEMV", {{linear(4096, 4096), {1}}}, kCpu},
  };
}

}  // namespace repro::bench
