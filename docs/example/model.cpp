// model FOLDER BATCH: runs three layers, and dumps what each gives.
#include <iostream>
#include <repro/testing.hpp>
#include <string>
#include <vector>

#include "layer.hpp"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: model FOLDER BATCH");
  constexpr int kWidth = 64;
  const std::int64_t batch = std::stoi(argv[2]);
  std::vector<repro::BFloat16> input(batch * kWidth), output(batch * kWidth), weights(kWidth * kWidth);
  auto x = repro::row_major(input.data(), batch, kWidth);
  auto y = repro::row_major(output.data(), batch, kWidth);
  const auto w = repro::row_major(weights.data(), kWidth, kWidth);

  repro::fill_normal(x, /*seed=*/0);
  for (int layer = 1; layer <= 3; ++layer) {
    repro::fill_normal(w, /*seed=*/layer);
    linear(x, w, y);
    repro::dump(argv[1], "layer." + std::to_string(layer), y);
    std::swap(x, y);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
