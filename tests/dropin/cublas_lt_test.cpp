#include <bit>
#include <set>

#include "tests/dropin/cublas_testing.hpp"

namespace repro::tests {
namespace {

struct Layout {
  explicit Layout(const ConstMatrixBatch& batch) {
    const ConstMatrixView& view = batch.first;
    const bool by_rows = view.row_stride != 1;
    cublasLtMatrixLayoutInit(&value, type_of(view.dtype), view.rows, view.cols,
                             by_rows ? view.row_stride : view.col_stride);
    set(CUBLASLT_MATRIX_LAYOUT_ORDER, by_rows ? CUBLASLT_ORDER_ROW : CUBLASLT_ORDER_COL);
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch.count));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch.stride);
  }

  void set(cublasLtMatrixLayoutAttribute_t attribute, auto setting) {
    EXPECT_EQ(cublasLtMatrixLayoutSetAttribute(&value, attribute, &setting, sizeof setting),
              CUBLAS_STATUS_SUCCESS);
  }

  cublasLtMatrixLayoutOpaque_t value{};
};

// y = alpha * x * w' + beta * c + bias in rows, asked for as PyTorch asks: y' = w x' in columns.
class CublasLt : public Cublas {
 protected:
  void describe(DType input) {
    const bool is_f64 = input == DType::f64;
    scalar_type_ = is_f64 ? DType::f64 : DType::f32;
    cublasLtMatmulDescInit(&description_, is_f64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                           type_of(scalar_type_));
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  }

  void set(cublasLtMatmulDescAttributes_t attribute, auto setting) {
    EXPECT_EQ(cublasLtMatmulDescSetAttribute(&description_, attribute, static_cast<const void*>(&setting),
                                             sizeof setting),
              CUBLAS_STATUS_SUCCESS);
  }

  cublasStatus_t linear(Way way, double alpha, double beta, const PlacedMatrix& x, const PlacedMatrix& w,
                        const ConstMatrixBatch& c, const PlacedMatrix& y) {
    set(CUBLASLT_MATMUL_DESC_POINTER_MODE,
        way == Way::host ? CUBLASLT_POINTER_MODE_HOST : CUBLASLT_POINTER_MODE_DEVICE);
    Layout of_w(w.batch().transposed());
    Layout of_x(x.batch().transposed());
    Layout of_c(c.transposed());
    Layout of_y(y.batch().transposed());
    return run(way, scalar_type_, alpha, beta, [&](Address its_alpha, Address its_beta) {
      return cublasLtMatmul(reinterpret_cast<cublasLtHandle_t>(handle), &description_, its_alpha,
                            w.view().data, &of_w.value, x.view().data, &of_x.value, its_beta, c.first.data,
                            &of_c.value, y.view().data, &of_y.value, nullptr, nullptr, 0, stream);
    });
  }

  static constexpr int kM = 19;
  static constexpr int kN = 48;
  static constexpr int kK = 160;

 private:
  cublasLtMatmulDescOpaque_t description_{};
  DType scalar_type_ = DType::f32;
};

TEST_F(CublasLt, GivesTheLibrarysBitsPlainOrWithBias) {
  enum class Old : std::uint8_t { in_place, elsewhere, one_row };
  for (int trial = 0; trial < 144; ++trial) {
    const auto dtype = static_cast<DType>(trial % 4);
    const Way way = kWays[trial / 4 % 3];
    const auto old = static_cast<Old>(trial / 12 % 3);
    const bool has_bias = trial / 36 % 2 == 1;
    const support::Stack stack{trial / 72 == 0 ? 1 : 2};
    const Storage storage = trial % 5 == 0 ? Storage::columns : Storage::rows;
    const double alpha = trial % 7 < 4 ? 1 : -0.375;
    const double beta = std::array{0.0, 1.0, 1.0, -0.5, 1.0}[trial % 11 % 5];
    const HostMatrix x = random_matrix(dtype, kM, kK, storage, stack);
    const HostMatrix w = random_matrix(dtype, kN, kK, storage, stack);
    const HostMatrix bias = random_matrix(dtype, stack.count, kN, Storage::rows);
    const HostMatrix c = random_matrix(dtype, kM, kN, Storage::misaligned_rows, stack);
    const HostMatrix y = random_matrix(dtype, kM, kN, storage, stack);

    HostMatrix expected = y;
    for (int i = 0; i < stack.count * kM * kN && old != Old::in_place; ++i) {
      expected.set_bits(i / kN, i % kN, c.bits(old == Old::one_row ? i / kN / kM * kM : i / kN, i % kN));
    }
    GemmOptions options = options_for(dtype, alpha, beta);
    if (has_bias) options.bias = support::first_row(bias.view());
    options.bias_batch_stride = bias.view().row_stride;
    const auto all_of = [](auto& host) {
      return strided_batch(host.view(), host.count(), host.batch_stride());
    };
    gemm(cpu, all_of(x), all_of(w).transposed(), all_of(expected), options);

    const PlacedMatrix placed[] = {{x, kDevice}, {w, kDevice}, {bias, kDevice}, {c, kDevice}, {y, kDevice}};
    describe(dtype);
    if (has_bias) set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, placed[2].view().data);
    set(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, options.bias_batch_stride);
    MatrixBatch old_c = placed[old == Old::in_place ? 4 : 3].batch();
    if (old == Old::one_row) old_c.first.row_stride = 0;
    EXPECT_EQ(linear(way, alpha, beta, placed[0], placed[1], old_c, placed[4]), CUBLAS_STATUS_SUCCESS);
    EXPECT_TRUE(holds(placed[4], expected) && holds(placed[3], c)) << trial;
  }
}

