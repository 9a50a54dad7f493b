#include "tests/dropin/cublas_testing.hpp"

// The code of docs/guide/engines.md.
cublasStatus_t linear(cublasHandle_t handle, const __nv_bfloat16* x, const __nv_bfloat16* w, __nv_bfloat16* y,
                      int m, int n, int k);
void linear(const repro::Context& gpu, const __nv_bfloat16* x, const __nv_bfloat16* w, __nv_bfloat16* y,
            int m, int n, int k);

namespace repro::tests {
namespace {

TEST_F(Cublas, TheGuidesTwoLayersAgree) {
  if (kMode == Mode::exact) GTEST_SKIP() << "the guide is about ordered mode";
  const HostMatrix x = random_matrix(DType::bf16, 5, 200, Storage::packed_rows);
  const HostMatrix w = random_matrix(DType::bf16, 24, 200, Storage::packed_rows);
  const HostMatrix y(DType::bf16, 5, 24, Storage::packed_rows);
  const PlacedMatrix placed[] = {{x, kDevice}, {w, kDevice}, {y, kDevice}, {y, kDevice}};
  const auto at = [&](int index) { return Address{placed[index].view().data}; };
  EXPECT_EQ(linear(handle, at(0), at(1), at(2), 5, 24, 200), CUBLAS_STATUS_SUCCESS);
  linear(support::make_context(kDevice), at(0), at(1), at(3), 5, 24, 200);
  EXPECT_TRUE(holds(placed[2], placed[3].read()) && !holds(placed[2], y));
}

}  // namespace
}  // namespace repro::tests
