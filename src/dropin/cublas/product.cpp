#include "src/dropin/cublas/product.hpp"

#include "kernels/arith/float_environment.hpp"
#include "repro/error.hpp"
#include "repro/gemm.hpp"
#include "src/dropin/cublas/lane.hpp"
#include "src/dropin/routine.hpp"

namespace repro::dropin::cublas {
namespace {

// tf32 is only allowed, so a GPU that has no tensor cores for it keeps f32.
Arithmetic arithmetic_for_tf32(const Context& context) {
  try {
    return context.default_arithmetic(DType::bf16);
  } catch (const Error& error) {
    if (error.status() != Status::unsupported) throw;
    return Arithmetic::ieee;
  }
}

// The transposed product, c' = b' a'. A column-major c becomes row-major, and its bias one for each column,
// as the library's is. No bit changes, since every arithmetic treats its two factors alike.
class Turned {
 public:
  Turned(const Product& product, cudaStream_t stream)
      : product_(product),
        a_(product.b.transposed()),
        b_(product.a.transposed()),
        c_(product.c.transposed()),
        is_exact_(chosen_mode() == Mode::exact),
        lane_(stream),
        context_(lane_.context()),
        options_{.mode = chosen_mode(), .scale_a = product.scale_b, .scale_b = product.scale_a} {
    if (product.allows_tf32 && a_.first.dtype == DType::f32 && b_.first.dtype == DType::f32)
      options_.arithmetic = arithmetic_for_tf32(context_);
  }

  void queue() {
    const Scalars& scalars = product_.scalars;
    if (!scalars.on_device) return multiply(scalars);
    // The second step has no integer form, and its exact form can be slow. So these wait, where they may.
    const bool is_integer = c_.first.dtype == DType::i32;
    if ((is_exact_ || is_integer) && !lane_.is_capturing()) {
      double copies[2] = {};
      lane_.fetch(&copies[0], scalars.alpha, size_of(scalars.dtype));
      lane_.fetch(&copies[1], scalars.beta, size_of(scalars.dtype));
      return multiply({&copies[0], &copies[1], scalars.dtype, false});
    }
    if (is_integer) cannot_take("an i32 product in a graph cannot read alpha and beta on the device");
    multiply_then_finish();
  }

 private:
  [[nodiscard]] GemmOptions with_bias() const {
    GemmOptions options = options_;
    options.bias = product_.bias;
    options.bias_batch_stride = product_.bias_batch_stride;
    return options;
  }

  // Has the library check the shapes and types of the whole call, before a step of ours relies on them.
  void check() const {
    GemmOptions options = with_bias();
    options.alpha = c_.first.dtype == DType::i32 ? 1 : 0;  // spares the search for a plan
    gemm_scratch_size(context_, a_, b_, c_, options);
    check_address(c_);
    if (product_.bias) check_address(ConstMatrixBatch{1, {product_.bias->data, product_.bias->dtype}});
  }

  static void check_address(const ConstMatrixBatch& batch) {
    const auto address = reinterpret_cast<std::uintptr_t>(batch.first.data);
    if (batch.pointers != nullptr || (address != 0 && address % size_of(batch.first.dtype) == 0)) return;
    cannot_take("an address is null or misaligned");
  }

  void bring_old_c() {
    const ConstMatrixBatch old = product_.old_c->transposed();
    if (old.first.dtype != c_.first.dtype || old.first.rows != c_.first.rows ||
        old.first.cols != c_.first.cols || (old.count != 1 && old.count != c_.count) ||
        !arith::is_half_to_f64(c_.first.dtype)) {
      cannot_take("C must have D's shape and floating-point type");
    }
    check_address(old);
    lane_.run(CopyStep{operand_of(old), output(), c_.count});
  }

  void multiply(const Scalars& on_host) {
    GemmOptions options = with_bias();
    options.alpha = on_host.load(on_host.alpha);
    options.beta = on_host.load(on_host.beta);
    if (product_.old_c && options.beta != 0) {
      check();
      bring_old_c();
    }
    if (!options.bias && changes_nothing(options.alpha, a_.first.cols, options.beta)) return;
    if (is_exact_ && is_one_row()) {
      const ConstMatrixView& x = a_.first;
      const MatrixView& y = c_.first;
      return gemv(context_, b_.first.transposed(), {x.data, x.dtype, x.cols, x.col_stride},
                  {y.data, y.dtype, y.cols, y.col_stride}, options);
    }
    gemm(context_, a_, b_, c_, options);
  }

  // Exact gemv has the same bits as gemm, and runs at the speed of memory.
  [[nodiscard]] bool is_one_row() const {
    return a_.first.rows == 1 && c_.first.rows == 1 && c_.count == 1 && a_.pointers == nullptr &&
           b_.pointers == nullptr && c_.pointers == nullptr;
  }

  // For alpha and beta that are known only when the kernels run.
  void multiply_then_finish() {
    check();
    const DType sum_type = is_exact_ || a_.first.dtype == DType::f64 ? DType::f64 : DType::f32;
    const std::int64_t rows = c_.first.rows;
    const std::int64_t cols = c_.first.cols;
    void* sums = lane_.buffer(c_.count * rows * cols * size_of(sum_type));
    gemm(context_, a_, b_, strided_batch(row_major(sums, sum_type, rows, cols), c_.count, rows * cols),
         options_);
    // Without a C, beta can only be 0.
    if (product_.old_c && (product_.old_c->first.data != nullptr || product_.old_c->pointers != nullptr))
      bring_old_c();
    const FinishStep step{sums, product_.scalars, output(), c_.count, a_.first.cols};
    if (is_exact_) return lane_.run(ExactFinishStep{step, operand_of(a_), operand_of(b_.transposed())});
    lane_.run(step);
  }

  [[nodiscard]] repro::Operand operand_of(const ConstMatrixBatch& batch) const {
    const ConstMatrixView& view = batch.first;
    return {view.data,
            view.dtype,
            view.row_stride,
            view.col_stride,
            {batch.stride * size_of(view.dtype), batch.pointers},
            c_.count / batch.count};
  }

  [[nodiscard]] Output output() const {
    const MatrixView& view = c_.first;
    const ConstVectorView bias = product_.bias.value_or(ConstVectorView{});
    return {.rows = view.rows,
            .cols = view.cols,
            .c = {view.data, view.dtype, view.row_stride, view.col_stride},
            .bias = {bias.data, bias.dtype, 0, 1},
            .epilogue = {},
            .batch = {c_.stride * size_of(view.dtype), c_.pointers},
            .bias_batch_bytes = product_.bias_batch_stride * size_of(bias.dtype)};
  }

  const Product& product_;
  ConstMatrixBatch a_;
  ConstMatrixBatch b_;
  MatrixBatch c_;
  bool is_exact_;
  Lane lane_;
  const Context& context_;
  GemmOptions options_;
};

}  // namespace

MatrixBatch make_batch(MatrixView first, std::int64_t count, std::int64_t stride, bool by_pointers) {
  if (!by_pointers) return {count, first, stride};
  const auto* pointers = static_cast<void* const*>(first.data);
  first.data = nullptr;
  return {count, first, 0, pointers};
}

cublasStatus_t queue(const Product& product, cudaStream_t stream) {
  if (product.c.count == 0 || product.c.first.rows == 0 || product.c.first.cols == 0)
    return CUBLAS_STATUS_SUCCESS;
  if (product.scalars.alpha == nullptr || product.scalars.beta == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  const cpu::DefaultFloatEnvironment environment;
  Turned(product, stream).queue();
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace repro::dropin::cublas
