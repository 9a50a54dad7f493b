#include "src/dropin/cublas/calls.hpp"

#include "repro/reduce.hpp"
#include "src/dropin/cublas/lane.hpp"
#include "src/dropin/cublas/product.hpp"
#include "src/dropin/cublas/vocabulary.hpp"

namespace repro::dropin::cublas {
namespace {

// The handle stays the real library's, so we ask for its settings at each call.
struct Handle {
  explicit Handle(cublasHandle_t handle) {
    if (handle == nullptr) return;
    cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
    is_valid = REPRO_ASK(cublasGetStream_v2, handle, &stream) == CUBLAS_STATUS_SUCCESS &&
               REPRO_ASK(cublasGetPointerMode_v2, handle, &pointer_mode) == CUBLAS_STATUS_SUCCESS &&
               REPRO_ASK(cublasGetMathMode, handle, &math) == CUBLAS_STATUS_SUCCESS;
    points_to_device = cublas::points_to_device(pointer_mode);
    check_math_mode(math);
  }

  bool is_valid = false;
  bool points_to_device = false;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  cudaStream_t stream = nullptr;
};

Array array_of(const Operand& operand) { return {operand.data, dtype_for(operand.type), operand.step}; }

}  // namespace

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, std::int64_t m,
                    std::int64_t n, std::int64_t k, const void* alpha, const void* beta, const Operand& a,
                    const Operand& b, const Operand& c, cublasComputeType_t compute, std::int64_t count,
                    bool by_pointers, cublasGemmAlgo_t algorithm) {
  const Handle settings(handle);
  if (!settings.is_valid) return CUBLAS_STATUS_NOT_INITIALIZED;
  check_algorithm(algorithm);
  bool is_legal = m >= 0 && n >= 0 && k >= 0 && count >= 0;
  const auto batch_of = [&](const Operand& operand, std::int64_t rows, std::int64_t cols,
                            cublasOperation_t op) {
    const Array array = array_of(operand);
    is_legal = is_legal && array.step > 0 && array.holds(rows, cols, transposes(op));
    return make_batch(array.matrix(rows, cols, transposes(op)), count, operand.batch_stride, by_pointers);
  };
  const Product product{.a = batch_of(a, m, k, op_a),
                        .b = batch_of(b, k, n, op_b),
                        .c = batch_of(c, m, n, CUBLAS_OP_N),
                        .scalars = {alpha, beta, scalar_type_for(compute), settings.points_to_device},
                        .allows_tf32 = allows_tf32(compute, settings.math)};
  if (!is_legal) return CUBLAS_STATUS_INVALID_VALUE;
  check_inputs(compute, product.a.first.dtype);
  return queue(product, settings.stream);
}

cublasStatus_t gemv(cublasHandle_t handle, cublasOperation_t op, std::int64_t m, std::int64_t n,
                    const void* alpha, const void* beta, const Operand& a, const Operand& x,
                    const Operand& y) {
  const Handle settings(handle);
  if (!settings.is_valid) return CUBLAS_STATUS_NOT_INITIALIZED;
  const Array array = array_of(a);
  const bool is_transposed = transposes(op);
  if (m < 0 || n < 0 || array.step < 1 || !array.holds(m, n, false) || x.step == 0 || y.step == 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (m == 0 || n == 0) return CUBLAS_STATUS_SUCCESS;
  const MatrixView stored = array.matrix(m, n, false);
  const MatrixView matrix = is_transposed ? stored.transposed() : stored;
  return queue({.a = {1, matrix},
                .b = {1, as_column(array_of(x).vector(matrix.cols))},
                .c = {1, as_column(array_of(y).vector(matrix.rows))},
                .scalars = {alpha, beta, array.dtype, settings.points_to_device}},
               settings.stream);
}

cublasStatus_t dot(cublasHandle_t handle, std::int64_t n, const Operand& x, const Operand& y, void* result,
                   cudaDataType result_type, cudaDataType execution_type) {
  const Handle settings(handle);
  if (!settings.is_valid) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (result == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  const VectorView left = array_of(x).vector(n);
  const DType out = dtype_for(result_type);
  if (dtype_for(execution_type) != (left.dtype == DType::f64 ? DType::f64 : DType::f32)) {
    cannot_take("the execution type must be f64 for f64 inputs, and f32 for others");
  }
  Lane lane(settings.stream);
  if (!settings.points_to_device && lane.is_capturing())
    cannot_take("a graph cannot return a result to the host");
  void* on_device = settings.points_to_device ? result : lane.buffer(sizeof(double));
  repro::dot(lane.context(), left, array_of(y).vector(n), {on_device, out}, {chosen_mode()});
  if (!settings.points_to_device) lane.fetch(result, on_device, size_of(out));
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace repro::dropin::cublas
