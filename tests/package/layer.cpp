#include <array>
#include <repro/repro.hpp>

float two_times_three_plus_four_times_one() {
  const std::array<repro::BFloat16, 2> x{{{0x4000}, {0x4080}}};
  const std::array<repro::BFloat16, 2> w{{{0x4040}, {0x3F80}}};
  float y = 0;
  repro::gemm(repro::Context::cpu(), repro::row_major(x.data(), 1, 2), repro::col_major(w.data(), 2, 1),
              repro::row_major(&y, 1, 1));
  return y;
}