TEST_F(CublasLt, ScalesEightBitFloatsInOrderedModeAlone) {
  if (tensor_cores != Arithmetic::hopper) GTEST_SKIP() << "8-bit floats need sm_90";
  for (int trial = 0; trial < 6; ++trial) {
    const Scaling kind = trial % 2 == 0 ? Scaling::tensor : Scaling::row;
    const HostMatrix x = random_matrix(DType::e4m3, kM, kK, Storage::rows);
    const HostMatrix w = random_matrix(DType::e5m2, kN, kK, Storage::rows);
    const HostMatrix of_x = random_matrix(DType::f32, kind == Scaling::row ? kM : 1, 1, Storage::columns);
    const HostMatrix of_w = random_matrix(DType::f32, kind == Scaling::row ? kN : 1, 1, Storage::columns);
    const HostMatrix y(DType::bf16, kM, kN, Storage::rows);
    HostMatrix expected = y;
    if (kMode == Mode::ordered) {
      gemm(cpu, x.view(), w.view().transposed(), expected.view(),
           {.scale_a = Scale{kind, of_x.view()}, .scale_b = Scale{kind, of_w.view()}});
    }

    const PlacedMatrix placed[] = {
        {x, kDevice}, {w, kDevice}, {of_x, kDevice}, {of_w, kDevice}, {y, kDevice}};
    describe(DType::e4m3);
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, placed[3].view().data);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, placed[2].view().data);
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, kind == Scaling::row ? 3 : 0);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, kind == Scaling::row ? 3 : 0);
    EXPECT_EQ(linear(kWays[trial % 3], 1, 0, placed[0], placed[1], placed[4].batch(), placed[4]),
              kMode == Mode::ordered ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED);
    EXPECT_TRUE(holds(placed[4], expected)) << trial;
  }
}

TEST_F(CublasLt, ARefusalLeavesDAlone) {
  const HostMatrix x = random_matrix(DType::bf16, kM, kK, Storage::rows);
  const HostMatrix w = random_matrix(DType::bf16, kN, kK, Storage::rows);
  const HostMatrix c = random_matrix(DType::bf16, kM, kN, Storage::rows);
  const HostMatrix y(DType::bf16, kM, kN, Storage::rows);
  const PlacedMatrix placed[] = {{x, kDevice}, {w, kDevice}, {c, kDevice}, {y, kDevice}};
  // The second lacks its bias.
  for (const cublasLtEpilogue_t epilogue : {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_BIAS}) {
    for (const Way way : kWays) {
      describe(DType::bf16);
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
      EXPECT_EQ(linear(way, 1, 1, placed[0], placed[1], placed[2].batch(), placed[3]),
                CUBLAS_STATUS_NOT_SUPPORTED);
      EXPECT_TRUE(holds(placed[3], y));
    }
  }
}

// A 16 x 16 x 16 product, with descriptors of whatever size the loaded release gives them.
class CublasLtAttributes : public Cublas {
 protected:
  static constexpr int kDescription = 4;  // after the layouts of A, B, C and D

