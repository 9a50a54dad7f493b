// Bad calls name their cause and write nothing.
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

struct Call {
  MatrixView a;
  MatrixView b;
  MatrixView c;
  GemmOptions options;
};

ConstVectorView& bias_of(Call& call) {
  return call.options.bias.emplace(call.options.bias.value_or(ConstVectorView{}));
}

void* moved(void* data, std::int64_t bytes) { return static_cast<std::byte*>(data) + bytes; }

class GemmErrors : public OnEachDevice<GemmTest> {
 protected:
  void expect_refusal(const std::string& text, const std::function<void(Call&)>& spoil,
                      Status status = Status::invalid_argument) {
    const Sample sample({.m = 4, .n = 8, .k = 96, .beta = 1, .bias = DType::f32});
    const PlacedSample placed(sample, GetParam());
    Call call{placed.a(), placed.b(), placed.c(), placed.options()};
    spoil(call);
    EXPECT_THAT([&] { gemm(context(), call.a, call.b, call.c, call.options); }, fails_with(status, text));
    EXPECT_TRUE(same_bits(placed.read_c(), sample.c)) << text;
    expect_models_bits(sample);
  }
};
REPRO_RUN_ON_EACH_DEVICE(GemmErrors);

TEST_P(GemmErrors, ForShapes) {
  expect_refusal("a is 4x96 but b is 128x8", [](Call& call) { call.b.rows = 128; });
  expect_refusal("c must be 4x8, but it is 3x8", [](Call& call) { call.c.rows = 3; });
  expect_refusal("c must be 4x8, but it is 4x0", [](Call& call) { call.c.cols = 0; });
  expect_refusal("a is -4x96", [](Call& call) { call.a.rows = call.c.rows = -4; });
  expect_refusal("the bias has 7 values but c is 4x8", [](Call& call) { bias_of(call).size = 7; });
  expect_refusal("spans more than 2^56", [](Call& call) { call.a.row_stride = INT64_MIN; });
  expect_refusal("spans more than 2^56", [](Call& call) { call.a.cols = call.b.rows = INT64_MAX; });
  expect_refusal("spans more than 2^56", [](Call& call) { bias_of(call).stride = INT64_MAX; });
}

TEST_P(GemmErrors, ForTypes) {
  expect_refusal("a is f16 but b is bf16", [](Call& call) { call.a.dtype = DType::f16; });
  expect_refusal(
      "f32 inputs are not offered", [](Call& call) { call.b.dtype = DType::f32; }, Status::unsupported);
  expect_refusal("c is f16 but must be bf16", [](Call& call) { call.c.dtype = DType::f16; });
  expect_refusal("the bias is f16 but must be bf16", [](Call& call) { bias_of(call).dtype = DType::f16; });
  expect_refusal(
      "f32 inputs are not offered", [](Call& call) { call.a.dtype = call.b.dtype = DType::f32; },
      Status::unsupported);
}

TEST_P(GemmErrors, ForOptions) {
  for (const std::int64_t split_k :
       {std::int64_t{0}, std::int64_t{-2}, std::int64_t{3}, std::int64_t{12}, INT64_MIN}) {
    expect_refusal("split_k is " + std::to_string(split_k),
                   [&](Call& call) { call.options.split_k = split_k; });
  }
  expect_refusal(
      "exact mode is not offered", [](Call& call) { call.options.mode = Mode::exact; }, Status::unsupported);
  expect_refusal("no mode 9", [](Call& call) { call.options.mode = std::bit_cast<Mode>(std::uint8_t{9}); });
  expect_refusal("no arithmetic 9",
                 [](Call& call) { call.options.arithmetic = std::bit_cast<Arithmetic>(std::uint8_t{9}); });
}

TEST_P(GemmErrors, ForPointers) {
  expect_refusal("a is null", [](Call& call) { call.a.data = nullptr; });
  expect_refusal("b is null", [](Call& call) { call.b.data = nullptr; });
  expect_refusal("c is null", [](Call& call) { call.c.data = nullptr; });
  expect_refusal("the bias is null", [](Call& call) { bias_of(call).data = nullptr; });
  expect_refusal("bf16 needs a multiple of 2", [](Call& call) { call.a.data = moved(call.a.data, 1); });
  expect_refusal("f32 needs a multiple of 4", [](Call& call) { call.c.data = moved(call.c.data, 2); });
}

TEST_P(GemmErrors, ForOverlaps) {
  expect_refusal("overlaps a (4x96", [](Call& call) { call.a.data = call.c.data; });
  expect_refusal("overlaps b (96x8",
                 [](Call& call) { call.b.data = moved(call.c.data, -2 * (7 * call.b.col_stride + 95)); });
  expect_refusal("overlaps the bias", [](Call& call) {
    bias_of(call).data = moved(call.c.data, 4 * (3 * call.c.row_stride + 7));
  });
  expect_refusal("strides 7 and 1, so its elements overlap", [](Call& call) { call.c.row_stride = 7; });
  expect_refusal("its elements overlap", [](Call& call) { call.c.col_stride = 0; });
}

TEST_P(GemmErrors, NotForColumnRangesOfOneBuffer) {
  Sample sample({.m = 5, .n = 8, .k = 24, .output = DType::bf16});
  HostMatrix both(DType::bf16, 5, 32, Storage::rows);
  for (int i = 0; i < 5 * 24; ++i) both.set_bits(i / 24, i % 24, sample.a.bits(i / 24, i % 24));
  const Buffer buffer(GetParam(), both.bytes());
  MatrixView a = both.view_in(buffer.data());
  MatrixView c = a;
  a.cols = 24;
  c.cols = 8;
  c.data = moved(c.data, 48);
  const PlacedSample placed(sample, GetParam());
  gemm(context(), a, placed.b(), c);

  const HostMatrix product = model_result(sample, arithmetic());
  HostMatrix expected = both;
  for (int i = 0; i < 5 * 8; ++i) expected.set_bits(i / 8, 24 + i % 8, product.bits(i / 8, i % 8));
  buffer.read(both.bytes());
  EXPECT_TRUE(same_bits(both, expected));
}

TEST(Contexts, RefuseImpossibleThreadCounts) {
  EXPECT_THAT([] { Context::cpu({.threads = -1}); }, fails_with(Status::invalid_argument, "threads is -1"));
  EXPECT_THAT([] { Context::cpu({.threads = 1025}); },
              fails_with(Status::invalid_argument, "threads is 1025"));
}

TEST(Contexts, SayWhenThereIsNoGpu) {
  if (support::has_gpu()) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT([] { Context::cuda(); }, fails_with(Status::no_device, "no GPU can be used"));
}

TEST(Contexts, OnACpuDefaultToHopperAndNeedNoScratch) {
  const Context cpu = Context::cpu({.threads = 3});
  EXPECT_EQ(cpu.default_arithmetic(DType::f16), Arithmetic::hopper);
  EXPECT_THAT(cpu.description(), ::testing::EndsWith("3 threads)"));
  const BFloat16* none = nullptr;
  const ConstMatrixView square = row_major(none, 512, 512);
  EXPECT_EQ(gemm_scratch_size(cpu, square, square, square, {.split_k = 32}).preferred_bytes, 0U);
}

}  // namespace
}  // namespace repro::tests
