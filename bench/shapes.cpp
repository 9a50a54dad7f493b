#include "bench/shapes.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

namespace repro::bench {

std::string Layer::name(std::int64_t m) const {
  std::string text = fmt::format("M={} N={} K={} {}", m, n, k, repro::name(input));
  if (weights) text += fmt::format(" x {}", repro::name(*weights));
  if (output != input) text += fmt::format(" to {}", repro::name(output));
  if (arithmetic) text += fmt::format(" {}", repro::name(*arithmetic));
  if (scaling) text += scaling == Scaling::block_128x128 ? " by blocks" : " by rows";
  if (products != 1) text += grouped ? fmt::format(" in {} groups", products) : fmt::format(" x{}", products);
  if (data != Data::normal) text += data == Data::outliers ? " outliers" : " cancelling";
  if (weights_k_by_n) text += " KxN";
  if (adds_to_y) text += " beta=1";
  if (split_k != 1) text += fmt::format(" split_k={}", split_k);
  if (mode == Mode::exact) text += " exact";
  return text;
}

namespace {

std::vector<Layer> grid_layers() {
  return {{6144, 4096}, {4096, 4096}, {28672, 4096}, {4096, 14336}, {1280, 8192}, {256, 7168}};
}

std::vector<Layer> other_layers() {
  std::vector<Layer> layers{{128256, 4096}, {16032, 4096}, {768, 4096},
                            {4096, 512},    {4096, 1792},  {8192, 28672},
                            {5120, 3200},   {4096, 192},   {2112, 7168},
                            {960, 576},     {50257, 768},  {.n = 128, .k = 2048, .output = DType::f32}};
  for (const auto& [n, k] : {std::pair{2304, 768}, {768, 768}, {3072, 768}, {768, 3072}}) {
    layers.push_back({.n = n, .k = k, .weights_k_by_n = true});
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
    layer = {.n = 8 * draw(4, 12), .k = 8 * draw(4, 12), .batch_sizes = {draw(0, 13)}};
    layer.split_k = advised_split_k(layer.n, layer.k);
  }
  return layers;
}

std::vector<Layer> grid_in(DType input, DType output, std::optional<Scaling> scaling) {
  std::vector<Layer> layers = grid_layers();
  for (Layer& layer : layers) {
    layer.input = input;
    layer.output = output;
    layer.scaling = scaling;
  }
  return layers;
}

std::vector<Layer> squares_and_tokens(DType type, std::optional<Arithmetic> arithmetic,
                                      std::initializer_list<std::int64_t> sides,
                                      const std::vector<std::int64_t>& tokens) {
  std::vector<Layer> layers{{4096, 4096, type, type, false, 1, tokens, arithmetic}};
  for (const std::int64_t side : sides) {
    layers.push_back({side, side, type, type, false, 1, {side}, arithmetic});
    layers.back().least_weights = 1;
  }
  return layers;
}

}  // namespace

std::vector<TypeSuite> type_suites() {
  using enum DType;
  const auto on_gpu = [](DType type, std::optional<Arithmetic> arithmetic) {
    return squares_and_tokens(type, arithmetic, {1024, 2048, 4096, 8192}, {1, 32});
  };
  const auto on_cpu = [](DType type) {
    std::vector<Layer> layers = squares_and_tokens(type, {}, {2048}, {1});
    layers.push_back(layers.front());
    layers.back().weights_k_by_n = true;
    return layers;
  };
  const Layer scores{.n = 2048, .k = 128, .batch_sizes = {1, 512}, .products = 256, .least_weights = 1};
  const Layer values{.n = 128,
                     .k = 2048,
                     .weights_k_by_n = true,
                     .batch_sizes = {1, 512},
                     .products = 256,
                     .least_weights = 1};
  const Layer experts{.n = 1536,
                      .k = 2048,
                      .batch_sizes = {256, 32768},
                      .products = 128,
                      .grouped = true,
                      .least_weights = 1};
  const std::vector<std::int64_t> few_and_many{1, 32, 4096};
  const Layer narrow_weights{
      .n = 4096, .k = 4096, .input = f32, .output = f32, .batch_sizes = few_and_many, .weights = bf16};
  const Layer ieee_halves{.n = 4096, .k = 4096, .batch_sizes = few_and_many, .arithmetic = Arithmetic::ieee};
  std::vector<Layer> residuals = grid_layers();
  for (Layer& layer : residuals) layer.adds_to_y = true;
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
      {"cpu-f32", "f32 on the CPU", on_cpu(f32), true},
      {"cpu-f64", "f64 on the CPU", on_cpu(f64), true},
  };
}

std::vector<TypeSuite> exact_gemm_suites() {
  using enum DType;
  const auto cube = [](DType type, std::int64_t side, Data data) {
    return Layer{.n = side,
                 .k = side,
                 .input = type,
                 .output = type,
                 .batch_sizes = {side},
                 .least_weights = 1,
                 .mode = Mode::exact,
                 .data = data};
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
      {"cpu-f32", "Exact f32 on the CPU", {cube(f32, 1024, Data::normal)}, true},
      {"cpu-f64", "Exact f64 on the CPU", {cube(f64, 1024, Data::normal)}, true},
  };
}

std::vector<Layer> suite_layers(const std::string& suite, int count, std::uint64_t seed) {
  for (const TypeSuite& typed : type_suites()) {
    if (typed.name == suite) return typed.layers;
  }
  return suite == "grid" ? grid_layers() : suite == "other" ? other_layers() : random_layers(count, seed);
}

}  // namespace repro::bench