  // Sets one attribute of one descriptor. Unset, if the loaded release has no such attribute or value.
  std::optional<cublasStatus_t> multiply_with(int target, int which, std::int64_t value) {
    cublasLtMatmulDesc_t description = nullptr;
    std::array<cublasLtMatrixLayout_t, 4> layouts{};
    cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    for (auto& layout : layouts) cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 16, 16, 16);
    const auto set = [&](std::size_t size) {
      return target == kDescription
                 ? cublasLtMatmulDescSetAttribute(
                       description, std::bit_cast<cublasLtMatmulDescAttributes_t>(which), &value, size)
                 : cublasLtMatrixLayoutSetAttribute(layouts.at(target),
                                                    std::bit_cast<cublasLtMatrixLayoutAttribute_t>(which),
                                                    &value, size);
    };
    std::optional<cublasStatus_t> status;
    if (set(8) == CUBLAS_STATUS_SUCCESS || set(4) == CUBLAS_STATUS_SUCCESS ||
        set(1) == CUBLAS_STATUS_SUCCESS) {
      const HostMatrix x = random_matrix(DType::f32, 16, 16, Storage::packed_columns);
      const PlacedMatrix placed[] = {{x, kDevice}, {x, kDevice}};
      const void* in = placed[0].view().data;
      status = run(Way::host, DType::f32, 1, 0, [&](Address alpha, Address beta) {
        return cublasLtMatmul(reinterpret_cast<cublasLtHandle_t>(handle), description, alpha, in, layouts[0],
                              in, layouts[1], beta, placed[1].view().data, layouts[2], placed[1].view().data,
                              layouts[3], nullptr, nullptr, 0, stream);
      });
      if (kDevice == Device::cuda) support::check_cuda(cudaStreamSynchronize(stream));
      EXPECT_EQ(holds(placed[1], x), status != CUBLAS_STATUS_SUCCESS) << target << " " << which;
    }
    for (auto* layout : layouts) cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulDescDestroy(description);
    return status;
  }

  void expect_refusal(int target, int which, std::int64_t value) {
    const std::optional<cublasStatus_t> status = multiply_with(target, which, value);
    refusals += status == CUBLAS_STATUS_NOT_SUPPORTED ? 1 : 0;
    EXPECT_TRUE(!status || status == CUBLAS_STATUS_NOT_SUPPORTED)
        << target << ": " << which << " = " << value;
  }

  int refusals = 0;
};

TEST_F(CublasLtAttributes, AnyThatWeDoNotKnowMustKeepItsDefault) {
  const std::set known{0, 1, 2, 3, 4, 7, 8, 10, 11, 12, 13, 15, 17, 18, 22, 25, 26, 31, 32};
  constexpr int kEmulationDescriptor = 38;  // Setting it reads through the pointer.
  for (int which = 0; which < 100; ++which) {
    if (!known.contains(which) && which != kEmulationDescriptor) expect_refusal(kDescription, which, 1);
    for (int layout = 0; layout < 4 && (which == 7 || which > 13); ++layout) expect_refusal(layout, which, 1);
  }
  EXPECT_GE(refusals, 16);
}

TEST_F(CublasLtAttributes, UnknownEnumeratorsAreRefused) {
  constexpr int kBatchMode = 8;
  constexpr int kGrouped = 2;
  for (int layout = 0; layout < 4; ++layout) {
    for (const int mode : {kGrouped, 3, -1}) expect_refusal(layout, kBatchMode, mode);
    for (const int order : {2, 9}) expect_refusal(layout, CUBLASLT_MATRIX_LAYOUT_ORDER, order);
    expect_refusal(layout, CUBLASLT_MATRIX_LAYOUT_TYPE, CUDA_R_16I);
  }
  for (const int which :
       {CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLASLT_MATMUL_DESC_SCALE_TYPE, CUBLASLT_MATMUL_DESC_POINTER_MODE,
        CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB, CUBLASLT_MATMUL_DESC_EPILOGUE,
        CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_MODE}) {
    for (const int value : {6, 1000, -2}) expect_refusal(kDescription, which, value);
  }
  EXPECT_GE(refusals, 16);
}

TEST_F(CublasLtAttributes, HintsAreTakenButNotAnotherLayoutForCInPlace) {
  EXPECT_EQ(multiply_with(kDescription, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 8), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(multiply_with(kDescription, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(multiply_with(2, CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW), CUBLAS_STATUS_NOT_SUPPORTED);
}

}  // namespace
}  // namespace repro::tests
