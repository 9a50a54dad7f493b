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

// The arguments of any form.
struct Batches {
  MatrixBatch a;
  MatrixBatch b;
  MatrixBatch c;
  ConstVectorView ends;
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

  // The spec needs no sizes.
  void expect_refusal(SampleSpec spec, const std::string& text, const std::function<void(Batches&)>& spoil,
                      Status status = Status::invalid_argument) {
    spec.m = 4;
    spec.n = 8;
    spec.k = 96;
    const Sample sample(spec);
    const PlacedSample placed(sample, GetParam());
    Batches call{placed.a_batch(), placed.b_batch(), placed.c_batch(),
                 placed.group_ends().value_or(ConstVectorView{}), placed.options()};
    spoil(call);
    const auto make_call = [&] {
      if (is_grouped(spec.form))
        return gemm(context(), call.a.first, call.b, call.c.first, call.ends, call.options);
      gemm(context(), call.a, call.b, call.c, call.options);
    };
    EXPECT_THAT(make_call, fails_with(status, text));
    EXPECT_TRUE(same_bits(placed.read_c(), sample.c)) << text;
  }

  void expect_refusal(const SampleSpec& spec, const std::string& text,
                      Status status = Status::invalid_argument) {
    expect_refusal(spec, text, [](Batches&) {}, status);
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

TEST_P(GemmErrors, ForPairsOfInputs) {
  using enum DType;
  for (const auto& [a, b, nearest] : {std::array{f16, bf16, f32},
                                      {f32, f64, f64},
                                      {bf16, e4m3, bf16},
                                      {e5m2, f16, f16},
                                      {i8, f32, f32},
                                      {i8, e4m3, bf16},
                                      {f64, f16, f64}}) {
    expect_refusal({.input = a, .input_b = b},
                   "a is " + std::string(name(a)) + " but b is " + std::string(name(b)) +
                       ", a pair that is not offered; the nearest is both in " + std::string(name(nearest)));
  }
  expect_refusal({.input = i32}, "i32 inputs are not offered; the nearest are i8, and f64",
                 Status::unsupported);
}

TEST_P(GemmErrors, ForOutputsAndBiases) {
  using enum DType;
  expect_refusal({.output = f16}, "c is f16 but must be bf16 or f32 for bf16 times bf16");
  expect_refusal({.input = f64}, "c is f32 but must be f64");
  expect_refusal({.input = f32, .output = f64}, "c is f64 but must be f32, bf16 or f16");
  expect_refusal({.input = e4m3, .output = e4m3}, "c is e4m3 but must be f32, bf16 or f16");
  expect_refusal({.input = i8, .output = i8}, "c is i8 but must be i32, f32, bf16 or f16");
  expect_refusal({.bias = f16}, "the bias is f16 but must be bf16 or f32 for bf16 times bf16 into f32");
  expect_refusal({.input = f64, .output = f64, .bias = f32}, "the bias is f32 but must be f64 for");
  expect_refusal({.input = i8, .output = f16, .bias = i32}, "the bias is i32 but must be f16 or i8 or f32");
  for (SampleSpec spec : {SampleSpec{.alpha = 2}, {.beta = 1}, {.bias = i32}, {.scale_b = Scaling::row}}) {
    spec.input = i8;
    spec.output = i32;
    expect_refusal(spec, "not offered for an i32 c; the nearest is an f32 c", Status::unsupported);
  }
}

TEST_P(GemmErrors, ForArithmetics) {
  using enum Arithmetic;
  using enum DType;
  for (const auto& [pairing, nearest] : std::vector<std::pair<Pairing, std::string>>{
           {{bf16, bf16, integer}, "hopper, ampere or ieee"},
           {{f32, f32, integer}, "ieee, or hopper or ampere for tf32"},
           {{f32, bf16, hopper}, "ieee"},
           {{f64, f64, hopper}, "ieee"},
           {{e4m3, e5m2, ampere}, "hopper, hopper_f16 or ampere_f16"},
           {{f16, f16, hopper_f16}, "hopper, ampere or ieee"},
           {{e4m3, e4m3, ieee}, "hopper"},
           {{i8, i8, ieee}, "integer"}}) {
    expect_refusal(pairing.in({}),
                   "arithmetic is not offered for " + std::string(name(pairing.a)) + " times " +
                       std::string(name(pairing.b)) + "; the nearest is " + nearest,
                   Status::unsupported);
  }
  if (!offers({.input = e4m3}))
    expect_refusal({.input = e4m3, .arithmetic = hopper}, "_f16, or a CPU context", Status::unsupported);
}

// The refusals and the table that the other tests walk must agree.
TEST_P(GemmErrors, ForAllTypesThatAreNotListed) {
  const auto type = [](int index) { return static_cast<DType>(index % 8); };
  const std::vector<Pairing> offered = pairings();
  for (int index = 0; index < 8 * 8 * 8; ++index) {
    const SampleSpec spec{
        .m = 2, .n = 2, .k = 2, .input = type(index), .output = type(index / 8), .input_b = type(index / 64)};
    const bool listed = std::ranges::any_of(offered, [&](const Pairing& each) {
      return each.a == spec.input && each.b == spec.input_b &&
             std::ranges::count(each.outputs(), spec.output) > 0;
    });
    const auto view = [](DType dtype) { return ConstMatrixView{nullptr, dtype, 2, 2, 2}; };
    const auto query = [&] {
      gemm_scratch_size(context(), view(spec.input), view(spec.b_type()), view(spec.output));
    };
    if (listed) {
      EXPECT_NO_THROW(query()) << describe(spec);
    } else {
      EXPECT_THAT(query, ::testing::ThrowsMessage<Error>(::testing::ContainsRegex("the nearest|but must be")))
          << describe(spec);
    }
  }
}

TEST_P(GemmErrors, ForScales) {
  expect_refusal({.scale_a = Scaling::row}, "scale_a is not offered for bf16 inputs; the nearest is alpha",
                 Status::unsupported);
  expect_refusal({.input = DType::i8, .scale_b = Scaling::block_128x128},
                 "scale_b has block scales, which are not offered for i8; the nearest are row scales",
                 Status::unsupported);
  const SampleSpec spec{.input = DType::i8, .scale_a = Scaling::row, .scale_b = Scaling::row};
  const auto spoil_scale = [&](const std::string& text,
                               const std::function<void(Scale&, const Batches&)>& spoil) {
    expect_refusal(spec, text, [&](Batches& call) {
      Scale scale = call.options.scale_b.value_or(Scale{});
      spoil(scale, call);
      call.options.scale_b = scale;
    });
  };
  spoil_scale("scale_b is bf16 but must be f32",
              [](Scale& scale, auto&) { scale.factors.dtype = DType::bf16; });
  spoil_scale("scale_b is 1x8, but for 8 lines of K = 96 its kind needs 8x1",
              [](Scale& scale, auto&) { scale.factors = scale.factors.transposed(); });
  spoil_scale("its kind needs 1x1", [](Scale& scale, auto&) { scale.kind = Scaling::tensor; });
  spoil_scale("no scaling 9",
              [](Scale& scale, auto&) { scale.kind = std::bit_cast<Scaling>(std::uint8_t{9}); });
  spoil_scale("scale_b is null", [](Scale& scale, auto&) { scale.factors.data = nullptr; });
  spoil_scale("spans more than 2^56", [](Scale& scale, auto&) { scale.factors.row_stride = INT64_MAX; });
  spoil_scale("overlaps scale_b", [](Scale& scale, auto& call) { scale.factors.data = call.c.first.data; });
}

TEST_P(GemmErrors, ForBatches) {
  const SampleSpec spec{.bias = DType::f32, .form = Form::strided, .products = 6};
  expect_refusal(spec, "b has 4 matrices, which does not divide c's 6",
                 [](Batches& call) { call.b.count = 4; });
  expect_refusal(spec, "a has 0 matrices", [](Batches& call) { call.a.count = 0; });
  expect_refusal(spec, "a has 6 matrices, which does not divide c's 3",
                 [](Batches& call) { call.c.count = 3; });
  expect_refusal(spec, "c is -1x4x8", [](Batches& call) { call.c.count = -1; });
  expect_refusal(spec, "its matrices may overlap", [](Batches& call) { call.c.stride = 0; });
  expect_refusal(spec, "its matrices may overlap", [](Batches& call) { call.c.stride = 7; });
  expect_refusal(spec, "spans more than 2^56", [](Batches& call) { call.a.stride = INT64_MIN; });
  expect_refusal(spec, "spans more than 2^56",
                 [](Batches& call) { call.options.bias_batch_stride = INT64_MAX; });
  // Only the last matrix of a, and the last product's bias, lie in c.
  expect_refusal(spec, "overlaps a (6x4x96", [](Batches& call) {
    call.a.first.data = moved(call.c.first.data, -2 * (5 * call.a.stride));
  });
  expect_refusal(spec, "overlaps the bias", [](Batches& call) {
    call.options.bias = {moved(call.c.first.data, -4 * (5 * call.options.bias_batch_stride)), DType::f32, 8};
  });
}

TEST_P(GemmErrors, ForGroups) {
  const SampleSpec spec{.form = Form::grouped, .products = 3};
  expect_refusal(spec, "group_ends is f32 but must be i32",
                 [](Batches& call) { call.ends.dtype = DType::f32; });
  expect_refusal(spec, "group_ends has 2 values but b has 3 matrices",
                 [](Batches& call) { call.ends.size = 2; });
  expect_refusal(spec, "group_ends is null", [](Batches& call) { call.ends.data = nullptr; });
  expect_refusal(spec, "overlaps group_ends", [](Batches& call) { call.ends.data = call.c.first.data; });
  expect_refusal(spec, "a is 4x96 but b is 3x95x8", [](Batches& call) { call.b.first.rows = 95; });
}

TEST_P(GemmErrors, ForWhatArraysOfPointersHold) {
  if (device() == Device::cuda) GTEST_SKIP() << "a GPU cannot check them";
  const SampleSpec spec{.form = Form::pointers, .products = 3};
  const auto last = [](const MatrixBatch& batch) -> void*& { return const_cast<void*&>(batch.pointers[2]); };
  expect_refusal(spec, "a matrix of b is null", [&](Batches& call) { last(call.b) = nullptr; });
  expect_refusal(spec, "f32 needs a multiple of 4",
                 [&](Batches& call) { last(call.c) = moved(last(call.c), 2); });
  expect_refusal(spec, "overlaps a matrix of a", [&](Batches& call) { last(call.a) = last(call.c); });
  expect_refusal(spec, "overlaps another",
                 [&](Batches& call) { last(call.c) = moved(call.c.pointers[0], 4); });
}

TEST_P(GemmErrors, ForOptions) {
  for (const std::int64_t split_k :
       {std::int64_t{0}, std::int64_t{-2}, std::int64_t{3}, std::int64_t{12}, INT64_MIN}) {
    expect_refusal("split_k is " + std::to_string(split_k),
                   [&](Call& call) { call.options.split_k = split_k; });
  }
  expect_refusal("no mode 9", [](Call& call) { call.options.mode = std::bit_cast<Mode>(std::uint8_t{9}); });
  expect_refusal("no arithmetic 9",
                 [](Call& call) { call.options.arithmetic = std::bit_cast<Arithmetic>(std::uint8_t{9}); });
}

TEST_P(GemmErrors, InExactMode) {
  const SampleSpec spec{.bias = DType::f32, .form = Form::strided, .products = 2, .mode = Mode::exact};
  expect_refusal(spec, "a is bf16 but b is f16", [](Batches& call) { call.b.first.dtype = DType::f16; });
  expect_refusal(spec, "c is i32 but must be f64, f32, bf16 or f16",
                 [](Batches& call) { call.c.first.dtype = DType::i32; });
  expect_refusal(spec, "the bias is e4m3 but must be",
                 [](Batches& call) { call.options.bias->dtype = DType::e4m3; });
  expect_refusal(spec, "split_k is 3", [](Batches& call) { call.options.split_k = 3; });
  expect_refusal(
      spec, "exact mode takes no scales", [](Batches& call) { call.options.scale_b.emplace(); },
      Status::unsupported);
  expect_refusal(
      spec, "not offered for an i32 c",
      [](Batches& call) {
        call.a.first.dtype = call.b.first.dtype = DType::i8;
        call.c.first.dtype = DType::i32;
      },
      Status::unsupported);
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
  EXPECT_EQ(cpu.default_arithmetic(DType::e5m2), Arithmetic::hopper);
  EXPECT_EQ(cpu.default_arithmetic(DType::f32), Arithmetic::ieee);
  EXPECT_EQ(cpu.default_arithmetic(DType::i8), Arithmetic::integer);
  EXPECT_THAT(cpu.description(), ::testing::EndsWith("3 threads)"));
  const BFloat16* none = nullptr;
  const ConstMatrixView square = row_major(none, 512, 512);
  EXPECT_EQ(gemm_scratch_size(cpu, square, square, square, {.split_k = 32}).preferred_bytes, 0U);
}

}  // namespace
}  // namespace repro::tests
