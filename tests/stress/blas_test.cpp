// The BLAS drop-in lends its one pool to whichever thread comes first.
#include "tests/stress/calls.hpp"

extern "C" void cblas_dgemm(int layout, int transpose_a, int transpose_b, int m, int n, int k, double alpha,
                            const void* a, int lda, const void* b, int ldb, double beta, void* c, int ldc);

namespace repro::tests {
namespace {

TEST(BlasStress, CallsFromManyThreadsGiveTheLibrarysBits) {
  constexpr int kRowMajor = 101;
  constexpr int kAsItIs = 111;
  const char* asked_for = std::getenv("REPRO_MODE");
  const Mode mode = asked_for != nullptr && asked_for == name(Mode::exact) ? Mode::exact : Mode::ordered;
  on_threads(6, 48, [&](int seed, int /*thread*/) {
    const int m = 3 * seed + 1;
    const int n = 200 - seed;
    const int k = 90;
    const SampleSpec spec{.m = m,
                          .n = n,
                          .k = k,
                          .input = DType::f64,
                          .output = DType::f64,
                          .beta = 1,
                          .a = Storage::packed_rows,
                          .b = Storage::packed_rows,
                          .c = Storage::packed_rows,
                          .mode = mode};
    Sample sample(spec);
    cblas_dgemm(kRowMajor, kAsItIs, kAsItIs, m, n, k, 1, sample.a.view().data, k, sample.b.view().data, n, 1,
                sample.c.view().data, n);
    EXPECT_TRUE(same_outputs({sample.c}, outputs_alone(place(spec, Device::cpu)))) << describe(spec);
  });
}

}  // namespace
}  // namespace repro::tests
