#include "bench/shapes.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

namespace repro::bench {

std::string Layer::name(std::int64_t m) const {
  std::string text = fmt::format("M={} N={} K={} {}", m, n, k, repro::name(input));
  if (output != input) text += fmt::format(" to {}", repro::name(output));
  if (weights_k_by_n) text += " KxN";
  if (split_k != 1) text += fmt::format(" split_k={}", split_k);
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

std::vector<Layer> random_layers(int count, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto draw = [&](double least_log2, double greatest_log2) {
    const double uniform = static_cast<double>(engine() >> 11) * 0x1p-53;
    return std::llround(std::exp2(least_log2 + uniform * (greatest_log2 - least_log2)));
  };
  std::vector<Layer> layers(count);
  for (Layer& layer : layers) {
    layer = {.n = 8 * draw(4, 12), .k = 8 * draw(4, 12), .batch_sizes = {draw(0, 13)}};
  }
  return layers;
}

}  // namespace

std::vector<Layer> suite_layers(const std::string& suite, int count, std::uint64_t seed) {
  return suite == "grid" ? grid_layers() : suite == "other" ? other_layers() : random_layers(count, seed);
}

}  // namespace repro::bench
