// A row has the same bits alone and in a batch, and an exact product survives cancellation.
#include <array>
#include <iostream>
#include <repro/repro.hpp>

int main() try {
  const auto cpu = repro::Context::cpu();
  const std::array<float, 6> x{1e20F, 1, -1e20F, 0.1F, 0.2F, 0.3F};
  const std::array<float, 3> w{1, 1, 1};
  const auto product = [&](int first_row, int rows, repro::Mode mode) {
    std::array<float, 2> y{};
    repro::gemm(cpu, repro::row_major(&x.at(std::size_t{3} * first_row), rows, 3),
                repro::row_major(w.data(), 3, 1), repro::row_major(&y.at(first_row), rows, 1),
                {.mode = mode});
    return y;
  };
  const bool right = product(0, 2, repro::Mode::ordered)[1] == product(1, 1, repro::Mode::ordered)[1] &&
                     product(0, 2, repro::Mode::exact)[0] == 1;
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
