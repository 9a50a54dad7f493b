#include "bench/peers/cublas_peers.hpp"

#include <cublasLt.h>

#include <map>
#include <memory>

#include "bench/peers/cublas_library.hpp"
#include "kernels/batch.hpp"

namespace repro::bench {
namespace {

// What a call's types mean to cuBLAS.
struct Compute {
  explicit Compute(const Call& call) {
    const auto choose = [&]<class Scalar>(cublasComputeType_t kind, Scalar /*zero*/) {
      static constexpr Scalar kOne = 1;
      type = kind;
      scalar = type_of(dtype_of<Scalar>());
      one = &kOne;
      beta = call.options.beta == 0 ? &kZero : one;
    };
    if (call.x.dtype == DType::f64) {
      choose(CUBLAS_COMPUTE_64F, 0.0);
    } else if (call.x.dtype == DType::i8) {
      choose(CUBLAS_COMPUTE_32I, 0);
    } else {
      const bool tf32 = call.x.dtype == DType::f32 &&
                        call.options.arithmetic.value_or(Arithmetic::ieee) != Arithmetic::ieee;
      choose(tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, 0.0F);
    }
  }

  static constexpr double kZero = 0;  // in any type

  cublasComputeType_t type = CUBLAS_COMPUTE_32F;
  cudaDataType scalar = CUDA_R_32F;
  const void* one = nullptr;
  const void* beta = nullptr;  // a benchmark's is 0 or 1
};

bool is_grouped(const Call& call) { return call.routing != nullptr; }

bool is_widened(const Call& call) {
  return size_of(call.w.dtype) == 2 &&
         (call.x.dtype == DType::f32 || call.options.arithmetic == Arithmetic::ieee);
}

bool is_for_lt(const Call& call) { return !is_grouped(call) && !is_widened(call); }

bool is_for_gemm_ex(const Call& call) {
  return is_for_lt(call) && call.x.dtype != DType::e4m3 && call.x.dtype != DType::e5m2;
}

// The dense products of the groups that have rows.
std::vector<Call> calls_of_groups(const Call& call) {
  std::vector<Call> calls;
  for (std::int64_t group = 0, begin = 0; group < call.products; begin = call.routing->ends[group++]) {
    Call one{call.x, call.w, call.y, call.options};
    one.x.rows = one.y.rows = call.routing->ends[group] - begin;
    one.x.data = moved_by(call.x.data, begin * call.x.cols * size_of(call.x.dtype));
    one.w.data = moved_by(call.w.data, group * call.w.rows * call.w.cols * size_of(call.w.dtype));
    one.y.data = moved_by(call.y.data, begin * call.y.cols * size_of(call.y.dtype));
    if (one.x.rows > 0) calls.push_back(one);
  }
  return calls;
}

// A batch with as many rows in each product as the largest group has.
Call padded_to_a_batch(const Call& call) {
  Call batch{call.x, call.w, call.y, call.options, call.products};
  batch.x.rows = batch.y.rows = call.routing->largest_group();
  return batch;
}

// cuBLAS is column-major, so it computes y transposed: the weights are its first operand.
struct ColumnMajor {
  explicit ColumnMajor(const Call& call)
      : m(static_cast<int>(call.y.cols)),
        n(static_cast<int>(call.y.rows)),
        k(static_cast<int>(call.x.cols)),
        transposed(call.w.col_stride != 1),
        weight_stride(transposed ? k : m) {}

  [[nodiscard]] cublasOperation_t operation() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

  int m, n, k;
  bool transposed;
  int weight_stride;
};

class Cublas : public CublasHandle {
 public:
  using CublasHandle::CublasHandle;

  void queue(const Call& call) const {
    const ColumnMajor shape(call);
    const Compute compute(call);
    const cudaDataType input = type_of(call.x.dtype);
    if (call.products == 1) {
      return check_cublas(
          "cublasGemmEx",
          gemm_(handle_, shape.operation(), CUBLAS_OP_N, shape.m, shape.n, shape.k, compute.one, call.w.data,
                input, shape.weight_stride, call.x.data, input, shape.k, compute.beta, call.y.data,
                type_of(call.y.dtype), shape.m, compute.type, CUBLAS_GEMM_DEFAULT));
    }
    // Unlike the 32-bit form, this one's name is not overloaded.
    REPRO_CUBLAS(cublasGemmStridedBatchedEx_64, handle_, shape.operation(), CUBLAS_OP_N, shape.m, shape.n,
                 shape.k, compute.one, call.w.data, input, shape.weight_stride, call.w.rows * call.w.cols,
                 call.x.data, input, shape.k, call.x.rows * call.x.cols, compute.beta, call.y.data,
                 type_of(call.y.dtype), shape.m, call.y.rows * call.y.cols, call.products, compute.type,
                 CUBLAS_GEMM_DEFAULT);
  }

