#include <array>
#include <repro/repro.hpp>

// 2 * 3 + 4 * 1 + 5
float small_layer() {
  const std::array<repro::BFloat16, 2> x{{{0x4000}, {0x4080}}};
  const std::array<repro::BFloat16, 2> w{{{0x4040}, {0x3F80}}};
  float y = 0;
  float bias = 5;
  repro::gemm(repro::Context::cpu(), repro::row_major(x.data(), 1, 2), repro::col_major(w.data(), 2, 1),
              repro::row_major(&y, 1, 1), {.bias = repro::vector_view(&bias, 1)});
  return y;
}
