#pragma once

#include <repro/view.hpp>

// y = x * w, in host memory.
void linear(const repro::ConstMatrixView& x, const repro::ConstMatrixView& w, const repro::MatrixView& y);
