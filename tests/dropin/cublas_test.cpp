// Run it with REPRO_STRICT=1, so that a call which succeeds was ours.
#include <bit>
#include <random>

#include "tests/dropin/cublas_testing.hpp"

namespace repro::tests {
namespace {

enum class Form : std::uint8_t { plain, strided, pointers };

struct Argument {
  Argument(const PlacedMatrix& placed, Form form, bool by_rows)
      : data{form == Form::pointers ? static_cast<const void*>(placed.batch().pointers) : placed.view().data},
        type(type_of(placed.view().dtype)),
        op(by_rows ? CUBLAS_OP_T : CUBLAS_OP_N),
        ld(static_cast<int>(
            std::max<std::int64_t>(1, by_rows ? placed.view().row_stride : placed.view().col_stride))),
        stride(placed.batch().stride) {}

  Address data;
  cudaDataType type;
  cublasOperation_t op;
  int ld;
  long long stride;
};

struct Call {
  cublasHandle_t handle;
  int m, n, k, count;
  Argument a, b, c;
  cublasComputeType_t compute;
  Address alpha = {}, beta = {};
};

struct Types {
  DType input;
  DType output;
  DType scalar;
  cublasComputeType_t compute;
};

constexpr Types kH{DType::f16, DType::f16, DType::f16, CUBLAS_COMPUTE_16F};
constexpr Types kS{DType::f32, DType::f32, DType::f32, CUBLAS_COMPUTE_32F};
constexpr Types kD{DType::f64, DType::f64, DType::f64, CUBLAS_COMPUTE_64F};
constexpr Types kBf16{DType::bf16, DType::bf16, DType::f32, CUBLAS_COMPUTE_32F};
constexpr Types kF16ToF32{DType::f16, DType::f32, DType::f32, CUBLAS_COMPUTE_32F};
constexpr Types kI8ToF32{DType::i8, DType::f32, DType::f32, CUBLAS_COMPUTE_32F};
constexpr Types kI8{DType::i8, DType::i32, DType::i32, CUBLAS_COMPUTE_32I};
constexpr Types kTf32{DType::f32, DType::f32, DType::f32, CUBLAS_COMPUTE_32F_FAST_TF32};

struct Entry {
  const char* name;
  Form form;
  std::vector<Types> types;
  cublasStatus_t (*call)(const Call&);
};

// clang-format off
#define REPRO_SIZES x.handle, x.a.op, x.b.op, x.m, x.n, x.k, x.alpha
#define REPRO_TYPED(m) x.m.data, x.m.type, x.m.ld
#define REPRO_PLAIN REPRO_SIZES, x.a.data, x.a.ld, x.b.data, x.b.ld, x.beta, x.c.data, x.c.ld
#define REPRO_STRIDED REPRO_SIZES, x.a.data, x.a.ld, x.a.stride, x.b.data, x.b.ld, x.b.stride, \
                      x.beta, x.c.data, x.c.ld, x.c.stride
#define REPRO_EX REPRO_SIZES, REPRO_TYPED(a), REPRO_TYPED(b), x.beta, REPRO_TYPED(c)
#define REPRO_STRIDED_EX REPRO_SIZES, REPRO_TYPED(a), x.a.stride, REPRO_TYPED(b), x.b.stride, \
                         x.beta, REPRO_TYPED(c), x.c.stride
#define REPRO_ENTRIES(name, form, types, ...)                                   \
  Entry{#name, form, types, [](const Call& x) { return name(__VA_ARGS__); }},   \
  Entry{#name "_64", form, types, [](const Call& x) { return name##_64(__VA_ARGS__); }}
#define REPRO_ENTRIES_OF_TYPE(P)                                                            \
  REPRO_ENTRIES(cublas##P##gemm, Form::plain, {k##P}, REPRO_PLAIN),                         \
  REPRO_ENTRIES(cublas##P##gemmBatched, Form::pointers, {k##P}, REPRO_PLAIN, x.count),      \
  REPRO_ENTRIES(cublas##P##gemmStridedBatched, Form::strided, {k##P}, REPRO_STRIDED, x.count)

std::vector<Entry> all_entries() {
  const std::vector in_f32{kS, kBf16, kF16ToF32, kI8ToF32};
  const std::vector any_types{kH, kS, kD, kBf16, kF16ToF32, kI8ToF32, kI8, kTf32};
  return {
    REPRO_ENTRIES_OF_TYPE(S), REPRO_ENTRIES_OF_TYPE(D), REPRO_ENTRIES_OF_TYPE(H),
    REPRO_ENTRIES(cublasSgemmEx, Form::plain, in_f32, REPRO_EX),
    REPRO_ENTRIES(cublasGemmEx, Form::plain, any_types, REPRO_EX, x.compute, CUBLAS_GEMM_DEFAULT),
    REPRO_ENTRIES(cublasGemmBatchedEx, Form::pointers, any_types, REPRO_EX, x.count,
                  x.compute, CUBLAS_GEMM_DEFAULT),
    REPRO_ENTRIES(cublasGemmStridedBatchedEx, Form::strided, any_types, REPRO_STRIDED_EX, x.count,
                  x.compute, CUBLAS_GEMM_DEFAULT)};
}
// clang-format on

class CublasGemm : public Cublas {
 protected:
  void check(const Entry& entry, const Types& types, Way way, bool tf32) {
    const bool is_integer = types.output == DType::i32;
    const double alpha = is_integer ? 1 : pick({1.0, -0.75, 1.3125, 0.0, -0.0});
    const double beta = is_integer ? 0 : pick({0.0, 1.0, -1.5});
    const int m = pick({1, 7, 40});
    const int n = pick({1, 5, 33});
    const int k = pick({0, 3, 64, 100, 100});
    const Values values = pick({Values::fine_normal, Values::fine_normal, Values::special, Values::sparse});
    const support::Stack stack{entry.form == Form::plain ? 1 : 3,
                               entry.form == Form::pointers ? Stacking::scattered : Stacking::consecutive};
    const bool a_by_rows = pick({false, true});
    const bool b_by_rows = pick({false, true});
    const auto storage = [&](bool by_rows) {
      return by_rows ? pick({Storage::rows, Storage::misaligned_rows})
                     : pick({Storage::columns, Storage::misaligned_columns});
    };
    const HostMatrix a = random_matrix(types.input, m, k, storage(a_by_rows), stack, values);
    const HostMatrix b = random_matrix(types.input, k, n, storage(b_by_rows), stack, values);
    const HostMatrix c = random_matrix(types.output, m, n, storage(false), stack, Values::special);
    HostMatrix expected = c;
    for (int i = 0; i < stack.count && (beta != 1 || (alpha != 0 && k != 0)); ++i) {
      gemm(cpu, a.view(i), b.view(i), expected.view(i), options_for(types.input, alpha, beta, tf32));
    }

    const PlacedMatrix placed[] = {{a, kDevice}, {b, kDevice}, {c, kDevice}};
    Call call{handle,
              m,
              n,
              k,
              static_cast<int>(stack.count),
              {placed[0], entry.form, a_by_rows},
              {placed[1], entry.form, b_by_rows},
              {placed[2], entry.form, false},
              types.compute};
    const cublasStatus_t status =
        run(way, types.scalar, alpha, beta, [&](Address its_alpha, Address its_beta) {
          call.alpha = its_alpha;
          call.beta = its_beta;
          return entry.call(call);
        });
    EXPECT_TRUE(status == CUBLAS_STATUS_SUCCESS && holds(placed[2], expected))
        << entry.name << " gave " << status << " for " << name(types.input) << " to " << name(types.output)
        << " in way " << static_cast<int>(way) << ": " << m << "x" << n << "x" << k << ", alpha " << alpha
        << ", beta " << beta << ", " << support::name(values);
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::mt19937 random_{8};
};

TEST_F(CublasGemm, EveryEntryPointGivesTheLibrarysBitsInEveryWay) {
  for (const Entry& entry : all_entries()) {
    for (const Types& types : entry.types) {
      for (const Way way : kWays) {
        if (types.output == DType::i32 && way == Way::device_in_graph) continue;
        for (int trial = 0; trial < 3; ++trial) check(entry, types, way, types.compute == kTf32.compute);
      }
    }
  }
}

TEST_F(CublasGemm, FollowsTheHandlesMathMode) {
  for (const int flag : {0, static_cast<int>(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)}) {
    for (const cublasMath_t math : {CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH}) {
      ASSERT_EQ(cublasSetMathMode(handle, static_cast<cublasMath_t>(math | flag)), CUBLAS_STATUS_SUCCESS);
      for (int trial = 0; trial < 10; ++trial) {
        check(all_entries()[0], kS, Way::host, math == CUBLAS_TF32_TENSOR_OP_MATH);
      }
    }
  }
}

// A vector within a row of values. With a negative increment it starts at the far end.
VectorView every(int increment, const MatrixView& row, int size) {
  const std::int64_t start = increment < 0 ? (1 - size) * increment : 0;
  return {static_cast<char*>(row.data) + start * size_of(row.dtype), row.dtype, size, increment};
}

TEST_F(Cublas, GemvTakesAnyIncrement) {
  constexpr int kRows = 37;
  constexpr int kCols = 70;
  for (int trial = 0; trial < 48; ++trial) {
    const DType dtype = trial % 2 == 0 ? DType::f32 : DType::f64;
    const cublasOperation_t op = trial / 2 % 2 == 0 ? CUBLAS_OP_N : CUBLAS_OP_C;
    const int incx = std::array{1, -1, 2, -3}[trial / 4 % 4];
    const int incy = std::array{1, -2, 3}[trial / 16];
    const HostMatrix a = random_matrix(dtype, kRows, kCols, Storage::misaligned_columns);
    HostMatrix x = random_matrix(dtype, 1, 3 * kCols, Storage::rows);
    const HostMatrix y = random_matrix(dtype, 1, 3 * kCols, Storage::rows);
    HostMatrix expected = y;
    const ConstMatrixView matrix = op == CUBLAS_OP_N ? a.view() : a.view().transposed();
    gemv(cpu, matrix, every(incx, x.view(), static_cast<int>(matrix.cols)),
         every(incy, expected.view(), static_cast<int>(matrix.rows)), options_for(dtype, 0.75, -2));

    const PlacedMatrix placed[] = {{a, kDevice}, {x, kDevice}, {y, kDevice}};
    const auto call_with = [&](auto* routine) {
      return run(kWays[trial % 3], dtype, 0.75, -2, [&](Address alpha, Address beta) {
        return routine(handle, op, kRows, kCols, alpha, Address{placed[0].view().data},
                       static_cast<int>(a.view().col_stride), Address{placed[1].view().data}, incx, beta,
                       Address{placed[2].view().data}, incy);
      });
    };
    const bool is_wide = trial % 5 == 0;
    EXPECT_EQ(dtype == DType::f32 ? (is_wide ? call_with(cublasSgemv_64) : call_with(cublasSgemv))
                                  : (is_wide ? call_with(cublasDgemv_64) : call_with(cublasDgemv)),
              CUBLAS_STATUS_SUCCESS);
    EXPECT_TRUE(holds(placed[2], expected)) << trial;
  }
}

TEST_F(Cublas, DotReturnsItsResultWhereThePointerModeSays) {
  for (int trial = 0; trial < 60; ++trial) {
    const auto dtype = static_cast<DType>(trial % 4);
    const Way way = kWays[trial % 3];
    const int size = std::array{5000, 0, 1, -4, 777}[trial % 5];
    const int incx = std::array{1, -2, 0}[trial / 20];
    HostMatrix x = random_matrix(dtype, 1, 10000, Storage::rows);
    HostMatrix y = random_matrix(dtype, 1, 10000, Storage::rows);
    const HostMatrix blank(dtype, 1, 1, Storage::rows);
    HostMatrix expected = blank;
    dot(cpu, every(incx, x.view(), std::max(size, 0)), every(1, y.view(), std::max(size, 0)),
        {expected.view().data, dtype}, {kMode});

    const PlacedMatrix placed[] = {
        {x, kDevice}, {y, kDevice}, {blank, way == Way::host ? Device::cpu : kDevice}};
    const Address left{placed[0].view().data};
    const Address right{placed[1].view().data};
    const Address out{placed[2].view().data};
    const cudaDataType type = type_of(dtype);
    const auto typed = [&](auto* routine) { return routine(handle, size, left, incx, right, 1, out); };
    const auto untyped = [&](auto* routine) {
      return routine(handle, size, left, type, incx, right, type, 1, out, type, CUDA_R_32F);
    };
    const bool is_wide = trial / 4 % 2 == 0;
    const cublasStatus_t status = run(way, dtype, 0, 0, [&](Address, Address) {
      if (dtype == DType::f32) return is_wide ? typed(cublasSdot_64) : typed(cublasSdot);
      if (dtype == DType::f64) return is_wide ? typed(cublasDdot_64) : typed(cublasDdot);
      return is_wide ? untyped(cublasDotEx_64) : untyped(cublasDotEx);
    });
    EXPECT_TRUE(status == CUBLAS_STATUS_SUCCESS && holds(placed[2], expected)) << trial;
  }
}

TEST_F(Cublas, IllegalArgumentsGetCublassStatuses) {
  const HostMatrix original = random_matrix(DType::f32, 4, 4, Storage::packed_columns);
  const PlacedMatrix placed(original, kDevice);
  const Address c{placed.view().data};
  const float one = 1;
  const auto sgemm = [&](cublasHandle_t with, int op, int m, int lda, int ldc, const float* alpha) {
    return cublasSgemm(with, static_cast<cublasOperation_t>(op), CUBLAS_OP_N, m, 1, 2, alpha, c, lda, c, 2,
                       &one, c, ldc);
  };
  EXPECT_EQ(sgemm(nullptr, 0, 1, 1, 1, &one), CUBLAS_STATUS_NOT_INITIALIZED);
  EXPECT_EQ(sgemm(handle, 0, -1, 1, 1, &one), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(sgemm(handle, 0, 3, 2, 3, &one), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(sgemm(handle, 1, 1, 1, 1, &one), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(sgemm(handle, 0, 0, 1, 0, &one), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(sgemm(handle, 0, 1, 1, 1, nullptr), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(sgemm(handle, 0, 0, 1, 1, &one), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasSgemv(handle, CUBLAS_OP_N, 1, 1, &one, c, 1, c, 0, &one, c, 1),
            CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_TRUE(holds(placed, original));
}

TEST_F(Cublas, UnknownEnumeratorsAreRefused) {
  const HostMatrix original = random_matrix(DType::f32, 3, 1, Storage::packed_columns);
  const PlacedMatrix placed(original, kDevice);
  auto* numbers = static_cast<float*>(placed.view().data);
  const float one = 1;
  const auto multiply = [&](cublasOperation_t op, int algorithm) {
    return cublasGemmEx(handle, op, CUBLAS_OP_N, 1, 1, 1, &one, numbers, CUDA_R_32F, 1, numbers + 1,
                        CUDA_R_32F, 1, &one, numbers + 2, CUDA_R_32F, 1, CUBLAS_COMPUTE_32F,
                        static_cast<cublasGemmAlgo_t>(algorithm));
  };
  EXPECT_EQ(multiply(CUBLAS_OP_CONJG, CUBLAS_GEMM_DEFAULT), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(multiply(CUBLAS_OP_N, 50), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(cublasSgemmGroupedBatched(handle, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, 0, {}),
            CUBLAS_STATUS_NOT_SUPPORTED);
  // The real library's handles take only the modes that it knows.
  if (kDevice == Device::cpu) {
    cublasSetMathMode(handle, std::bit_cast<cublasMath_t>(32));
    EXPECT_EQ(multiply(CUBLAS_OP_N, CUBLAS_GEMM_DEFAULT), CUBLAS_STATUS_NOT_SUPPORTED);
    cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH);
    cublasSetPointerMode(handle, std::bit_cast<cublasPointerMode_t>(2));
    EXPECT_EQ(multiply(CUBLAS_OP_N, CUBLAS_GEMM_DEFAULT), CUBLAS_STATUS_NOT_SUPPORTED);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
  }
  EXPECT_TRUE(holds(placed, original));
  EXPECT_EQ(multiply(CUBLAS_OP_N, CUBLAS_GEMM_DEFAULT_TENSOR_OP), CUBLAS_STATUS_SUCCESS);
}

TEST_F(Cublas, WhatItCannotTakeGoesToTheRealLibraryOrFails) {
  const std::array<float, 6> before{1, 2, 3, 4, 0, 0};
  const support::Buffer buffer(kDevice, std::as_bytes(std::span(before)));
  auto* numbers = reinterpret_cast<cuComplex*>(buffer.data());
  const cuComplex one{1, 0};
  const cuComplex zero{0, 0};
  const bool is_strict = is_set_to("REPRO_STRICT", "1");
  std::array<std::string, 2> messages;
  for (std::string& message : messages) {
    ::testing::internal::CaptureStderr();
    const cublasStatus_t status = cublasCgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, numbers, 1,
                                              numbers + 1, 1, &zero, numbers + 2, 1);
    message = ::testing::internal::GetCapturedStderr();
    EXPECT_EQ(status, is_strict ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS);
  }
  std::array<float, 6> after{};
  buffer.read(std::as_writable_bytes(std::span(after)));
  EXPECT_EQ(after, is_strict ? before : (std::array<float, 6>{1, 2, 3, 4, -5, 10}));
  EXPECT_TRUE(messages[0].starts_with(std::string("repro: ") + (is_strict ? "error" : "warning") +
                                      ": cublasCgemm_v2: complex numbers"))
      << messages[0];
  EXPECT_EQ(messages[1], is_strict ? messages[0] : "");
}

}  // namespace
}  // namespace repro::tests
