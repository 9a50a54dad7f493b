// Reads cublasLtMatmul's descriptors, which stay the real library's.
#include "src/dropin/cublas/calls.hpp"
#include "src/dropin/cublas/product.hpp"
#include "src/dropin/cublas/vocabulary.hpp"

namespace repro::dropin::cublas {
namespace {

// As numbers, because the headers of CUDA 12.8 lack them.
constexpr int kBatchModeAttribute = 8;
constexpr int kPointerArrayMode = 1;
constexpr int kScalePerLine = 3;

// An attribute that the loaded release lacks is zero.
template <class Value>
Value attribute(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t which) {
  Value value{};
  std::size_t written = 0;
  REPRO_ASK(cublasLtMatmulDescGetAttribute, description, which, static_cast<void*>(&value), sizeof value,
            &written);
  return value;
}

template <class Value>
Value attribute(cublasLtMatrixLayout_t layout, int which) {
  Value value{};
  std::size_t written = 0;
  REPRO_ASK(cublasLtMatrixLayoutGetAttribute, layout, static_cast<cublasLtMatrixLayoutAttribute_t>(which),
            &value, sizeof value, &written);
  return value;
}

MatrixBatch batch_of(const LtMatrix& matrix, cublasOperation_t op) {
  const auto wide = [&](int which) { return attribute<std::int64_t>(matrix.layout, which); };
  const auto narrow = [&](int which) { return attribute<std::int32_t>(matrix.layout, which); };
  const int order = narrow(CUBLASLT_MATRIX_LAYOUT_ORDER);
  if (order != CUBLASLT_ORDER_COL && order != CUBLASLT_ORDER_ROW) cannot_take("tiled orders are not offered");
  const Array array{matrix.data, dtype_for(static_cast<cudaDataType>(narrow(CUBLASLT_MATRIX_LAYOUT_TYPE))),
                    wide(CUBLASLT_MATRIX_LAYOUT_LD)};
  const std::int64_t rows = wide(CUBLASLT_MATRIX_LAYOUT_ROWS);
  const std::int64_t cols = wide(CUBLASLT_MATRIX_LAYOUT_COLS);
  const bool by_rows = order == CUBLASLT_ORDER_ROW;
  // A leading dimension of 0 repeats one line.
  if (array.step != 0 && !array.holds(rows, cols, by_rows)) cannot_take("a leading dimension is too small");
  const MatrixBatch stored = make_batch(
      array.matrix(rows, cols, by_rows), narrow(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
      wide(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), narrow(kBatchModeAttribute) == kPointerArrayMode);
  return op == CUBLAS_OP_N ? stored : stored.transposed();
}

void decline_extras(cublasLtMatmulDesc_t description) {
  const int epilogue = attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_EPILOGUE);
  if (epilogue != CUBLASLT_EPILOGUE_DEFAULT && epilogue != CUBLASLT_EPILOGUE_BIAS) {
    cannot_take("the epilogue " + std::to_string(epilogue) + " is not offered, but only a bias");
  }
  if (attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_POINTER_MODE) >
      CUBLASLT_POINTER_MODE_DEVICE) {
    cannot_take("vectors of alpha or beta are not offered");
  }
  if (attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_TRANSC) != CUBLAS_OP_N ||
      attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_FILL_MODE) != CUBLAS_FILL_MODE_FULL) {
    cannot_take("a transposed or triangular C is not offered");
  }
  for (const auto which : {CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER,
                           CUBLASLT_MATMUL_DESC_AMAX_D_POINTER}) {
    if (attribute<const void*>(description, which) != nullptr)
      cannot_take("scales of C and D are not offered");
  }
}

std::optional<Scale> scale_of(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t pointer,
                              cublasLtMatmulDescAttributes_t mode, std::int64_t lines, std::int64_t count) {
  const auto* factors = attribute<const float*>(description, pointer);
  if (factors == nullptr) return std::nullopt;
  switch (attribute<std::int32_t>(description, mode)) {
    case CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F: return Scale{Scaling::tensor, row_major(factors, 1, 1)};
    case kScalePerLine:
      if (count > 1) cannot_take("a scale for each line is not offered in a batch");
      return Scale{Scaling::row, row_major(factors, lines, 1)};
    default: cannot_take("block scales are not offered");
  }
}

void take_bias(cublasLtMatmulDesc_t description, Product& product) {
  if (attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_EPILOGUE) != CUBLASLT_EPILOGUE_BIAS) return;
  const MatrixView& out = product.c.first;
  const auto type = attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
  const bool has_bytes = size_of(product.a.first.dtype) == 1;
  const DType usual =
      has_bytes && product.a.first.dtype != DType::i8 && out.dtype == DType::f32 ? DType::bf16 : out.dtype;
  product.bias = {attribute<const void*>(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER),
                  type < 0 ? usual : dtype_for(static_cast<cudaDataType>(type)), out.rows};
  product.bias_batch_stride = attribute<std::int64_t>(description, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE);
}

}  // namespace

cublasStatus_t lt_matmul(cublasLtMatmulDesc_t description, const void* alpha, const void* beta,
                         const LtMatrix& a, const LtMatrix& b, const LtMatrix& c, const LtMatrix& d,
                         cudaStream_t stream) {
  if (description == nullptr || a.layout == nullptr || b.layout == nullptr || c.layout == nullptr ||
      d.layout == nullptr) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  decline_extras(description);
  const auto op_a = attribute<cublasOperation_t>(description, CUBLASLT_MATMUL_DESC_TRANSA);
  const auto op_b = attribute<cublasOperation_t>(description, CUBLASLT_MATMUL_DESC_TRANSB);
  if (!is_known(op_a) || !is_known(op_b)) return CUBLAS_STATUS_INVALID_VALUE;
  const auto compute = static_cast<cublasComputeType_t>(
      attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE));
  Product product{
      .a = batch_of(a, op_a),
      .b = batch_of(b, op_b),
      .c = batch_of(d, CUBLAS_OP_N),
      .scalars = {alpha, beta,
                  dtype_for(attribute<cudaDataType>(description, CUBLASLT_MATMUL_DESC_SCALE_TYPE)),
                  attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_POINTER_MODE) ==
                      CUBLASLT_POINTER_MODE_DEVICE},
      .allows_tf32 = allows_tf32(compute)};
  check_inputs(compute, product.a.first.dtype);
  for (const std::int64_t count : {product.a.count, product.b.count}) {
    if (count != 1 && count != product.c.count) return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (c.data != d.data) product.old_c = batch_of(c, CUBLAS_OP_N);
  take_bias(description, product);
  product.scale_a = scale_of(description, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                             CUBLASLT_MATMUL_DESC_A_SCALE_MODE, product.c.first.rows, product.c.count);
  product.scale_b = scale_of(description, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                             CUBLASLT_MATMUL_DESC_B_SCALE_MODE, product.c.first.cols, product.c.count);
  return queue(product, stream);
}

}  // namespace repro::dropin::cublas