  // The first call with some weights and rows makes its arrays of pointers, and cannot be captured.
  void queue_groups(const Call& call) {
    const std::vector<Call> calls = calls_of_groups(call);
    const std::size_t count = calls.size();
    std::vector<int> rows(count);
    std::vector<const void*> pointers(3 * count);
    for (std::size_t i = 0; i < count; ++i) {
      rows[i] = static_cast<int>(calls[i].x.rows);
      pointers[i] = calls[i].w.data;
      pointers[count + i] = calls[i].x.data;
      pointers[2 * count + i] = calls[i].y.data;
    }
    const auto* arrays = reinterpret_cast<void* const*>(
        pointer_arrays_.try_emplace(pointers, support::Device::cuda, std::as_bytes(std::span(pointers)))
            .first->second.data());
    const ColumnMajor shape(call);
    const auto each = [count](auto value) { return std::vector(count, value); };
    const cudaDataType input = type_of(call.x.dtype);
    REPRO_CUBLAS(cublasGemmGroupedBatchedEx, handle_, each(shape.operation()).data(),
                 each(CUBLAS_OP_N).data(), each(shape.m).data(), rows.data(), each(shape.k).data(),
                 each(1.0F).data(), arrays, input, each(shape.weight_stride).data(), arrays + count, input,
                 each(shape.k).data(), each(0.0F).data(), arrays + 2 * count, type_of(call.y.dtype),
                 each(shape.m).data(), static_cast<int>(count), each(1).data(), CUBLAS_COMPUTE_32F);
  }

 private:
  std::map<std::vector<const void*>, support::Buffer> pointer_arrays_;
};

class CublasLt {
 public:
  explicit CublasLt(cudaStream_t stream) : stream_(stream) { REPRO_CUBLAS(cublasLtCreate, &handle_); }

  // 8-bit floats accumulate in the slower and more exact of its two ways, which is its default.
  void queue(const Call& call, bool with_workspace) const {
    ColumnMajor shape(call);
    const Compute compute(call);
    cublasLtMatmulDescOpaque_t product{};
    REPRO_CUBLAS(cublasLtMatmulDescInit_internal, &product, sizeof product, compute.type, compute.scalar);
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      REPRO_CUBLAS(cublasLtMatmulDescSetAttribute, &product, attribute, static_cast<const void*>(&value),
                   sizeof value);
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, shape.operation());
    if (const auto& scale = call.options.scale_b) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scale->factors.data);
      set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, mode_of(scale->kind));
    }
    if (const auto& scale = call.options.scale_a) {
      set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scale->factors.data);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, mode_of(scale->kind));
      // It takes block scales only for a multiple of four rows.
      if (scale->kind == Scaling::block_1x128) shape.n = arith::round_up(shape.n, 4);
    }
    auto w = layout(call, call.w.dtype, shape.weight_stride, shape.transposed ? shape.m : shape.k);
    auto x = layout(call, call.x.dtype, shape.k, shape.n);
    auto y = layout(call, call.y.dtype, shape.m, shape.n);
    REPRO_CUBLAS(cublasLtMatmul, handle_, &product, compute.one, call.w.data, &w, call.x.data, &x,
                 compute.beta, call.y.data, &y, call.y.data, &y, nullptr,
                 with_workspace ? workspace_.data() : nullptr, with_workspace ? workspace_.size() : 0,
                 stream_);
  }

 private:
  // Its enumerators, which the headers of CUDA 12.8 lack.
  static std::int32_t mode_of(Scaling kind) {
    return std::array{0, 3, 4, 5}.at(static_cast<std::size_t>(kind));
  }

  [[nodiscard]] cublasLtMatrixLayoutOpaque_t layout(const Call& call, DType dtype, int rows, int cols) const {
    cublasLtMatrixLayoutOpaque_t dense{};
    REPRO_CUBLAS(cublasLtMatrixLayoutInit_internal, &dense, sizeof dense, type_of(dtype), rows, cols, rows);
    if (call.products == 1) return dense;
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      REPRO_CUBLAS(cublasLtMatrixLayoutSetAttribute, &dense, attribute, &value, sizeof value);
    };
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(call.products));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{rows} * cols);
    return dense;
  }

  SharedLibrary library_{fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)};
  support::Buffer workspace_{support::Device::cuda, std::size_t{32} << 20};
  cudaStream_t stream_;
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

std::string add_cublas(std::vector<Contender>& contenders, CublasWays ways, cudaStream_t stream) {
  return version_or_note([&] {
    const auto lt = std::make_shared<CublasLt>(stream);
    const auto cublas = std::make_shared<Cublas>(stream);
    std::string version = cublas->version();
    contenders.push_back({"cuBLAS", [cublas](const Call& call) { cublas->queue(call); }, is_for_gemm_ex});
    if (ways == CublasWays::usual) {
      contenders.push_back({"cuBLASLt", [lt](const Call& call) { lt->queue(call, false); }});
      return version;
    }
    const auto grouped = [cublas](const Call& call) { cublas->queue_groups(call); };
    const auto looped = [cublas](const Call& call) {
      for (const Call& group : calls_of_groups(call)) cublas->queue(group);
    };
    const auto padded = [cublas](const Call& call) { cublas->queue(padded_to_a_batch(call)); };
    contenders.push_back({"cuBLASLt", [lt](const Call& call) { lt->queue(call, true); }, is_for_lt});
    contenders.push_back({"cuBLAS grouped", grouped, is_grouped});
    contenders.push_back({"cuBLAS looped", looped, is_grouped});
    contenders.push_back({"cuBLAS padded", padded, is_grouped});
    return version;
  });
}

}  // namespace repro::bench
