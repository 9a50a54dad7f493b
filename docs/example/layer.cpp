#include "layer.hpp"

#include <repro/repro.hpp>

void linear(const repro::ConstMatrixView& x, const repro::ConstMatrixView& w, const repro::MatrixView& y) {
  static const repro::Context context = repro::Context::cpu({.threads = 2});
  repro::gemm(context, x, w, y, {.arithmetic = repro::Arithmetic::hopper});
}
