// The one operation that cuBLAS's products come down to.
#pragma once

#include <cublasLt.h>

#include <optional>

#include "repro/options.hpp"
#include "src/dropin/cublas/steps.hpp"

namespace repro::dropin::cublas {

// c = alpha * a * b + beta * old c + bias, as cuBLAS sees it: the bias has a value for each row.
struct Product {
  ConstMatrixBatch a;
  ConstMatrixBatch b;
  MatrixBatch c;
  Scalars scalars;
  bool allows_tf32 = false;
  std::optional<ConstMatrixBatch> old_c = std::nullopt;  // if it lies elsewhere
  std::optional<ConstVectorView> bias = std::nullopt;
  std::int64_t bias_batch_stride = 0;
  std::optional<Scale> scale_a = std::nullopt;
  std::optional<Scale> scale_b = std::nullopt;
};

// With `by_pointers`, the view's address is that of the array of pointers.
MatrixBatch make_batch(MatrixView first, std::int64_t count, std::int64_t stride, bool by_pointers);

cublasStatus_t queue(const Product& product, cudaStream_t stream);

}  // namespace repro::dropin::cublas
