// A refused call names its cause, and writes nothing.
#include "src/cases/embeddings.hpp"
#include "tests/weights/weights_testing.hpp"

namespace repro::tests {
namespace {

using WeightsErrors = OnEachDevice<DeviceTest>;
REPRO_RUN_ON_EACH_DEVICE(WeightsErrors);

template <class Arguments>
struct Mistake {
  WeightFormat format;
  std::function<void(Arguments&)> make;
  const char* message;
  Status status = Status::invalid_argument;
};

TEST_P(WeightsErrors, OfPacking) {
  using enum WeightFormat;
  using W = QuantisedWeights&;
  const std::vector<Mistake<QuantisedWeights>> mistakes{
      {int4, [](W w) { w.cols = 250; }, "K is 250, but int4 weights need a multiple of 16"},
      {mxfp4, [](W w) { w.cols = 240; }, "K is 240, but mxfp4 weights need a multiple of 32"},
      {q4_k, [](W w) { w.cols = 288; }, "K is 288, but q4_k weights need a multiple of 256"},
      {int4, [](W w) { w.group = 64; },
       "the scales are 8x2 of bf16, but 8x256 int4 weights in groups of 64 need 8x4"},
      {int4, [](W w) { w.rows_per_scale = 4; }, "need 2x2"},
      {int4, [](W w) { w.rows_per_scale = 0; }, "rows_per_scale is 0"},
      {int4, [](W w) { w.group = 96; }, "the group is 96", Status::unsupported},
      {int4, [](W w) { w.group = -128; }, "the group is -128", Status::unsupported},
      {mxfp4, [](W w) { w.group = 16; }, "the group is 16, but mxfp4 has 32"},
      {int4, [](W w) { w.rows = -1; }, "each size must be from 0"},
      {int4, [](W w) { w.rows = w.cols = std::int64_t{1} << 40; }, "each size must be from 0"},
      {int4, [](W w) { w.format = static_cast<WeightFormat>(99); }, "no weight format 99"},
      {int4, [](W w) { w.scales.reset(); }, "int4 weights need scales"},
      {int4, [](W w) { w.scales->first.dtype = DType::f64; }, "the scales are f64"},
      {nvfp4, [](W w) { w.scales->first.dtype = DType::bf16; }, "the scales are bf16, but nvfp4 has e4m3"},
      {int4, [](W w) { w.scales->count = 2; }, "the scales have 2 matrices, but the codes have 1"},
      {int4, [](W w) { w.scales->first.data = nullptr; }, "is null"},
      {int4, [](W w) { w.codes.order = CodeOrder::one_each; }, "the codes are 8x128 of i8"},
      {int4, [](W w) { w.codes.order = CodeOrder::awq; }, "AWQ's order"},
      {int4, [](W w) { w.codes.order = static_cast<CodeOrder>(9); }, "no order of codes 9"},
      {int8, [](W w) { w.codes.elements.first.dtype = DType::e4m3; },
       "the codes are e4m3 but must be i8 or i32"},
      {int4, [](W w) { w.codes.elements.pointers = &w.scales->first.data; }, "not an array of pointers"},
      {int4, [](W w) { w.zero_points = w.codes; }, "the zero points are 8x128"},
      {int4, [](W w) { w.zero_points = {w.codes.elements, w.codes.order, true}; }, "both be signed"},
      {int4, [](W w) { w.zero_points = w.codes, w.offsets = w.scales; }, "both zero points and offsets"},
      {int4, [](W w) { w.offsets = w.codes.elements; }, "the offsets are i8 but must be bf16"},
      {int8, [](W w) { w.offsets = w.scales; }, "int8 weights have no offsets"},
      {fp8, [](W w) { w.zero_points = w.codes; }, "fp8 weights have no zero points"},
      {mxfp4, [](W w) { w.codes.is_signed = true; }, "mxfp4 weights have no signed codes"},
      {mxfp4, [](W w) { w.row_scales = w.scales; }, "mxfp4 weights have no row scales"},
      {nvfp4, [](W w) { w.row_scales->first.rows = 1; }, "the row scales are 1x1"},
      {q8_0, [](W w) { w.scales = w.codes.elements; }, "q8_0 weights have no separate scales"},
      {q8_0, [](W w) { w.format = q4_0; }, "the blocks are 8x272 of i8, but 8x256 q4_0 weights need 8x144"},
      {q8_0, [](W w) { w.codes.elements.first.col_stride = 2; }, "must be contiguous"},
  };
  const std::vector before(1 << 15, std::byte{0x5A});
  const Buffer out(device(), before);
  for (const auto& [format, make, message, status] : mistakes) {
    const cases::Checkpoint checkpoint(usual_product(format, 0, 8, 256));
    const cases::PlacedCheckpoint placed(checkpoint, device());
    QuantisedWeights weights = placed.weights();
    make(weights);
    EXPECT_THAT([&] { pack_weights(context(), weights, out.data()); }, fails_with(status, message));
  }

  const cases::Checkpoint checkpoint(usual_product(q8_0, 0, 8, 256));
  const cases::PlacedCheckpoint placed(checkpoint, device());
  QuantisedWeights weights = placed.weights();
  const auto pack_at = [&](void* address) {
    return [&, address] { pack_weights(context(), weights, address); };
  };
  EXPECT_THAT(pack_at(out.data() + 8), fails_with(Status::invalid_argument, "a multiple of 16"));
  EXPECT_THAT(pack_at(nullptr), fails_with(Status::invalid_argument, "out is null"));
  weights.codes.elements.first.data = out.data() + 100;
  EXPECT_THAT(pack_at(out.data()), fails_with(Status::invalid_argument, "overlaps the blocks"));
  std::vector after = before;
  out.read(after);
  EXPECT_TRUE(after == before);
}

struct WeightsArguments {
  MatrixView a;
  PackedWeights weights;
  MatrixView out;
  GemmOptions options;
  std::optional<ConstVectorView> ends;
};

void expect_refusals(const Context& context, Device device, WeightsUse use,
                     const std::vector<Mistake<WeightsArguments>>& mistakes) {
  for (const auto& [format, make, message, status] : mistakes) {
    WeightsSpec spec = usual_product(format, 3, 8, 256);
    spec.use = use;
    const WeightsSample sample(spec);
    const PlacedWeights placed(sample, device);
    placed.pack(context);
    WeightsArguments call{placed.a.view(), placed.packed(), placed.out.view(), {}, {}};
    make(call);
    const auto run = [&] {
      if (use == WeightsUse::decode) return decode_weights(context, call.weights, call.out);
      if (use == WeightsUse::gather)
        return gather_rows(context, call.weights, cases::as_index_view(placed.indices), call.out);
      if (call.ends) return gemm(context, call.a, call.weights, call.out, *call.ends, call.options);
      gemm(context, call.a, call.weights, call.out, call.options);
    };
    EXPECT_THAT(run, fails_with(status, message));
    EXPECT_TRUE(same_bits(placed.out.read(), sample.out)) << message;
  }
}

TEST_P(WeightsErrors, OfProducts) {
  using enum WeightFormat;
  using C = WeightsArguments&;
  constexpr Status kUnsupported = Status::unsupported;
  std::vector<Mistake<WeightsArguments>> mistakes{
      {int4, [](C c) { c.a.cols = 128; }, "a is 3x128 but the weights are 8x256"},
      {q4_0, [](C c) { c.out.cols = 7; }, "c must be 3x8"},
      {int4, [](C c) { c.a.dtype = DType::f32; }, "int4 weights multiply bf16 or f16, but a is f32",
       kUnsupported},
      {q6_k, [](C c) { c.a.dtype = DType::i8; }, "but a is i8", kUnsupported},
      {int4, [](C c) { c.out.dtype = DType::f16; }, "c is f16 but must be bf16 or f32"},
      {q8_0, [](C c) { c.out.dtype = DType::i32; }, "c is i32"},
      {q8_0, [](C c) { c.options.mode = Mode::exact; }, "no exact mode", kUnsupported},
      {fp8, [](C c) { c.options.scale_a = Scale{}; }, "take no scale_a", kUnsupported},
      {q4_k, [](C c) { c.options.arithmetic = Arithmetic::hopper; }, "only the integer arithmetic",
       kUnsupported},
      {int8, [](C c) { c.options.arithmetic = Arithmetic::integer; }, "integer arithmetic is not",
       kUnsupported},
      {q4_k, [](C c) { c.options.split_k = 3; }, "split_k is 3"},
      {q4_k, [](C c) { c.options.split_k = 0; }, "split_k is 0"},
      {int4, [](C c) { c.options.bias = support::first_row(c.a); }, "the bias has 256 values"},
      {int4, [](C c) { c.weights.layout.count = 2; }, "needs group_ends"},
      {int4, [](C c) { c.ends = {c.a.data, DType::i32, 2}; }, "group_ends has 2 values"},
      {q8_0, [](C c) { c.ends = {c.a.data, DType::f32, 1}; }, "group_ends is f32"},
      {int4, [](C c) { c.weights.layout.extra = WeightExtra::offsets, c.a.dtype = DType::f16; },
       "bf16 offsets need an a of that type", kUnsupported},
      {fp8, [](C c) { c.weights.layout.extra = WeightExtra::zero_points; }, "cannot have the extra"},
      {q8_0, [](C c) { c.weights.layout.cols = c.a.cols = 100; }, "K is 100"},
      {int4, [](C c) { c.weights.data = nullptr; }, "weights is null"},
      {q8_0, [](C c) { c.weights.data = static_cast<const char*>(c.weights.data) + 4; }, "a multiple of 16"},
      {int4, [](C c) { c.weights.data = c.out.data; }, "overlaps weights"},
      {q8_0, [](C c) { c.a.data = c.out.data; }, "overlaps a"},
  };
  if (device() == Device::cuda) {
    const Arithmetic other = arithmetic() == Arithmetic::hopper ? Arithmetic::ampere : Arithmetic::hopper;
    mistakes.push_back({int4, [](C c) { c.options.arithmetic = Arithmetic::ieee; }, "no ieee", kUnsupported});
    mistakes.push_back(
        {int4, [=](C c) { c.options.arithmetic = other; }, "a CPU context has both", kUnsupported});
  }
  expect_refusals(context(), device(), WeightsUse::product, mistakes);
}

TEST_P(WeightsErrors, OfDecoding) {
  using enum WeightFormat;
  using C = WeightsArguments&;
  for (const WeightsUse use : {WeightsUse::decode, WeightsUse::gather}) {
    expect_refusals(context(), device(), use,
                    {{int4, [](C c) { c.out.rows = 2; }, "out is 2x256 but must be "},
                     {q5_k, [](C c) { c.out.cols = 32; }, "x256"},
                     {q5_k, [](C c) { c.out.row_stride = 0; }, "its elements overlap"},
                     {int4, [](C c) { c.out.dtype = DType::f64; }, "out is f64", Status::unsupported},
                     {int4, [](C c) { c.weights.layout.group = 7; }, "the group is 7", Status::unsupported},
                     {int4, [](C c) { c.weights.data = c.out.data; }, "overlaps weights"}});
  }
}

TEST(WeightsLayout, IsKnownWithoutAnyAddress) {
  QuantisedWeights weights{.format = WeightFormat::nvfp4,
                           .rows = 4096,
                           .cols = 1024,
                           .codes = {{3, {nullptr, DType::i8, 4096, 512, 512}, 4096 * 512}},
                           .scales = ConstMatrixBatch{3, {nullptr, DType::e4m3, 4096, 64, 64}, 4096 * 64},
                           .row_scales = ConstMatrixBatch{3, {nullptr, DType::f32, 4096, 1, 0}, 1},
                           .row_scales_divide = true};
  const WeightLayout layout = layout_of(weights);
  EXPECT_EQ(std::tie(layout.rows, layout.cols, layout.count, layout.group, layout.scale_type, layout.extra),
            std::tuple(4096, 1024, 3, 16, DType::e4m3, WeightExtra::row_divisors));
  EXPECT_EQ(packed_size(layout), 3U * 4096 * (512 + 64 + 4)) << "whole tiles need no padding";
  weights.cols = 1000;
  EXPECT_THAT([&] { layout_of(weights); }, fails_with(Status::invalid_argument, "K is 1000"));
}

}  // namespace
}  // namespace repro::tests
