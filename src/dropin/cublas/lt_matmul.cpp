// Reads cublasLtMatmul's descriptors, which stay the real library's.
#include <array>
#include <tuple>

#include "src/dropin/cublas/calls.hpp"
#include "src/dropin/cublas/lt_attributes.hpp"
#include "src/dropin/cublas/product.hpp"
#include "src/dropin/cublas/vocabulary.hpp"

namespace repro::dropin::cublas {
namespace {

// As numbers, because the headers of CUDA 12.8 lack them.
constexpr int kBatchModeAttribute = 8;
constexpr int kStridedMode = 0;
constexpr int kPointerArrayMode = 1;
constexpr int kScalePerLine = 3;

// Every other attribute must have its default value.
constexpr auto kUnderstoodInLayouts = std::to_array<int>(
    {CUBLASLT_MATRIX_LAYOUT_TYPE, CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_MATRIX_LAYOUT_ROWS,
     CUBLASLT_MATRIX_LAYOUT_COLS, CUBLASLT_MATRIX_LAYOUT_LD, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
     CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, kBatchModeAttribute,
     // Only grouped batches use these. They lie past the end of a layout that was made with older headers.
     9, 10, 11, 12, 13});
constexpr auto kUnderstoodInDescriptions = std::to_array<int>(
    {CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLASLT_MATMUL_DESC_SCALE_TYPE, CUBLASLT_MATMUL_DESC_POINTER_MODE,
     CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB, CUBLASLT_MATMUL_DESC_EPILOGUE,
     CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE,
     CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
     CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
     CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
     // These only ask for speed.
     CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, CUBLASLT_MATMUL_DESC_FAST_ACCUM,
     // The epilogues that we take have no use for these.
     CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
     CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE});

MatrixBatch batch_of(const LtMatrix& matrix, cublasOperation_t op) {
  const auto wide = [&](int which) { return attribute<std::int64_t>(matrix.layout, which); };
  const auto narrow = [&](int which) { return attribute<std::int32_t>(matrix.layout, which); };
  const int batch_mode = narrow(kBatchModeAttribute);
  if (batch_mode != kStridedMode && batch_mode != kPointerArrayMode) not_offered("batch mode", batch_mode);
  require_defaults(matrix.layout, kUnderstoodInLayouts);
  const int order = narrow(CUBLASLT_MATRIX_LAYOUT_ORDER);
  if (order != CUBLASLT_ORDER_COL && order != CUBLASLT_ORDER_ROW) not_offered("order", order);
  const Array array{matrix.data, dtype_for(static_cast<cudaDataType>(narrow(CUBLASLT_MATRIX_LAYOUT_TYPE))),
                    wide(CUBLASLT_MATRIX_LAYOUT_LD)};
  const std::int64_t rows = wide(CUBLASLT_MATRIX_LAYOUT_ROWS);
  const std::int64_t cols = wide(CUBLASLT_MATRIX_LAYOUT_COLS);
  const bool by_rows = order == CUBLASLT_ORDER_ROW;
  // A leading dimension of 0 repeats one line.
  if (array.step != 0 && !array.holds(rows, cols, by_rows)) cannot_take("a leading dimension is too small");
  const MatrixBatch stored =
      make_batch(array.matrix(rows, cols, by_rows), narrow(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                 wide(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), batch_mode == kPointerArrayMode);
  return transposes(op) ? stored.transposed() : stored;
}

bool lie_alike(const MatrixBatch& x, const MatrixBatch& y) {
  const auto fields = [](const MatrixBatch& batch) {
    const MatrixView& view = batch.first;
    return std::tuple(batch.count, batch.count > 1 ? batch.stride : 0, batch.pointers, view.dtype, view.rows,
                      view.cols, view.rows > 1 ? view.row_stride : 0, view.cols > 1 ? view.col_stride : 0);
  };
  return fields(x) == fields(y);
}

std::optional<Scale> scale_of(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t pointer,
                              cublasLtMatmulDescAttributes_t mode, std::int64_t lines, std::int64_t count) {
  const auto* factors = attribute<const float*>(description, pointer);
  const auto kind = attribute<std::int32_t>(description, mode);
  if (kind != CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F && kind != kScalePerLine)
    not_offered("scale mode", kind);
  if (factors == nullptr) return std::nullopt;
  if (kind != kScalePerLine) return Scale{Scaling::tensor, row_major(factors, 1, 1)};
  if (count > 1) cannot_take("a scale for each line is not offered in a batch");
  return Scale{Scaling::row, row_major(factors, lines, 1)};
}

void take_bias(cublasLtMatmulDesc_t description, Product& product) {
  const auto epilogue = attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_EPILOGUE);
  if (epilogue == CUBLASLT_EPILOGUE_DEFAULT) return;
  if (epilogue != CUBLASLT_EPILOGUE_BIAS) not_offered("epilogue", epilogue);
  const MatrixView& out = product.c.first;
  const auto type = attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
  const bool has_bytes = size_of(product.a.first.dtype) == 1;
  const DType usual =
      has_bytes && product.a.first.dtype != DType::i8 && out.dtype == DType::f32 ? DType::bf16 : out.dtype;
  product.bias = {attribute<const void*>(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER),
                  type == -1 ? usual : dtype_for(static_cast<cudaDataType>(type)), out.rows};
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
  require_defaults(description, kUnderstoodInDescriptions);
  const auto op_a = attribute<cublasOperation_t>(description, CUBLASLT_MATMUL_DESC_TRANSA);
  const auto op_b = attribute<cublasOperation_t>(description, CUBLASLT_MATMUL_DESC_TRANSB);
  const auto compute = static_cast<cublasComputeType_t>(
      attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE));
  Product product{
      .a = batch_of(a, op_a),
      .b = batch_of(b, op_b),
      .c = batch_of(d, CUBLAS_OP_N),
      .scalars = {alpha, beta,
                  dtype_for(attribute<cudaDataType>(description, CUBLASLT_MATMUL_DESC_SCALE_TYPE)),
                  points_to_device(attribute<std::int32_t>(description, CUBLASLT_MATMUL_DESC_POINTER_MODE))},
      .allows_tf32 = allows_tf32(compute)};
  check_inputs(compute, product.a.first.dtype);
  for (const std::int64_t count : {product.a.count, product.b.count}) {
    if (count != 1 && count != product.c.count) return CUBLAS_STATUS_INVALID_VALUE;
  }
  const MatrixBatch old_c = batch_of(c, CUBLAS_OP_N);
  if (c.data != d.data) product.old_c = old_c;
  if (c.data == d.data && !lie_alike(old_c, product.c)) cannot_take("C and D share memory but not a layout");
  take_bias(description, product);
  product.scale_a = scale_of(description, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                             CUBLASLT_MATMUL_DESC_A_SCALE_MODE, product.c.first.rows, product.c.count);
  product.scale_b = scale_of(description, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                             CUBLASLT_MATMUL_DESC_B_SCALE_MODE, product.c.first.cols, product.c.count);
  if (product.c.pointers != nullptr && (product.bias || product.scale_a || product.scale_b))
    cannot_take("a bias or a scale is not offered with arrays of pointers");
  return queue(product, stream);
}

}  // namespace repro::dropin::cublas
